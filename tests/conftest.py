import functools
import gc
import importlib
import os
import shutil
import socket
from contextlib import closing
from types import SimpleNamespace

import pytest
from hypothesis import settings

from edge_heron.benchmarks.load import load_benchmark
from tests.support import toys
from tests.support.batch_judge import BatchJudge
from tests.support.cli import invoke
from tests.support.data import SHARED, read_rows, shared, write_rows
from tests.support.hub import Hub
from tests.support.loopback import reserved_port
from tests.support.scripted import ScriptedEngine, run
from tests.support.toy_smolvlm import write_checkpoint as write_toy_smolvlm

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=150)
settings.load_profile("seeded")


_SLOWEST = ("test_smolvlm.py", "test_privacy.py", "test_sync_crashes.py", "test_tui_running.py")


def pytest_configure(config):
    """Each of xdist's workers takes its own cores: llama.cpp's threads spin, and must not share one."""
    if (worker := getattr(config, "workerinput", None)) and hasattr(os, "sched_setaffinity"):
        cores = sorted(os.sched_getaffinity(0))
        number = int(worker["workerid"].removeprefix("gw")) % len(cores)
        os.sched_setaffinity(0, cores[number :: worker["workercount"]])


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """With the outside data at hand, CI has no reason to skip anything."""
    outcome = yield
    if outcome.skipped and os.environ.get("CI") and SHARED.exists():
        outcome.outcome, outcome.longrepr = "failed", f"CI skips nothing: {outcome.longrepr}"
    return outcome


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="Leave out the tests that are marked slow.")


def pytest_collection_modifyitems(config, items):
    if config.getoption("--quick"):
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("slow")])
        items[:] = [item for item in items if not item.get_closest_marker("slow")]
    items.sort(key=lambda item: item.path.name not in _SLOWEST)  # so that the workers end together


