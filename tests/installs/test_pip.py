"""The main job after a plain `pip install`, with no extra and no lock."""

import sys
from importlib.metadata import requires

import pytest
from packaging.requirements import Requirement

from perf.terminal import Terminal
from tests.installs.device import Device
from tests.support.data import ROOT
from tests.support.resuming import check_that_a_download_resumes

pytestmark = pytest.mark.install


def oldest_allowed():
    core = [r for r in map(Requirement, requires("edge-heron")) if not r.marker or r.marker.evaluate()]
    return [f"{r.name}=={limit.version}" for r in core for limit in r.specifier if limit.operator == ">="]


@pytest.fixture(scope="module", params=["newest", "python3.10-numpy1.26", "oldest-from-git"])
def venv(request, tmp_path_factory, wheel, llama_wheel):
    python = sys.executable if request.param == "newest" else request.getfixturevalue("python310")
    packages = {
        "newest": [wheel],
        "python3.10-numpy1.26": [wheel, "numpy==1.26.*"],
        "oldest-from-git": [f"git+{ROOT.as_uri()}", *oldest_allowed()],
    }[request.param]
    device = Device(tmp_path_factory.mktemp("device"))
    device.call(python, "-m", "venv", "venv")
    device.call(device.python, "-m", "pip", "install", "--find-links", llama_wheel.parent, *packages)
    return device.folder / "venv"


@pytest.fixture
def device(venv, tmp_path):
    (tmp_path / "venv").symlink_to(venv)
    return Device(tmp_path)


def test_it_answers_syncs_and_reports(device, mini, converted, smolvlm, judge):
    assert not {"torch", "transformers"} & set(device.versions())
    device.do_the_main_job(mini("f16"), converted(smolvlm, "q8_0"), judge)


def test_the_ui_runs_a_model(device, toy_bundle, bench, monkeypatch):
    monkeypatch.chdir(device.folder)
    monkeypatch.setattr(sys, "executable", str(device.python))
    with Terminal("--model", toy_bundle, "--bench", bench, "--max-new-tokens", 2) as terminal:
        terminal.seconds_until("0 pending")
        terminal.seconds_until("Finished", "\r")
        terminal.seconds_until("Reference", "3")
    assert b"Traceback" not in terminal.output


def test_a_download_resumes(device, hub, bench, tmp_path, monkeypatch):
    check_that_a_download_resumes(hub, device.edge_heron, bench, tmp_path, monkeypatch)
