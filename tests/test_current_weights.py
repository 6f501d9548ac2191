"""A model's name means its weights as they are now, and nothing is deleted to make that so."""

import json
import os
import shlex
import shutil
from pathlib import Path

import pytest
from safetensors.torch import load_file, save_file

from edge_heron.engines.installed import manifest_in
from edge_heron.engines.resolve import NeedsConversion, Ready, resolve
from edge_heron.events import ignore
from edge_heron.jobs.child import ChildJob
from edge_heron.jobs.prepare import bundle_for
from edge_heron.records.model import Model
from edge_heron_models.errors import EdgeHeronError
from edge_heron_models.hashing import file_sha256
from tests.support.cli import invoke, refusal, report
from tests.support.data import edit_json
from tests.support.folders import contents
from tests.support.hub import REVISION, SECOND_REVISION
from tests.support.loopback import Response
from tests.support.toy_gguf import write_pair

pytestmark = pytest.mark.slow

SHORT = ("--limit", 1, "--max-new-tokens", 2)
RELEASED = Path(__file__).parent / "released/7600059/files"


@pytest.fixture(autouse=True)
def in_one_process(monkeypatch):
    """Each conversion in a process of its own would load PyTorch again."""

    def finish(self, on_event, confirm=None):
        job, *arguments = self.call
        return job(*arguments, on_event=on_event, confirm=confirm)

    monkeypatch.setattr(ChildJob, "__init__", lambda self, *call: setattr(self, "call", call))
    monkeypatch.setattr(ChildJob, "finish", finish)


@pytest.fixture
def sweep(bench):
    def candidate(source, *options):
        said = invoke("sweep", source, "--bench", bench, "--quant", "q8_0", *SHORT, *options, "--json")
        (found,) = json.loads(said.stdout)["candidates"]
        return found

    return candidate


def fine_tune(checkpoint):
    """Saved as one file, beside the old shards."""
    weights = {k: v for shard in checkpoint.glob("model-*.safetensors") for k, v in load_file(shard).items()}
    tuned = {name: tensor.roll(1, 0) if "embed_out" in name else tensor for name, tensor in weights.items()}
    save_file(tuned, checkpoint / "model.safetensors", {"format": "pt"})


def is_fine_tuned(bundle):
    return "model.safetensors" in manifest_in(Path(bundle)).source.files


def test_new_shards_beside_an_old_single_file_are_refused(sweep, checkpoint, bench, tmp_path):
    fine_tune(checkpoint)
    sweep(checkpoint)
    later = (checkpoint / "model.safetensors").stat().st_mtime + 60
    for shard in checkpoint.glob("model-*.safetensors"):
        os.utime(shard, (later, later))
    assert "two sets of weights" in refusal("sweep", checkpoint, "--bench", bench, "--quant", "q8_0", *SHORT)
    assert "two sets of weights" in refusal("convert", checkpoint, "--out", tmp_path / "out")


def test_a_fine_tune_beside_old_shards_is_swept_into_a_new_folder(sweep, checkpoint, home):
    first = sweep(checkpoint)
    before = contents(Path(first["path"]).parent)
    fine_tune(checkpoint)
    second = sweep(checkpoint)
    assert (is_fine_tuned(second["path"]), second["run"] != first["run"]) == (True, True)
    assert contents(Path(first["path"]).parent) == before
    assert sweep(checkpoint)["path"] == second["path"]
    printed = invoke("report").stdout
    assert (printed.count("The best candidate is "), printed.count("These are earlier weights")) == (1, 1)
    invoke("package", "--out", home / "package")
    assert is_fine_tuned(home / "package/model")
    assert sorted(path.name for path in (home / "sweeps").iterdir()) == ["toy-fp32", "toy-fp32+2"]

    (checkpoint / "adapter_config.json").write_text("{}")
    assert "LoRA adapter" in refusal("sweep", checkpoint, "--bench", "sample")


def test_a_sweep_changes_nothing_that_its_folder_holds(sweep, checkpoint, toy_bundle, tmp_path):
    out = tmp_path / "models"
    shutil.copytree(toy_bundle, out / "production")
    for name in ("production/NOTES.txt", "drift.json"):
        (out / name).write_text("mine")
    mine = contents(out)
    assert Path(sweep(checkpoint, "--out", out)["path"]) == out / "q8_0"
    before = contents(out)
    assert mine.items() <= before.items()
    edit_json(checkpoint / "config.json", transformers_version="5.0.0")
    for _ in range(2):
        assert Path(sweep(checkpoint, "--out", out)["path"]) == out / "toy-fp32/q8_0"
    assert before.items() <= contents(out).items()


def test_a_quantization_whose_name_is_taken_gets_the_next(
    sweep, converted, toy_checkpoint, toy_bundle, tmp_path
):
    out = tmp_path / "out"
    shutil.copytree(toy_bundle, out / "q8_0")
    (out / "q8_0+2").write_text("mine")
    before = contents(out)
    for _ in range(2):
        assert Path(sweep(converted(toy_checkpoint, "f16"), "--out", out)["path"]) == out / "q8_0+3"
    assert before.items() <= contents(out).items()