@pytest.fixture(autouse=True)
def settled_heap():
    """Loading a model collects garbage several times, and would walk all that earlier tests left behind."""
    gc.collect()
    gc.freeze()


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """Each test has its own data directory, and none can spend the developer's API key."""
    for name in list(os.environ):
        if name.startswith(("OPENAI_", "AZURE_OPENAI_", "EDGE_HERON_", "FORCE_COLOR")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("EDGE_HERON_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture(autouse=True)
def loopback_only(monkeypatch):
    resolve = socket.getaddrinfo

    def guarded(host, *arguments, **options):
        assert host in ("127.0.0.1", "localhost"), f"a test tried to reach {host}"
        return resolve(host, *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", guarded)


@pytest.fixture(scope="session")
def toy_checkpoint(tmp_path_factory):
    return toys.write_checkpoint(tmp_path_factory.mktemp("source") / "toy")


@pytest.fixture(scope="session")
def toy_smolvlm(tmp_path_factory):
    return write_toy_smolvlm(tmp_path_factory.mktemp("source") / "smol")


@pytest.fixture
def scripted(monkeypatch):
    """Every model in this process is a scripted one."""
    importlib.import_module("edge_heron.jobs.sweep.trial")  # or it would keep the stand-in for later tests
    monkeypatch.setattr(
        "edge_heron.jobs.prepare.open_model", lambda model, *_: ScriptedEngine(str(model.name))
    )


@pytest.fixture
def one_process(monkeypatch):
    """A sweep starts no child processes."""

    def at_once(job, *arguments):
        return SimpleNamespace(
            finish=lambda on_event, confirm=None: job(*arguments, on_event=on_event, confirm=confirm)
        )

    monkeypatch.setattr("edge_heron.jobs.sweep.trial.ChildJob", at_once)


@pytest.fixture
def scripted_run(monkeypatch):
    """Call it to have the UI's runs, in their own process, use a scripted engine with these settings."""
    return lambda **script: monkeypatch.setattr("edge_heron.api.run", functools.partial(run, script=script))


@pytest.fixture
def checkpoint(toy_checkpoint, tmp_path):
    """A copy that the test may damage."""
    return shutil.copytree(toy_checkpoint, tmp_path / "toy")


@pytest.fixture(scope="session")
def converted(tmp_path_factory):
    @functools.cache
    def convert(source, quant, vision="fp32", *options):
        out = tmp_path_factory.mktemp("bundle") / quant
        invoke("convert", source, "--out", out, "--quant", quant, "--vision", vision, *options)
        return out

    return convert


@pytest.fixture(scope="session")
def toy_bundle(converted, toy_checkpoint):
    return converted(toy_checkpoint, "q4_k_m")


@pytest.fixture
def bundle(toy_bundle, tmp_path):
    """A copy that the test may damage."""
    return shutil.copytree(toy_bundle, tmp_path / "bundle")


@pytest.fixture(scope="session")
def mini(converted):
    """The trained miniature, by precision."""
    return functools.partial(converted, shared("heron-git-mini"))


@pytest.fixture(scope="session")
def shapes():
    """Image, question and upstream's answer."""
    expected = {row["question_id"]: row for row in read_rows(shared("expected/mini-shapes.jsonl"))}
    return [
        (shared("shapes/images") / row["image"], row["text"], expected[row["question_id"]]["greedy"])
        for row in read_rows(shared("shapes/questions_ja.jsonl"))
    ]


@pytest.fixture(scope="session")
def smolvlm():
    """The one download that the tests make. A session fixture, so the loopback guard is not up yet."""
    from edge_heron.events import ignore
    from edge_heron_convert.source import open_source
    from edge_heron_models.errors import EdgeHeronError

    try:
        source = open_source("smolvlm-256m", ignore)
        source.fetch_weights(ignore)
    except EdgeHeronError as error:
        pytest.skip(str(error))
    return source.folder


@pytest.fixture
def bench(tmp_path):
    return toys.write_benchmark(tmp_path / "toys")


@pytest.fixture
def answers(tmp_path):
    return write_rows(tmp_path / "answers.jsonl", [{"question_id": i, "text": f"答え {i}"} for i in range(9)])


@pytest.fixture
def imported(bench, answers):
    """The default cache holds nine answers, in a run called `mine`."""
    invoke("import", answers, "--bench", bench, "--name", "mine")


@pytest.fixture
def two_runs(bench, tmp_path):
    for name, marks in (("first", range(1, 9)), ("second", [10] * 9)):
        answers = write_rows(
            tmp_path / "a", [{"question_id": i, "text": f"{name}の答え{i}"} for i in range(9)]
        )
        rows = [
            {"question_id": i, "tuple": [10, mark], "content": f"{name}の理由"}
            for i, mark in enumerate(marks)
        ]
        reviews = write_rows(tmp_path / "r", rows)
        invoke("import", answers, "--bench", bench, "--name", name, "--reviews", reviews, "--judge", "j")


@pytest.fixture
def judge(monkeypatch):
    monkeypatch.setattr("edge_heron.remote.retry.FIRST_PAUSE_S", 0.001)
    monkeypatch.setattr("edge_heron.jobs.sync.batches.SETTLE_S", 0.001)
    monkeypatch.setattr("edge_heron.jobs.sync.batches.VALIDATION_PAUSES_S", (0.001,))
    with closing(BatchJudge()) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.base_url)
        yield server


@pytest.fixture
def quick_watch(monkeypatch):
    for name in ("POLL_S", "LONGEST_OFFLINE_PAUSE_S", "BATCH_POLL_S", "OUTAGE_PAUSE_S"):
        monkeypatch.setattr(f"edge_heron.jobs.sync.watch.{name}", 0.02)


@pytest.fixture
def unreachable():
    with reserved_port() as held:
        yield f"http://127.0.0.1:{held.getsockname()[1]}"


@pytest.fixture
def use_hub(monkeypatch, tmp_path):
    """Points every download at a URL, in this process and in those that it starts."""
    from huggingface_hub import constants

    def use(url):
        cache = str(tmp_path / "hub-cache")
        for name, value in {"HF_ENDPOINT": url, "EDGE_HERON_GITHUB_URL": url, "HF_HUB_CACHE": cache}.items():
            monkeypatch.setenv(name, value)
        monkeypatch.setenv("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1")
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", cache)
        monkeypatch.setattr(constants, "ENDPOINT", url)
        template = url + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)

    return use


@pytest.fixture
def hub(use_hub):
    with closing(Hub()) as server:
        use_hub(server.url)
        yield server


@pytest.fixture(scope="session")
def toy_of(tmp_path_factory):
    """A checkpoint of a family that llama.cpp converts. The downloads come before any guard is up."""
    from edge_heron_models.errors import EdgeHeronError
    from tests.support import toy_families

    try:
        toy_families.llama_cpp_files()
    except EdgeHeronError as error:
        pytest.skip(str(error))
    folder = tmp_path_factory.mktemp("source")
    return functools.cache(lambda family: toy_families.write_checkpoint(folder / family, family))


@pytest.fixture
def shapes_by_rule(tmp_path):
    """The questions that the miniature gets right, as a user's table."""
    source = load_benchmark(str(shared("shapes")))
    folder = shutil.copytree(source.images, tmp_path / "shapes")
    rows = [
        {"image": q.image, "question": q.text, "answer": q.reference, "scorer": "match"}
        for q in source.questions
    ]
    write_rows(folder / "questions.jsonl", rows)
    return folder
