import pytest

from edge_heron import api
from edge_heron.events import Answered, Text


def test_the_main_job_from_python_prints_nothing(toy_checkpoint, bench, judge, tmp_path, capfd):
    bundle, db, events = tmp_path / "bundle", tmp_path / "mine.db", []
    assert api.convert(str(toy_checkpoint), str(bundle), quant="q8_0").quant == "q8_0"
    answer = api.ask(bundle, bench / "images/0.png", "何？", max_new_tokens=5, on_event=events.append)
    assert answer.text == "".join(event.text for event in events if isinstance(event, Text))
    assert api.run(api.Model(bundle, threads=1), bench, db=db, name="mine", max_new_tokens=3).answered == 9
    assert api.sync(db=db, judge="gpt-6-sol").marked == 9
    assert [(entry.name, entry.scores["average"]) for entry in api.report(db=db)] == [("mine", 75)]
    assert tuple(capfd.readouterr()) == ("", "")


def test_a_listener_that_raises_stops_the_run_and_keeps_what_was_finished(toy_bundle, bench):
    def stop(event):
        if isinstance(event, Answered):
            raise InterruptedError

    with pytest.raises(InterruptedError):
        api.run(toy_bundle, bench, max_new_tokens=3, on_event=stop)
    assert api.run(toy_bundle, bench, max_new_tokens=3).cached == 1


@pytest.mark.usefixtures("imported")
def test_failures_are_typed(unreachable, bench):
    with pytest.raises(api.OfflineError):
        api.sync(base_url=unreachable)
    with pytest.raises(api.EdgeHeronError, match="not a bundle"):
        api.run(bench, bench)
