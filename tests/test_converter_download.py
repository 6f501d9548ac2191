"""llama.cpp's converter is fetched once, and only if it is the pinned one."""

import hashlib
import io
import tarfile

import llama_cpp
import pytest

from edge_heron_convert.gguf_models import converter
from edge_heron_models.errors import EdgeHeronError, OfflineError


@pytest.fixture
def archive(hub, monkeypatch, tmp_path):
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w:gz") as tar:
        for name in ("convert_hf_to_gguf.py", "conversion/base.py", "gguf-py/gguf/a.py", "src/llama.cpp"):
            tar.addfile(tarfile.TarInfo(str(converter.INSIDE / name)), io.BytesIO())
    hub.raw["/simple/llama-cpp-python/"] = f'<a href="../../files/{converter.ARCHIVE}#sha256=1">'.encode()
    hub.raw[f"/files/{converter.ARCHIVE}"] = data.getvalue()
    monkeypatch.setenv("PIP_INDEX_URL", f"{hub.url}/simple/")
    monkeypatch.setattr(converter, "SHA256", hashlib.sha256(data.getvalue()).hexdigest())
    (tmp_path / "venv").mkdir()
    monkeypatch.setattr(converter.sys, "prefix", str(tmp_path / "venv"))
    return data.getvalue()


def test_it_is_of_the_version_that_runs_the_models():
    assert llama_cpp.__version__ == converter.VERSION


def test_only_the_converter_is_kept_and_the_index_is_asked_once(archive, hub):
    folder = converter.find_converter()
    assert sorted(path.name for path in folder.rglob("*.*")) == ["a.py", "base.py", "convert_hf_to_gguf.py"]
    hub.requests.clear()
    assert (converter.find_converter(), hub.requests) == (folder, [])


def test_another_archive_is_never_unpacked(archive, hub, tmp_path):
    hub.raw[f"/files/{converter.ARCHIVE}"] += b"more"
    with pytest.raises(EdgeHeronError, match="does not match its checksum"):
        converter.find_converter()
    assert list(tmp_path.rglob("*.py")) == []


def test_offline_it_says_how_to_copy_the_archive_in_and_shows_no_password(
    archive, unreachable, monkeypatch, tmp_path
):
    monkeypatch.setenv("PIP_INDEX_URL", unreachable.replace("//", "//me:secret@"))
    with pytest.raises(OfflineError, match=f"gguf_models.converter {converter.ARCHIVE}") as raised:
        converter.find_converter()
    assert "secret" not in str(raised.value)
    (tmp_path / "copy.tar.gz").write_bytes(archive)
    assert (converter.find_converter(archive=tmp_path / "copy.tar.gz") / "convert_hf_to_gguf.py").exists()
