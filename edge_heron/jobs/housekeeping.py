"""Finding, renaming and removing what edge-heron keeps."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from edge_heron.engines.installed import disk_bytes, find_installed
from edge_heron.files.owned import delete, is_unchanged
from edge_heron.files.paths import data_dir
from edge_heron.files.stamps import weights_stamp
from edge_heron.jobs.inventory import Item, OnDisk, all_on_disk, called
from edge_heron.records.runs import Run
from edge_heron.store import housekeeping, runs, sweeps
from edge_heron.store.connection import Store
from edge_heron.store.database import old_copies
from edge_heron.text.language import tr
from edge_heron.text.names import full_name, listed, suggestion
from edge_heron.text.quantities import counted, size_text
from edge_heron_models import catalogue
from edge_heron_models.errors import EdgeHeronError


@dataclass(frozen=True)
class Removal:
    """What the user is shown, and all that may then be deleted."""

    target: Run | OnDisk
    description: str
    files: Mapping[Path, tuple[int, ...] | None] = field(default_factory=dict)
    """Each one's state when it was shown."""


def kind_of(found: Run | OnDisk) -> str:
    return "run" if isinstance(found, Run) else found.kind


def find_whole(store: Store, name: str) -> Run | OnDisk:
    """By its whole name. Where kinds share a name, `run:NAME` or the like says which."""
    if found := _exactly(store, name):
        return found
    held: list[Run | OnDisk] = [*runs.list_runs(store), *all_on_disk()]
    raise _not_found(name, [each.name for each in held])


def find_item(store: Store, part: str) -> Item:
    """By any unambiguous part of its name, which is enough for a command that only reads."""
    found = _exactly(store, part) or _by_part(store, part)
    return Item(found.name, "run", "", 0) if isinstance(found, Run) else found.item()


def _exactly(store: Store, text: str) -> Run | OnDisk | None:
    found = _called(store, text)
    kind, colon, name = text.partition(":")
    if colon:
        found += [each for each in _called(store, name) if kind_of(each) == kind]
    if len(found) > 1:
        meanings = [f"{kind_of(each)}:{each.name}" for each in found]
        raise EdgeHeronError(f"{text!r} could mean {listed(meanings)}; write one of those")
    return found[0] if found else None


def _called(store: Store, name: str) -> list[Run | OnDisk]:
    run = runs.find_run(store, name)
    return [run, *called(name)] if run else [*called(name)]


def _by_part(store: Store, part: str) -> Run | OnDisk:
    # A run's name usually holds its model's, so a part of it would seldom be unambiguous otherwise.
    held = {run.name: run for run in runs.list_runs(store)}
    if name := full_name(part, held):
        return held[name]
    on_disk = {each.name: each for each in all_on_disk()}
    if name := full_name(part, on_disk):
        return on_disk[name]
    raise _not_found(part, [*held, *on_disk])


def _not_found(name: str, names: list[str]) -> EdgeHeronError:
    remedy = suggestion(name, names) or "edge-heron list shows them"
    return EdgeHeronError(f"edge-heron keeps no run, model or benchmark called {name!r}; {remedy}")


def plan_removal(store: Store, target: Run | OnDisk) -> Removal:
    if isinstance(target, OnDisk):
        return _plan_files(target)
    own = housekeeping.holdings(store, target.name)
    held = {"answers": counted(own.answers, "answer"), "verdicts": counted(own.verdicts, "verdict")}
    sentences = [
        tr(
            "The run {run} will go, with {answers} and {verdicts}, which cost ${usd:,.2f}."
            if own.cost_usd
            else "The run {run} will go, with {answers} and {verdicts}.",
            run=target.name,
            usd=own.cost_usd,
            **held,
        ),
        tr("Answers and verdicts that another run shares stay."),
    ]
    if copies := [path.name for path in old_copies(store.path)]:
        sentences.append(
            tr("Copies from before an upgrade may hold it too, and stay: {files}", files=listed(copies))
        )
    return Removal(target, " ".join(sentences))


def _plan_files(target: OnDisk) -> Removal:
    folder = target.folder
    if folder.is_symlink():
        description = f"The link {folder} will go. What it points at stays."
        return Removal(target, description, {folder: _state(folder)})
    states = {path: _state(path) for path in target.files}  # first, so that an edit from now on is noticed
    files = {path: states[path] for path, checksum in target.files.items() if is_unchanged(path, checksum)}
    size = size_text(disk_bytes(files, freed=True))
    sentences = [f"The {target.kind} {target.name} will go from {folder}, which frees {size}. Runs stay."]
    if target.kind == "download":
        sentences.append("Other programs that use the hub's cache would download it again.")
    others = (path for path in folder.rglob("*") if path.is_symlink() or not path.is_dir())
    if staying := sorted(path.relative_to(folder).as_posix() for path in others if path not in files):
        sentences.append(f"These files are not edge-heron's alone, and stay: {listed(staying)}")
    return Removal(target, " ".join(sentences), files)


def _state(path: Path) -> tuple[int, ...] | None:
    try:
        status = path.lstat()
    except FileNotFoundError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns


def remove(store: Store, removal: Removal) -> None:
    target = removal.target
    if isinstance(target, Run):
        housekeeping.remove_run(store, target)
        return
    if any(_state(path) != state for path, state in removal.files.items()):
        raise EdgeHeronError(f"the {target.kind} {target.name} has changed meanwhile; nothing was removed")
    folder = target.folder.resolve()
    delete(removal.files, target.folder)
    models = {folder, *(folder / path.parent.name for path in removal.files)}
    sweeps.move_models(store, {str(path): None for path in models if not weights_stamp(path)})


def rename(store: Store, target: Run | OnDisk, name: str) -> None:
    if isinstance(target, Run):
        housekeeping.rename_run(store, target, name)
        return
    if target.kind != "bundle":
        raise EdgeHeronError(f"{target.name} is a {target.kind}; only runs and bundles can be renamed")
    if not re.fullmatch(r"\w[\w.@+-]*", name):
        raise EdgeHeronError(f"{name!r} cannot name a folder; use letters, digits, dots and hyphens")
    if catalogue.look_up(name) or catalogue.look_up_pair(name):
        raise EdgeHeronError(f"{name} is the name of a published model; choose another")
    old = str(target.folder.resolve())
    new = data_dir() / "models" / name
    if os.path.lexists(new):
        raise EdgeHeronError(f"{new} exists already")
    if find_installed(name):
        raise EdgeHeronError(f"there is a bundle called {name!r} already")
    new.parent.mkdir(exist_ok=True)
    target.folder.rename(new)
    sweeps.move_models(store, {old: str(new.resolve())})
