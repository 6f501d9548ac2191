"""Models and benchmarks by name, through the real clients, from a hub on loopback."""

import hashlib
import json
import shutil
from pathlib import Path, PurePosixPath

import pytest
from huggingface_hub import hf_hub_download

from edge_heron.benchmarks.catalogue import CATALOGUE, PublishedBenchmark
from edge_heron.events import Notice, Progress
from edge_heron.files.owned import RECORD
from edge_heron_convert.convert import ConvertOptions, convert
from edge_heron_models.bundle import open_bundle
from tests.support.cli import in_new_process, invoke, refusal, report
from tests.support.data import edit_json, shared
from tests.support.folders import contents
from tests.support.hub import REVISION
from tests.support.resuming import check_that_a_download_resumes

pytestmark = pytest.mark.slow

V1 = "turing-motors/heron-chat-git-ja-stablelm-base-7b-v1"
QUICK = ("--quant", "f16", "--no-check")


def serve_benchmark(hub, published, folder):
    for path in published.files:
        data = (folder / PurePosixPath(path).name).read_bytes()
        hub.raw[f"/{published.repository}/{published.commit}/{path}"] = data
    hub.repositories[f"datasets/{published.image_dataset}"] = folder


@pytest.fixture
def published(hub, bench, monkeypatch):
    """The toy benchmark, under the name heron-bench."""
    files = {f"data/{p.name}": hashlib.sha256(p.read_bytes()).hexdigest() for p in bench.glob("*.json*")}
    entry = PublishedBenchmark("owner/code", "c" * 40, files, "owner/images", "Made for a test")
    monkeypatch.setitem(CATALOGUE, "heron-bench", entry)
    serve_benchmark(hub, entry, bench)


def test_the_real_heron_bench_matches_its_checksums(hub, home):
    serve_benchmark(hub, CATALOGUE["heron-bench"], shared("heron-bench"))
    result = invoke("pull", "heron-bench")
    assert result.stdout == f"{home / 'benchmarks' / 'heron-bench'}\n"
    assert "103 questions" in result.stderr
    assert sorted(hub.downloads) == [f"{number:03}.jpg" for number in range(1, 22)]


def test_run_with_no_arguments_fetches_everything_once(hub, published, toy_checkpoint):
    hub.repositories[V1] = toy_checkpoint
    assert "CC-BY-NC-4.0" in invoke("run", "--limit", 2, "--max-new-tokens", 4).stderr
    hub.requests.clear()
    invoke("run", "--max-new-tokens", 4)
    assert [request.path.partition("?")[0] for request in hub.requests] == [f"/api/models/{V1}"]
    (entry,) = report()
    assert (entry["name"], entry["answered"]) == ("heron-git-v1-q4_k_m-max4@heron-bench", 9)
    assert (entry["model"]["source"], entry["model"]["revision"]) == (V1, REVISION)


def test_importing_needs_no_images(hub, published, answers):
    invoke("import", answers, "--name", "mine")
    assert (report()[0]["answered"], hub.downloads) == (9, [])


def test_a_changed_download_is_refused_whole(hub, published, home):
    hub.raw[next(reversed(hub.raw))] = b"<html>Log in to the Wi-Fi</html>"
    assert "does not match its checksum" in refusal("pull")
    assert list((home / "benchmarks").iterdir()) == []


def test_a_broken_image_is_not_kept(published, bench, home):
    (bench / "images" / "2.png").write_text("<html>")
    assert "images/2.png" in refusal("pull")
    assert not (home / "benchmarks" / "heron-bench" / "images").exists()


def test_a_damaged_copy_is_mended(hub, published, home, bench):
    invoke("pull")
    hub.requests.clear()
    copy = home / "benchmarks" / "heron-bench"
    (copy / "rule.json").write_text("{}")
    invoke("pull")
    assert (copy / "rule.json").read_bytes() == (bench / "rule.json").read_bytes()
    assert (len(hub.requests), (copy / "rule.json.yours-1").read_text()) == (3, "{}")


@pytest.mark.parametrize("has_record", [True, False])
def test_what_the_user_added_or_changed_outlasts_pull_and_remove(published, home, has_record):
    invoke("pull")
    copy = home / "benchmarks" / "heron-bench"
    if not has_record:  # as a release before the record left it
        (copy / RECORD).unlink()
    mine = {"notes.txt": b"notes", "images/mine.png": b"photo", "images/0.png": b"retouched"}
    for name, data in mine.items():
        (copy / name).write_bytes(data)
    for name in ("rule.json", "images/1.png"):
        (copy / name).unlink()
    invoke("pull")
    assert (copy / "images/1.png").is_file()
    assert "stay: images/0.png, images/mine.png, notes.txt" in invoke("remove", "heron-bench", "--yes").stderr
    assert contents(copy) == mine


