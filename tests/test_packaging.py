import os
import subprocess
import sys
import zipfile

import pytest

from edge_heron.cli.main import cli
from tests.support.cli import in_new_process, report
from tests.support.data import ROOT

HEAVY = {
    "torch",
    "transformers",
    "numpy",
    "llama_cpp",
    "onnxruntime",
    "openai",
    "PIL",
    "pydantic",
    "huggingface_hub",
}
LIST_MODULES = "import atexit, sys; atexit.register(lambda: print(*sys.modules, file=sys.stderr))"


@pytest.mark.slow
@pytest.mark.parametrize("command", [(), *((name,) for name in cli.commands)])
def test_help_loads_no_heavy_library(command):
    out, modules = in_new_process(*command, "--help", prelude=LIST_MODULES)
    assert out.startswith("Usage: edge-heron")
    assert "click" in modules.split()
    assert not HEAVY & set(modules.split())


WITHOUT_EXTRA = "import sys; sys.modules.update(dict.fromkeys(['torch', 'transformers', 'optimum', 'onnx']))"


@pytest.mark.slow
def test_without_the_extra_bundles_run_and_the_rest_names_the_install_command(toy_bundle, bench):
    plain = {"prelude": WITHOUT_EXTRA}
    in_new_process("run", "--model", toy_bundle, "--bench", bench, "--max-new-tokens", 2, **plain)
    for command in (["demo"], ["convert", "smolvlm-256m", "--out", bench / "out"]):
        assert 'pip install ".[convert]"' in in_new_process(*command, status=1, **plain)[1]


@pytest.mark.slow
def test_the_main_job_runs_from_the_built_wheel(tmp_path, toy_checkpoint, bench, judge):
    subprocess.run(
        [sys.executable, "-m", "build", "-wn", "-o", tmp_path, ROOT], check=True, capture_output=True
    )
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
    packages = sorted(path.name for path in (tmp_path / "site").iterdir() if path.suffix != ".dist-info")
    assert packages == ["edge_heron", "edge_heron_convert", "edge_heron_models", "edge_heron_tui"]
    only_the_wheel = (
        f"import sys; sys.path[:] = [p for p in sys.path if not p.startswith({str(ROOT)!r}) or '.venv' in p]"
    )
    options = {
        "cwd": tmp_path,
        "env": os.environ | {"PYTHONPATH": str(tmp_path / "site")},
        "prelude": only_the_wheel,
    }
    in_new_process("convert", toy_checkpoint, "--out", "bundle", **options)
    in_new_process("run", "--model", "bundle", "--bench", bench, "--max-new-tokens", 4, **options)
    in_new_process("sync", **options)
    assert report()[0]["scores"]["average"] == 75


@pytest.mark.slow
def test_a_run_on_a_served_model_loads_no_inference_library(judge, bench):
    run = ("run", "--model", "gpt-6-sol", "--base-url", judge.base_url, "--bench", bench, "--limit", 1)
    _, modules = in_new_process(*run, prelude=LIST_MODULES)
    assert not {"llama_cpp", "onnxruntime", "torch"} & set(modules.split())