def test_a_bundle_of_format_1_cannot_be_proved_current_and_is_converted_again(sweep, tmp_path):
    out = shutil.copytree(RELEASED / "sweep", tmp_path / "sweep")
    before = contents(out)
    found = sweep(RELEASED / "heron-source", "--out", out)
    assert manifest_in(Path(found["path"])).format_version > 1
    assert before.items() <= contents(out).items()


def test_the_uis_bundle_of_a_folder_follows_its_content(checkpoint):
    def bundle():
        model = Model(checkpoint)
        return bundle_for(resolve(model), "f16", model, on_event=ignore, confirm=None)

    first = bundle()
    (checkpoint / "training.log").write_text("loss")
    assert bundle() == first
    fine_tune(checkpoint)
    assert (is_fine_tuned(bundle()), is_fine_tuned(first)) == (True, False)


def test_a_checkpoint_that_is_pushed_again_is_run_and_swept_as_it_is_now(
    hub, use_hub, unreachable, sweep, checkpoint, bench
):
    hub.repositories["owner/toy"] = checkpoint
    run = ("run", "--model", "owner/toy", "--bench", bench, *SHORT)
    invoke(*run)
    assert not is_fine_tuned(sweep("owner/toy")["path"])
    fine_tune(checkpoint)
    assert "has changed on the hub" in invoke(*run).stderr
    assert {entry["model"]["revision"] for entry in report()} == {REVISION, SECOND_REVISION}
    swept = sweep("owner/toy")["path"]
    assert is_fine_tuned(swept)

    (checkpoint / "README.md").write_text("A card changes no answer.")
    hub.requests.clear()
    assert " 0 answered" in invoke(*run).stderr
    assert (sweep("owner/toy")["path"], hub.downloads) == (swept, [])

    use_hub(unreachable)
    said = invoke(*run).stderr
    assert (f"revision {SECOND_REVISION[:7]} of owner/toy" in said, " 0 answered" in said) == (True, True)
    assert sweep("owner/toy")["path"] == swept


@pytest.fixture
def converted_from_hub(hub, checkpoint, home):
    hub.repositories["owner/toy"] = checkpoint
    invoke("convert", "owner/toy", "--out", home / "models/owner--toy", "--quant", "f16", "--no-check")
    return home / "models/owner--toy"


def test_a_push_of_settings_alone_is_noticed_and_a_reverted_one_needs_no_conversion(
    converted_from_hub, checkpoint
):
    config = (checkpoint / "preprocessor_config.json").read_bytes()
    edit_json(checkpoint / "preprocessor_config.json", image_mean=[0.9, 0.1, 0.1])
    assert isinstance(resolve(Model("owner/toy")), NeedsConversion)
    (checkpoint / "preprocessor_config.json").write_bytes(config)
    assert resolve(Model("owner/toy")) == Ready(converted_from_hub)


def test_a_hub_that_fails_leaves_the_bundle_usable_and_its_revision_named(converted_from_hub, hub):
    hub.respond, events = lambda request: Response({}, 503), []
    assert resolve(Model("owner/toy"), events.append) == Ready(converted_from_hub)
    (notice,) = events
    assert ("revision aaaaaaa" in notice.text, "HTTP 503" in notice.text) == (True, True)


def test_offline_a_revision_whose_download_was_declined_is_passed_over(
    converted_from_hub, use_hub, unreachable, checkpoint, tmp_path
):
    def decline(question):
        raise EdgeHeronError(question)

    fine_tune(checkpoint)
    with pytest.raises(EdgeHeronError, match="Download"):
        bundle_for(resolve(Model("owner/toy")), "f16", Model("owner/toy"), on_event=ignore, confirm=decline)
    use_hub(unreachable)
    quick = ("--out", tmp_path / "out", "--quant", "f16", "--no-check")
    assert "once online" in refusal("convert", f"owner/toy@{SECOND_REVISION}", *quick, status=75)
    assert "revision aaaaaaa of owner/toy" in invoke("convert", "owner/toy", *quick).stderr


def test_a_pair_that_is_pushed_again_is_followed_and_a_sweep_keeps_the_one_that_it_measured(
    hub, use_hub, unreachable, sweep, bench, tmp_path
):
    def weights(model):
        name = f"run {len(report())}"
        said = invoke("run", "--model", model, "--bench", bench, "--name", name, *SHORT).stderr
        return report("--run", name)[0]["model"]["files"][file.name], said

    file = write_pair(tmp_path / "pair")
    hub.repositories["owner/toy"], old = file.parent, file_sha256(file)
    measured = shlex.split(sweep("owner/toy")["serve"])[3]
    new = file_sha256(write_pair(file.parent, seed=1))
    assert (weights("owner/toy")[0], weights(measured)[0]) == (new, old)

    use_hub(unreachable)
    checksum, said = weights("owner/toy")
    assert (checksum, f"revision {SECOND_REVISION[:7]} of owner/toy" in said) == (new, True)
    assert weights(measured)[0] == old
    snapshot = tmp_path / "hub-cache/models--owner--toy/snapshots" / REVISION
    (as_it_is,) = json.loads(invoke("sweep", snapshot, "--bench", bench, *SHORT, "--json").stdout)[
        "candidates"
    ]
    assert Path(as_it_is["path"]) == snapshot / file.name