def test_only_what_edge_heron_downloaded_is_removed_from_the_hubs_cache(hub, checkpoint, tmp_path):
    (checkpoint / "training.log").write_text("loss")
    hub.repositories |= {"owner/toy": checkpoint, V1: checkpoint}
    theirs = [Path(hf_hub_download("owner/toy", name)) for name in ("training.log", "config.json")]
    theirs.append(Path(hf_hub_download(V1, "config.json")))
    invoke("convert", "owner/toy", "--out", tmp_path / "out", *QUICK)
    assert [item["name"] for item in json.loads(invoke("list", "models", "--json").stdout)["models"]] == [
        "owner/toy"
    ]
    assert "keeps no run, model or benchmark" in refusal("remove", V1, "--yes")
    invoke("remove", "owner/toy", "--yes")
    storage = tmp_path / "hub-cache" / "models--owner--toy"
    assert all(path.read_bytes() == (checkpoint / path.name).read_bytes() for path in theirs)
    assert (len(list(storage.glob("blobs/*"))), len(list(storage.glob("snapshots/*/*")))) == (2, 2)

    hf_hub_download("owner/toy", "tokenizer.model")  # one that edge-heron once fetched
    assert "keeps no run, model or benchmark" in refusal("remove", "owner/toy", "--yes")


def test_with_no_network_the_status_is_75(use_hub, unreachable, tmp_path):
    use_hub(unreachable)
    assert "once online" in refusal("pull", status=75)
    assert "once online" in refusal("convert", "heron-git-v1", "--out", tmp_path / "out", status=75)


def test_the_licence_is_shown_before_any_download_and_the_size_before_the_weights(
    hub, toy_checkpoint, tmp_path
):
    hub.repositories[V1] = toy_checkpoint
    seen = {}

    def listen(event):
        if isinstance(event, Notice) and "CC-BY-NC" in event.text:
            seen["at licence"] = hub.downloads
        if isinstance(event, Progress) and event.task.startswith("Downloading"):
            seen["bytes"] = event.total

    def confirm(question):
        seen[question] = [name for name in hub.downloads if name.endswith(".safetensors")]

    convert(V1, tmp_path / "out", ConvertOptions("f16", check=False), listen, confirm)
    size = sum(path.stat().st_size for path in toy_checkpoint.glob("*.safetensors"))
    assert seen == {"at licence": [], f"Download {size / 1e6:.1f} MB of {V1}?": [], "bytes": size}


def test_only_one_form_of_the_weights_and_no_code_is_fetched(hub, checkpoint, tmp_path):
    for name in ("pytorch_model.bin", "modeling_remote.py"):
        (checkpoint / name).write_text("unwanted")
    hub.repositories["owner/toy"], hub.licence = checkpoint, "mit"
    invoke("convert", "owner/toy", "--out", tmp_path / "out", *QUICK)
    assert not [name for name in hub.downloads if name.endswith((".bin", ".py"))]
    assert open_bundle(tmp_path / "out").manifest.licence == "mit"


@pytest.mark.parametrize("fault", ["unknown architecture", "not enough disk space"])
def test_a_refusal_comes_before_the_weights_are_fetched(hub, checkpoint, tmp_path, monkeypatch, fault):
    hub.repositories["owner/toy"] = checkpoint
    if "disk" in fault:
        usage = shutil.disk_usage(tmp_path)._replace(free=6_000_000)  # enough for the bundle alone
        monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    else:
        edit_json(checkpoint / "config.json", model_type="nonesuch")
    assert fault in refusal("convert", "owner/toy", "--out", tmp_path / "out", *QUICK)
    assert not [name for name in hub.downloads if name.endswith(".safetensors")]


def test_a_downloaded_checkpoint_converts_again_offline(hub, use_hub, unreachable, toy_checkpoint, tmp_path):
    hub.repositories[V1] = toy_checkpoint
    invoke("convert", V1, "--out", tmp_path / "first", *QUICK)
    use_hub(unreachable)
    invoke("convert", V1, "--out", tmp_path / "second", *QUICK)
    assert open_bundle(tmp_path / "first").manifest == open_bundle(tmp_path / "second").manifest


def test_a_missing_tokenizer_comes_from_upstreams_fallback(hub, checkpoint, toy_checkpoint, tmp_path):
    (checkpoint / "tokenizer.model").unlink()
    hub.repositories |= {V1: checkpoint, "novelai/nerdstash-tokenizer-v1": toy_checkpoint}
    invoke("convert", V1, "--out", tmp_path / "out", *QUICK)
    assert (tmp_path / "out/tokenizer.model").read_bytes() == (
        toy_checkpoint / "tokenizer.model"
    ).read_bytes()


def test_what_the_hub_lacks_is_named(hub, checkpoint, tmp_path):
    assert "does not serve owner/typo" in refusal("convert", "owner/typo", "--out", tmp_path / "out")
    hub.repositories[V1] = checkpoint
    (checkpoint / "model-00002-of-00003.safetensors").unlink()
    assert "model-00002-of-00003.safetensors" in refusal("convert", V1, "--out", tmp_path / "out")


def test_a_download_that_was_cut_off_resumes(hub, bench, tmp_path, monkeypatch):
    check_that_a_download_resumes(hub, in_new_process, bench, tmp_path, monkeypatch)
