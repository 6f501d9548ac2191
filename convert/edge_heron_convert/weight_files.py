"""Which of a source's files hold its weights."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection
from pathlib import Path, PurePosixPath

from edge_heron.events import Listener, Notice
from edge_heron_convert.adapter_settings import ADAPTER_CONFIG
from edge_heron_models.errors import EdgeHeronError
from edge_heron_models.jsonfile import parse, read_object
from edge_heron_models.spec import Record

# In transformers' order of preference.
_ENTRY_POINTS = (
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
)
_NUMBERED = re.compile(r"(?:model|pytorch_model)-\d+-of-(\d+)\.(safetensors|bin)")
_ADAPTER = re.compile(r"adapter_config\.json|adapter_model\..+|.*lora.*\.(safetensors|bin|pt)", re.IGNORECASE)
_ADAPTER_WEIGHTS = ("adapter_model.safetensors", "adapter_model.bin")


class _Index(Record):
    weight_map: dict[str, str]


def has_weights(files: Collection[str]) -> bool:
    return any(name in files for name in _ENTRY_POINTS)


def find_adapter(files: Collection[str], origin: object) -> str:
    if found := next((name for name in _ADAPTER_WEIGHTS if name in files), None):
        return found
    raise EdgeHeronError(f"{origin} has an {ADAPTER_CONFIG}, but no {_ADAPTER_WEIGHTS[0]}; copy it again")


def refuse_adapters(files: Collection[str], origin: object, on_event: Listener) -> None:
    """Nothing says whether weights beside an adapter already include it, so neither guess is made."""
    for file in sorted((PurePosixPath(file) for file in files), key=lambda path: (len(path.parts), path)):
        if not _ADAPTER.fullmatch(file.name):
            continue
        if len(file.parts) == 1:
            raise EdgeHeronError(
                f"{origin} holds both whole weights and a LoRA adapter ({file}), and nothing says whether "
                "they include it. Move the adapter's files to a folder of their own, and then convert this "
                "folder if they do, or that one if they do not"
            )
        on_event(
            Notice(
                f"Warning: the LoRA adapter in {origin}/{file.parent} is not applied to these weights; "
                "to apply it, convert its folder"
            )
        )
        return


def find_shards(
    files: Collection[str], fetch: Callable[[str], Path], origin: object, on_event: Listener
) -> list[str]:
    """The files that transformers would load. An index that has lost all its shards is passed over."""
    entries = [name for name in _ENTRY_POINTS if name in files]
    if not entries:
        raise EdgeHeronError(f"{origin} has no weights: none of {', '.join(_ENTRY_POINTS)} is there")

    def named_by(entry: str) -> list[str]:
        return _shard_names(fetch(entry)) if entry.endswith(".json") else [entry]

    for entry in entries:
        shards = named_by(entry)
        if not any(shard in files for shard in shards):
            shards = _renumbered(files)
        if shards:
            if entry != entries[0] or shards != named_by(entry) or f"{entry}.index.json" in files:
                on_event(Notice(f"The shard index in {origin} is out of date; reading {', '.join(shards)}"))
            return shards
    return named_by(entries[0])


def refuse_newer_shards(folder: Path, files: Collection[str], chosen: Collection[str]) -> None:
    """Saving a model in shards leaves an earlier single file in place, and transformers then loads that."""
    others = [name for name in _renumbered(files) if name not in chosen]
    used = [(folder / name).stat().st_mtime_ns for name in chosen if name in files]
    if others and used and all((folder / name).stat().st_mtime_ns > max(used) for name in others):
        raise EdgeHeronError(
            f"{folder} holds two sets of weights, and {others[0]} is newer than {min(chosen)}, which "
            "transformers would load; move the set that you do not want out of the folder"
        )


def _shard_names(index: Path) -> list[str]:
    names = sorted(set(parse(_Index, read_object(index), index).weight_map.values()))
    for name in names:
        if not re.fullmatch(r"\w[\w.-]*", name):
            raise EdgeHeronError(f"{index} names a shard outside its folder: {name}")
    return names


def _renumbered(files: Collection[str]) -> list[str]:
    """The numbered shards, if they are one set and all there."""
    sets = defaultdict[tuple[int, str], list[str]](list)
    for file in sorted(files):
        if found := _NUMBERED.fullmatch(file):
            sets[int(found[1]), found[2]].append(file)
    return next((names for (count, _), names in sets.items() if len(names) == count and len(sets) == 1), [])
