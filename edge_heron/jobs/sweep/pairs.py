"""A sweep's GGUF pairs: their names, their quantizations, and the file that their drift is from."""

import json
import shutil
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path

from edge_heron.device.hardware import Hardware
from edge_heron.engines.gguf_files import GgufPair, is_mmproj, local_pair, other_precisions
from edge_heron.engines.opening import weights_of
from edge_heron.events import Listener, run_to_end
from edge_heron.files.disk import require_space, staged_folder
from edge_heron.files.owned import RECORD, recognize_none, written_in
from edge_heron.files.paths import free_name, taken_names
from edge_heron.jobs.sweep.bundles import Quantizing, link_or_copy
from edge_heron.records.runs import split_quant
from edge_heron.runtime.llama.gguf_header import read_header
from edge_heron.runtime.model import LocalModel
from edge_heron.runtime.weights import Weights
from edge_heron_convert.importance import CalibrationSet
from edge_heron_models.errors import EdgeHeronError
from edge_heron_models.hashing import file_sha256


def split_name(file: str) -> tuple[str, str | None]:
    return split_quant(GgufPair((Path(file),), None, file).label)


def derive(
    source: Weights, quant: str, folder: Path, calibration: CalibrationSet | None, on_event: Listener
) -> Weights:
    """One quantization, with the mmproj file beside it in a folder of their own. Made unless it is there."""
    mmproj = source.encoder
    assert mmproj is not None
    job = Quantizing(source, quant, folder, calibration)
    for held in _made_from(source, taken_names(job.usual_folder)):
        if job.has_made(held.quant, held.calibration):
            return held
    with closing(
        LocalModel(replace(source, fingerprint=""), Hardware("cpu"), for_measuring=True)
    ) as untested:
        run_to_end(untested.open())  # so that a damaged file or another model's mmproj is named first
    out = free_name(job.usual_folder)
    model, _ = split_name(source.path.name)
    name = f"{model}-{quant}-calibrated.gguf" if job.record else f"{model}-{quant}.gguf"
    with staged_folder(out) as staging:
        job.write(staging / name, on_event, source.notes_for_quantized(job.record))
        copy = staging / (mmproj.name if is_mmproj(mmproj.name) else f"mmproj-{model}.gguf")
        twins = (record.with_name(copy.name) for record in folder.glob(f"*/{RECORD}"))
        if twin := next(
            (p for p in twins if p.is_file() and file_sha256(p) == source.encoder_checksum), None
        ):
            link_or_copy(twin, copy)
        else:  # not a link to the user's own file, which a converter may write again in place
            require_space({staging: source.encoder_bytes})
            shutil.copyfile(mmproj, copy)
        written = {path.name: file_sha256(path) for path in staging.iterdir()}
        (staging / RECORD).write_text(json.dumps(written), encoding="utf-8")
    return weights_of(local_pair(out / name, None))


def _made_from(source: Weights, folders: Iterable[Path]) -> Iterator[Weights]:
    """Those that are as a sweep wrote them, from these very files."""
    for folder in folders:
        written = written_in(folder, recognize_none)
        if source.encoder_checksum in written.values():
            with suppress(EdgeHeronError):
                held = weights_of(local_pair(folder, None))
                if held.origin == source.origin and {p.name: c for p, c in held.checksums.items()} == written:
                    yield held


def most_precise_beside(weights: Weights, mmproj: Path | None) -> GgufPair | None:
    """Of the same model's other files in its folder, if any is more precise. A damaged one is passed over."""
    best = None
    most_bytes = weights.header.weight_bytes
    for path in other_precisions(weights.path):
        with suppress(EdgeHeronError):
            pair = local_pair(path, mmproj)
            header = read_header(pair.parts)
            if header.dimensions == weights.header.dimensions and header.weight_bytes > most_bytes:
                best = pair
                most_bytes = header.weight_bytes
    return best
