"""Finding a GGUF model and its mmproj file, in a folder or on the hub."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from edge_heron.events import Confirm, Listener, Notice
from edge_heron.files.disk import require_space
from edge_heron.remote.hub import Repository
from edge_heron.text.sizes import size_text
from edge_heron_models.errors import EdgeHeronError
from edge_heron_models.manifest import MANIFEST_FILE

_PART = re.compile(r"-(\d{5})-of-(\d{5})\.gguf$")
_MODEL_ORDER = ("q4_k_m", "q8_0")
_MMPROJ_ORDER = ("f16", "bf16", "f32", "q8_0")


@dataclass(frozen=True)
class GgufPair:
    parts: tuple[Path, ...]
    """One file, or the parts of a split one in order."""
    mmproj: Path
    source: str

    @property
    def label(self) -> str:
        return _PART.sub("", self.parts[0].name).removesuffix(".gguf")


def is_mmproj(name: str) -> bool:
    return name.endswith(".gguf") and "mmproj" in PurePosixPath(name).name.lower()


def local_pair(path: Path, mmproj: Path | None) -> GgufPair:
    """`path` is a model file, or a folder that holds just one."""
    folder = path if path.is_dir() else path.parent
    names = sorted(file.name for file in folder.glob("*.gguf"))
    if path.is_dir():
        path = folder / _only(_models(names), f"{folder} holds", "GGUF models; give `model` the file")
    elif is_mmproj(path.name):
        raise EdgeHeronError(f"{path} is an mmproj file; give it as `mmproj`, and the model as `model`")
    elif (folder / MANIFEST_FILE).exists() and mmproj is None:
        raise EdgeHeronError(f"{path} is part of a bundle; give `model` its folder")
    if mmproj is None:
        found = list(filter(is_mmproj, names))
        mmproj = folder / _only(found, f"{folder} holds", "mmproj files; name the model's with `mmproj`")
    pair = GgufPair(tuple(path.with_name(name) for name in _parts(path.name)), mmproj, path.name)
    for file in (*pair.parts, pair.mmproj):
        if not file.is_file():
            raise EdgeHeronError(f"{file} is missing")
        with file.open("rb") as head:
            if head.read(4) != b"GGUF":
                raise EdgeHeronError(f"{file} is not a GGUF file; download it again")
    return pair


def choose_files(repository: Repository, quant: str | None, mmproj: str | None) -> list[str]:
    """The model's parts, then its mmproj."""
    names = sorted(repository.sizes)
    models, projectors = _models(names), list(filter(is_mmproj, names))
    chosen = _tagged(models, [quant]) if quant else _tagged(models, _MODEL_ORDER) or models
    if len(chosen) != 1:
        listed = ", ".join(models[:12]) or "none"
        raise EdgeHeronError(
            f"choose one model of {repository.name} as {repository.name}:QUANT; it has {listed}"
        )
    if mmproj is not None and mmproj not in projectors:
        raise EdgeHeronError(
            f"{repository.name} has no {mmproj}; it has {', '.join(projectors) or 'no mmproj'}"
        )
    projectors = [mmproj] if mmproj else _tagged(projectors, _MMPROJ_ORDER) or projectors
    return [
        *_parts(chosen[0]),
        _only(projectors, f"{repository.name} has", "mmproj files; name one with `mmproj`"),
    ]


def fetch_pair(
    repository: Repository, files: list[str], on_event: Listener, confirm: Confirm | None
) -> GgufPair:
    if size := repository.missing_bytes(files):
        on_event(
            Notice(
                f"Licence of {repository.name}: {repository.licence or 'not stated by the source'}", "licence"
            )
        )
        require_space({repository.storage: size})
        if confirm:
            confirm(f"Download {size_text(size)} of {repository.name}?")
    folder = repository.download(files, on_event)
    return GgufPair(tuple(folder / name for name in files[:-1]), folder / files[-1], repository.name)


def _models(names: Iterable[str]) -> list[str]:
    return [
        name for name in names if name.endswith(".gguf") and not is_mmproj(name) and name == _parts(name)[0]
    ]


def _parts(name: str) -> list[str]:
    split = _PART.search(name)
    if split is None:
        return [name]
    return [f"{name[: split.start()]}-{n:05}-of-{split[2]}.gguf" for n in range(1, max(1, int(split[2])) + 1)]


def _tagged(names: Sequence[str], tags: Sequence[str]) -> list[str]:
    """Those with the first tag that any has as a whole word: f16 is not bf16, nor q4_k q4_k_m."""
    for tag in tags:
        if found := [
            n for n in names if re.search(rf"(?<![a-z0-9]){re.escape(tag.lower())}(?!\w)", n.lower())
        ]:
            return found
    return []


def _only(names: Sequence[str], owner: str, remedy: str) -> str:
    if len(names) != 1:
        raise EdgeHeronError(f"{owner} {len(names) or 'no'} {remedy}")
    return names[0]
