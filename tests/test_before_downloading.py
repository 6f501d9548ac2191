"""What is settled before weights are offered: whether they will fit, and what a name means."""

import json
import shutil

import pytest

from edge_heron import api
from edge_heron.runtime.llama.gguf_header import read_header
from edge_heron_convert.convert import running_needs
from edge_heron_convert.families import open_family
from edge_heron_convert.source import open_source
from perf.random_heron import SHAPE_7B
from tests.support.cli import in_new_process, invoke, refusal
from tests.support.data import edit_json
from tests.support.pilot import drive
from tests.support.toy_gguf import write_pair
from tests.test_downloads import V1

pytestmark = pytest.mark.slow


@pytest.fixture
def heron_7b(hub, checkpoint):
    """The hub describes the real shape. Its weights are the toy's, and must not be asked for."""
    (checkpoint / "config.json").write_text(json.dumps(SHAPE_7B))
    sizes = {"size": {"shortest_edge": 336}, "crop_size": {"height": 336, "width": 336}}
    edit_json(checkpoint / "preprocessor_config.json", **sizes)
    hub.repositories[V1] = checkpoint
    yield checkpoint
    assert not [name for name in hub.downloads if name.endswith(".safetensors")]


class OfferedError(Exception):
    pass


def decline(question):
    raise OfferedError(question)


def test_what_will_not_fit_is_refused_with_a_quantization_that_would(heron_7b, bench):
    line = refusal("run", "--bench", bench, "--max-memory", "4.5GB")
    assert "heron-git-v1-q4_k_m needs 5.0 GB" in line
    assert "--quant q3_k_m" in line
    sweep = ("sweep", "heron-git-v1", "--bench", bench, "--quant", "q8_0,q5_k_m")
    assert "heron-git-v1-q5_k_m needs" in refusal(*sweep, "--max-memory", "5.2GB")


def test_an_orin_nano_is_offered_the_default_model(heron_7b, bench):
    with pytest.raises(OfferedError, match="Download"):
        api.run(api.Model(max_memory=5_200_000_000), bench, confirm=decline)


def test_the_ui_refuses_too(heron_7b, bench):
    async def scenario(user):
        await user.press("enter")
        await user.sees("q4_k_m")
        await user.press("enter")
        await user.waits_until(lambda: "needs 5.0 GB" in user.toasts)

    drive(scenario, model="heron-git-v1", bench=str(bench), settings=api.Model(max_memory=10**9))


def test_converting_for_another_device_only_warns_of_this_ones_memory(heron_7b, tmp_path, monkeypatch):
    monkeypatch.setattr("edge_heron_convert.convert.available_bytes", lambda: 10**9)
    notices = []
    with pytest.raises(OfferedError):
        api.convert(V1, tmp_path / "out", on_event=notices.append, confirm=decline)
    assert "takes about 5.5 GB of memory" in notices[-1].text
    assert open_family(open_source(heron_7b, notices.append)).conversion_bytes() < 5.6e9


def test_a_gguf_pair_that_cannot_fit_is_not_downloaded(hub, bench, tmp_path):
    hub.repositories["owner/toy"] = write_pair(tmp_path / "pair").parent
    assert "of memory" in refusal("run", "--model", "owner/toy", "--bench", bench, "--max-memory", "10MB")
    assert hub.downloads == []


@pytest.mark.parametrize("family", ["heron-git", "idefics3"])
def test_the_estimate_is_what_the_converted_files_come_to(family, toy_checkpoint, toy_smolvlm, converted):
    source = toy_checkpoint if family == "heron-git" else toy_smolvlm
    needs = running_needs(open_family(open_source(source, lambda event: None)), "q8_0", "fp32")
    shape = read_header([converted(source, "q8_0") / "decoder.gguf"])
    assert needs.cell_bytes == shape.cell_bytes
    assert needs.decoder_bytes == pytest.approx(shape.weight_bytes, rel=0.02)


def test_the_first_run_holds_no_pytorch_while_it_answers(hub, toy_checkpoint, bench):
    hub.repositories[V1] = toy_checkpoint
    check = "import atexit, sys; atexit.register(lambda: print('torch' in sys.modules))"
    assert in_new_process("run", "--bench", bench, "--limit", 1, prelude=check)[0] == "False\n"


@pytest.mark.parametrize("name", ["heron-bench", "sample"])
def test_a_name_that_hides_a_folder_says_so(name, bench, use_hub, unreachable, tmp_path, monkeypatch):
    use_hub(unreachable)
    monkeypatch.chdir(tmp_path)
    status = int(name != "sample")  # the other cannot be downloaded
    assert "./" not in invoke("check", name, status=status).stderr
    bench.rename(name)
    assert f"write ./{name}" in invoke("check", name, status=status).stderr
    assert "9 questions" in invoke("check", f"./{name}").stdout


def test_a_folder_that_hides_a_models_name_says_so(toy_bundle, bench, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(toy_bundle, "smolvlm-256m")
    ask = (bench / "images/0.png", "何？", "--max-new-tokens", 1)
    assert "means the folder here" in invoke("ask", "--model", "smolvlm-256m", *ask).stderr
    assert "means the folder" not in invoke("ask", "--model", "./smolvlm-256m", *ask).stderr
