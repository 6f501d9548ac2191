"""Finding, renaming and removing what edge-heron keeps."""

import re
import shutil
from dataclasses import replace
from pathlib import Path

from edge_heron.engines.installed import disk_bytes
from edge_heron.files.paths import data_dir
from edge_heron.jobs.inventory import Item, benchmark_items, model_items, run_items
from edge_heron.store import housekeeping, runs, sweeps
from edge_heron.store.database import Store
from edge_heron.text.names import full_name
from edge_heron.text.sizes import size_text
from edge_heron_models.errors import EdgeHeronError


def find_item(store: Store, part: str, runs_first: bool = True) -> Item:
    """By any unambiguous part of its name. Where kinds share a name, `run:NAME` or the like says which."""
    items = [*run_items(store), *model_items(), *(item for item in benchmark_items() if item.path)]
    qualified = {f"{item.kind}:{item.name}": item for item in items}
    exact = {key: item for key, item in qualified.items() if part in (key, item.name)}
    # A run's name usually holds its model's, so a part of it would seldom be unambiguous otherwise.
    preferred = {item.name: item for item in items if item.kind == "run" and runs_first}
    for choices in (exact, preferred, {item.name: item for item in items}):
        if name := full_name(part, choices):
            return choices[name]
    raise EdgeHeronError(f"no run, model or benchmark is called {part!r}; edge-heron list shows them")


def what_would_go(store: Store, item: Item) -> str:
    if item.path:
        shared = " Other programs that use the hub's cache would download it again." * (
            item.kind == "download"
        )
        size = size_text(disk_bytes([Path(item.path)], freed=True))
        return f"The {item.kind} {item.name} will go from {item.path}, which frees {size}. Runs stay.{shared}"
    own = housekeeping.holdings(store, item.name)
    paid = f", which cost ${own.cost_usd:,.2f}" * bool(own.cost_usd)
    return (
        f"The run {item.name} will go, with {own.answers} answers and {own.verdicts} verdicts{paid}. "
        "Answers and verdicts that another run shares stay."
    )


def remove(store: Store, item: Item) -> None:
    if item.path is None:
        housekeeping.remove_run(store, runs.require_run(store, item.name))
        return
    folder = Path(item.path)
    if folder.is_symlink():  # what it points at is not ours
        folder.unlink()
    else:
        shutil.rmtree(folder)


def rename(store: Store, item: Item, name: str) -> None:
    if item.kind == "run":
        housekeeping.rename_run(store, runs.require_run(store, item.name), name)
        return
    if item.kind != "bundle" or item.path is None:
        raise EdgeHeronError(f"{item.name} is a {item.kind}; only runs and bundles can be renamed")
    if not re.fullmatch(r"\w[\w.@+-]*", name):
        raise EdgeHeronError(f"{name!r} cannot name a folder; use letters, digits, dots and hyphens")
    old, new = str(Path(item.path).resolve()), data_dir() / "models" / name
    if new.exists():
        raise EdgeHeronError(f"{new} exists already")
    new.parent.mkdir(exist_ok=True)
    Path(item.path).rename(new)
    sweeps.edit_sweeps(
        store, lambda each: replace(each, path=str(new.resolve())) if each.path == old else each
    )
