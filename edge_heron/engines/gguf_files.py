"""Finding a GGUF model and its mmproj file, in a folder or on the hub."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from edge_heron.events import Confirm, Listener, Notice
from edge_heron.files.disk import require_space
from edge_heron.remote.hub import Repository
from edge_heron.text.quantities import size_text
from edge_heron_models.catalogue import refuse_faulty
from edge_heron_models.errors import EdgeHeronError
from edge_heron_models.manifest import MANIFEST_FILE

NO_MMPROJ = "none"
_PART = re.compile(r"-(\d{5})-of-(\d{5})\.gguf$")
# As in llama.cpp's common/download.cpp, and in lower case only: a whole model may have MTP in its name.
_COMPANIONS = ("imatrix", "mtp-", "eagle3-", "dflash-", "dspark-")
_PRECISION = re.compile(r"(?<![a-z0-9])(?:[it]?q|b?f|(?:mx|nv)?fp)(?P<bits>\d+)(?:_\w+)?(?![a-z0-9])")
_RECIPES = {"ud", "qad"}  # how a quantization was made
_MODEL_ORDER = ("q4_k_m", "q8_0")
_MMPROJ_ORDER = ("f16", "bf16", "f32", "q8_0")


@dataclass(frozen=True)
class GgufPair:
    parts: tuple[Path, ...]
    """One file, or the parts of a split one in order."""
    mmproj: Path | None
    """None for a model that takes only text."""
    source: str

    @property
    def label(self) -> str:
        return _PART.sub("", self.parts[0].name).removesuffix(".gguf")


def is_mmproj(name: str) -> bool:
    return name.endswith(".gguf") and "mmproj" in PurePosixPath(name).name.lower()


def local_pair(path: Path, mmproj: Path | None) -> GgufPair:
    """`path` is a model file, or a folder that holds one model, in any number of precisions."""
    folder = path if path.is_dir() else path.parent
    names = _names_in(folder)
    if path.is_dir():
        found = _models(names)
        if _of_one_model(found):
            found = _tagged(found, _MODEL_ORDER) or found
        path = folder / _only(found, f"{folder} holds", "GGUF models; name the file, not its folder")
    elif is_mmproj(path.name):
        raise EdgeHeronError(f"{path} is an mmproj file; give it as `mmproj`, and the model as `model`")
    elif (folder / MANIFEST_FILE).exists() and mmproj is None:
        raise EdgeHeronError(f"{path} is part of a bundle; give `model` its folder")
    if mmproj is None and (found := list(filter(is_mmproj, names))):
        if _of_one_model(found):
            found = _nearest_precision(found, path.name)
        mmproj = folder / _only(found, f"{folder} holds", "mmproj files; name the model's with `mmproj`")
    parts = tuple(path.with_name(name) for name in _parts(path.name))
    pair = GgufPair(parts, None if mmproj == Path(NO_MMPROJ) else mmproj, path.name)
    files = [*parts, *filter(None, [pair.mmproj])]
    refuse_faulty(files=[file.name for file in files])
    for file in files:
        if not file.is_file():
            raise EdgeHeronError(f"{file} is missing")
        with file.open("rb") as head:
            if head.read(4) != b"GGUF":
                raise EdgeHeronError(f"{file} is not a GGUF file; download it again")
    return pair


def other_precisions(model: Path) -> list[Path]:
    """The models beside this one whose names differ from it only in their precision."""
    others = (name for name in _models(_names_in(model.parent)) if name != model.name)
    return [model.with_name(name) for name in others if _of_one_model([name, model.name])]


def _names_in(folder: Path) -> list[str]:
    """macOS leaves a ._ file beside each one on a foreign disk."""
    return sorted(file.name for file in folder.glob("*.gguf") if not file.name.startswith("._"))


def choose_files(repository: Repository, quant: str | None, mmproj: str | None) -> list[str]:
    """The model's parts, then its mmproj if it has one. `quant` may also be a file's name."""
    refuse_faulty(repository.name)
    names = sorted(repository.sizes)
    models = _models(names)
    if quant:
        chosen = _named(names, quant) or _tagged(models, [quant])
    else:
        chosen = _tagged(models, _MODEL_ORDER) or models
    if len(chosen) != 1:
        listed = ", ".join((chosen or models)[:12]) or "none"
        raise EdgeHeronError(
            f"choose one model of {repository.name} as {repository.name}:QUANT or {repository.name}:FILE; "
            f"it has {listed}"
        )
    files = _parts(chosen[0])
    if mmproj != NO_MMPROJ and (mmproj or any(map(is_mmproj, names))):
        files.append(_mmproj_for(chosen[0], repository, mmproj))
    refuse_faulty(files=files)
    return files


def _mmproj_for(model: str, repository: Repository, named: str | None) -> str:
    projectors = sorted(filter(is_mmproj, repository.sizes))
    if named in projectors:
        return str(named)
    if named is not None:
        raise EdgeHeronError(
            f"{repository.name} has no {named}; it has {', '.join(projectors) or 'no mmproj'}"
        )
    for folder in PurePosixPath(model).parents:  # the model's own folder first
        if beside := [name for name in projectors if PurePosixPath(name).parent == folder]:
            projectors = beside
            break
    found = _nearest_precision(projectors, model)
    return _only(found, f"{repository.name} has", "mmproj files; name one with `mmproj`")


def fetch_pair(
    repository: Repository, files: list[str], on_event: Listener, confirm: Confirm | None
) -> GgufPair:
    if size := repository.missing_bytes(files):
        licence = repository.licence or "not stated by the source"
        on_event(Notice(f"Licence of {repository.name}: {licence}", "licence"))
        if not is_mmproj(files[-1]):
            on_event(Notice(f"Without an mmproj file, {repository.name} takes only text"))
        require_space({repository.storage: size})
        if confirm:
            confirm(f"Download {size_text(size)} of {repository.name}?")
    folder = repository.download(files, on_event)
    parts = tuple(folder / name for name in files if not is_mmproj(name))
    return GgufPair(parts, folder / files[-1] if is_mmproj(files[-1]) else None, repository.name)


def _first_parts(names: Iterable[str]) -> list[str]:
    return [
        name for name in names if name.endswith(".gguf") and not is_mmproj(name) and name == _parts(name)[0]
    ]


def _models(names: Iterable[str]) -> list[str]:
    """Not the draft models and importance matrices that are published beside them."""
    files = _first_parts(names)
    return [name for name in files if not any(word in PurePosixPath(name).name for word in _COMPANIONS)]


def _named(names: Iterable[str], wanted: str) -> list[str]:
    """By its path or else its name, with or without the ending, whatever words that holds."""
    files, stem = _first_parts(names), _stem(wanted)
    by_path = [name for name in files if _stem(name) == stem]
    return by_path or [name for name in files if _stem(PurePosixPath(name).name) == stem]


def _stem(name: str) -> str:
    return _PART.sub("", name).removesuffix(".gguf").lower()


def _words(name: str) -> set[str]:
    return set(re.split(r"[-.]", _stem(PurePosixPath(name).name)))


def _of_one_model(names: Sequence[str]) -> bool:
    """Whether they differ only in precision. Unlike a repository, a folder may hold unrelated models."""
    return len({frozenset(_words(_PRECISION.sub("", name.lower())) - {"", *_RECIPES}) for name in names}) == 1


def _nearest_precision(projectors: Sequence[str], model: str) -> list[str]:
    """Those with the model's own precision, or else the nearest number of bits."""
    precision, bits = _precision(model)
    distances = {name: abs(_precision(name)[1] - bits) for name in projectors}
    nearest = [name for name in projectors if distances[name] == min(distances.values())]
    return _tagged(nearest, [precision, *_MMPROJ_ORDER]) or nearest


def _precision(name: str) -> tuple[str, int]:
    """Its name and its bits. A file whose name gives none is taken to be unquantized."""
    found = list(_PRECISION.finditer(_stem(PurePosixPath(name).name)))
    return (found[-1][0], int(found[-1]["bits"])) if found else ("f16", 16)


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
            return _plainest(found)
    return []


def _plainest(names: list[str]) -> list[str]:
    """Q4_0 means x-Q4_0 where there is also x-QAD-Q4_0, whose name only adds to it."""
    return [name for name in names if all(_words(name) <= _words(other) for other in names)] or names


def _only(names: Sequence[str], owner: str, remedy: str) -> str:
    if len(names) != 1:
        raise EdgeHeronError(f"{owner} {len(names) or 'no'} {remedy}")
    return names[0]
