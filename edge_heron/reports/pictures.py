"""The pictures that a run saw. The cache holds only their names and hashes."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from edge_heron.benchmarks.benchmark import Benchmark
from edge_heron.files.images import ImageError
from edge_heron.files.paths import data_dir
from edge_heron.records.runs import Run, file_checksum
from edge_heron.store.connection import Store
from edge_heron.store.inputs import run_inputs
from edge_heron.store.questions import image_folder
from edge_heron_models.hashing import content_key

if TYPE_CHECKING:
    from PIL import Image


@dataclass(frozen=True)
class Pictures:
    places: tuple[Benchmark, ...]
    digests: Mapping[str, str] = field(default_factory=dict)

    def place_of(self, image: str) -> Benchmark | None:
        """None where it is not on this machine, or where another picture has taken its name."""
        checksum = file_checksum(self.digests.get(image, ""))
        for place in self.places:
            with suppress(ImageError):
                if checksum in ("", hashlib.sha256(place.read_image(image)).hexdigest()):
                    return place
        return None

    def thumbnail(self, image: str, side: int | None) -> "Image.Image | None":
        with suppress(ImageError):
            if place := self.place_of(image):
                return place.open_image(image, within=side)
        return None


def pictures_of(store: Store, run: Run, folder: Path | None = None) -> Pictures:
    """Where they were when the run was made or, on another machine, where a download would have put them."""
    inputs = run_inputs(store, run.name)
    pulled = data_dir() / "benchmarks" / re.sub(r"-sample\d+$", "", run.benchmark_name) / "images"
    known = (folder, inputs.folder, image_folder(store, run.benchmark), pulled)
    places = dict.fromkeys(Path(place) for place in known if place)
    return Pictures(tuple(Benchmark(run.benchmark_name, place, ()) for place in places), inputs.pictures)


def picture_sets(store: Store, runs: Sequence[Run]) -> dict[str, str]:
    """For each run on a benchmark that was answered with different pictures, a name for its own.

    A run whose pictures are not known, because they were not at hand, could belong to any. It stands apart.
    """
    sets: dict[str, list[tuple[dict[str, str], list[str]]]] = {}
    unknown: dict[str, list[str]] = {}
    for run in runs:
        inputs, known = run_inputs(store, run.name), sets.setdefault(run.benchmark, [])
        if not inputs.pictures:
            unknown.setdefault(run.benchmark, []).append(run.name)
            continue
        if (alike := next((each for each in known if not inputs.other_pictures(each[0])), None)) is None:
            known.append(alike := ({}, []))
        alike[0].update(inputs.pictures)
        alike[1].append(run.name)
    names: dict[str, str] = {}
    for benchmark, known in sets.items():
        if len(known) > 1:
            names |= {run: content_key(pictures)[:6] for pictures, members in known for run in members}
            names |= dict.fromkeys(unknown.get(benchmark, ()), "unknown")
    return names
