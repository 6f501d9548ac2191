"""`--overlap` gives the same answers in fewer steps, within whatever room it has."""

import pytest

from edge_heron import api
from edge_heron.events import Answered
from edge_heron.records.decoding import Decoding
from edge_heron.records.messages import question_about
from edge_heron.runtime import planning
from edge_heron.runtime.generation import ContextBudget
from edge_heron.runtime.llama.decoder import Decoder
from tests.support.cli import export, invoke, refusal, report, texts
from tests.support.conversations import generate, opened
from tests.support.data import FORMAT_1, read_rows, shared
from tests.support.toy_gguf import KINDS, write_pair
from tests.support.toys import picture


@pytest.fixture
def reads(monkeypatch):
    sizes, real = [], Decoder.read
    monkeypatch.setattr(Decoder, "read", lambda self, rows: sizes.append(len(rows)) or real(self, rows))
    return sizes


@pytest.mark.slow
def test_it_takes_fewer_steps_and_is_a_run_of_its_own(mini, reads):
    run, steps = ("run", "--model", mini("f16"), "--bench", shared("shapes")), []
    for options in ((), ("--overlap",)):
        reads.clear()
        assert "30 answered, 0 from the cache" in invoke(*run, *options).stderr
        steps.append(len(reads))
    assert steps[1] < 0.7 * steps[0]
    plain, overlapped = sorted(report(), key=lambda entry: len(entry["name"]))
    assert texts(plain["name"]) == texts(overlapped["name"])
    assert overlapped["name"] == "heron-git-mini-f16-overlap@shapes"
    assert "--overlap" in overlapped["reproduce"][-1]


@pytest.mark.slow
@pytest.mark.parametrize("cells", [640, 1230, 1300])
def test_in_a_small_cache_answers_wait_and_still_come_out_right(mini, monkeypatch, cells):
    """Room for one image and little text; for two and hardly any; for two and a little."""
    bundle, real, evicted = mini("f16"), Decoder.reset, []
    monkeypatch.setattr(
        Decoder, "reset", lambda self, prefix, text, at_once=0: real(self, prefix, min(text, cells - prefix))
    )
    rewind = Decoder.rewind
    monkeypatch.setattr(Decoder, "rewind", lambda *given: evicted.append(rewind(*given)))
    options = ("--limit", 40, "--max-new-tokens", 20, "--name", "a", "--overlap")
    invoke("run", "--model", bundle, "--bench", shared("heron-bench"), *options)
    expected = read_rows(shared("expected/mini-heron-bench.jsonl"))
    for row in export("a"):
        if (truth := expected[row["question_id"]])["min_margin"] >= 0.05:
            assert row["metadata"]["token_ids"] == truth["greedy_ids"][:20]
    assert len(export("a")) == 40
    assert evicted or cells > 640


def test_a_stopped_run_resumes_and_an_unreadable_last_image_loses_nothing(toy_bundle, bench):
    def stop(event):
        if isinstance(event, Answered):
            raise KeyboardInterrupt

    settings = {"name": "a", "overlap": True, "max_new_tokens": 5}
    with pytest.raises(KeyboardInterrupt):
        api.run(toy_bundle, bench, on_event=stop, **settings)
    (bench / "images/2.png").write_bytes((bench / "images/2.png").read_bytes()[:60])
    summary = api.run(toy_bundle, bench, **settings)
    assert (summary.cached, summary.answered, len(summary.failures)) == (1, 5, 3)


def test_format_1_takes_it_and_a_served_model_refuses_it(bench, judge):
    run = ("run", "--bench", bench, "--overlap", "--max-new-tokens", 3)
    assert "9 answered" in invoke(*run, "--model", FORMAT_1).stderr
    assert "drop --overlap" in refusal(*run, "--model", "gpt-6-sol", "--base-url", judge.base_url)


@pytest.mark.slow
@pytest.mark.parametrize("cells", [512, 4096])
@pytest.mark.parametrize("kind", KINDS)
def test_a_gguf_pair_of_any_kind_gives_the_same_answers_with_it(kind, cells, tmp_path, monkeypatch, reads):
    """Each image's answers end at other times, and in the small cache some are evicted."""
    plan = ContextBudget.plan
    monkeypatch.setattr(ContextBudget, "plan", lambda budget, ids, _: plan(budget, ids, 2 * len(ids)))
    model = api.Model(write_pair(tmp_path / "pair", kind))
    asked = {
        f"{image}-{n}": question_about(picture(image, (64, 64)), "abcdefghi"[: 2 + n + image] * (1 + n))
        for image in range(3)
        for n in range(4)
    }
    alone = generate(model, asked)
    steps_alone = len(reads)
    monkeypatch.setattr(planning, "_cells", lambda *_: cells)
    with opened(model) as engine:
        events = [
            event for each in (asked, {}) for event in engine.generate(each, each, Decoding(overlap=True))
        ]
    together = {event.question_id: event for event in events if isinstance(event, Answered)}
    assert {key: together[key].answer.token_ids for key in asked} == {
        key: alone[key].answer.token_ids for key in asked
    }
    assert cells == 512 or len(reads) - steps_alone < 0.8 * steps_alone
