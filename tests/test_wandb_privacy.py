import pytest

from tests.support.cli import in_new_process, invoke

pytestmark = pytest.mark.slow


@pytest.mark.usefixtures("imported", "judge")
def test_wandb_is_given_no_host_name_package_list_or_code(tmp_path, monkeypatch):
    pytest.importorskip("wandb")
    invoke("sync")
    for name in ("DIR", "CACHE_DIR", "CONFIG_DIR", "DATA_DIR"):
        monkeypatch.setenv(f"WANDB_{name}", str(tmp_path))
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("WANDB_SAVE_CODE", "true")
    prelude = "import socket; socket.gethostname = lambda: 'my-own-board'"
    in_new_process("report", "--wandb", "heron", prelude=prelude)
    (run,) = tmp_path.glob("wandb/offline-*")
    assert b"my-own-board" not in next(run.glob("*.wandb")).read_bytes()
    assert [path.name for path in (run / "files").iterdir()] == ["media"]
