"""Deciding whether a conversion is wrong, as opposed to merely lossy."""

import math
from pathlib import Path

from PIL import Image, ImageDraw

from edge_heron.device.hardware import Hardware
from edge_heron.events import Listener, Notice
from edge_heron.runtime.model import LocalModel
from edge_heron.runtime.weights import Weights
from edge_heron_convert.checkpoint import Checkpoint
from edge_heron_convert.comparison import Comparison, Sample, compare
from edge_heron_convert.family import Family
from edge_heron_convert.gguf_file import write_gguf
from edge_heron_models.errors import EdgeHeronError
from edge_heron_models.manifest import DECODER_FILE
from edge_heron_models.precisions import QUANTIZATIONS, VISION_PRECISIONS

_PROBE_BYTES = 2_000_000_000
_MAX_PROBE_ERROR = 0.01  # f16 rounding gives about 0.001; a missing xPos or β, 0.1 or more
_ANSWER_TOKENS = 12


def faults(result: Comparison, quant: str, vision: str) -> list[str]:
    found = []
    encoder = VISION_PRECISIONS[vision]
    if result.different_prompts:
        found.append(f"the token ids differ in {len(result.different_prompts)} of {result.questions} prompts")
    if not result.embeddings.mean_cosine >= encoder.min_mean_cosine:
        found.append(
            f"the {vision} encoder's mean cosine to the source is {result.embeddings.mean_cosine:.5f}, "
            f"below {encoder.min_mean_cosine}"
        )
    limit = QUANTIZATIONS[quant].max_mean_kl + encoder.max_mean_kl
    if not result.whole.mean_kl <= limit:
        found.append(
            f"the mean KL from the source is {result.whole.mean_kl:.3g}, above {limit:g} for {quant}"
        )
    return found


def check_mapping(family: Family, checkpoint: Checkpoint, folder: Path, on_event: Listener) -> float:
    """Hold an unquantized decoder to a tight tolerance, and return its relative logit error.

    Four-bit noise can be as large as a real slip in the mapping, so the finished bundle cannot show one.
    The probe has as many of the first layers as fit in memory, and `folder` must hold the encoder.
    """
    layers = family.layers
    while layers > 1 and 2 * sum(map(math.prod, family.decoder_shapes(layers).values())) > _PROBE_BYTES:
        layers -= 1
    on_event(Notice(f"Checking the mapping on {layers} of {family.layers} layers, unquantized", "check"))
    probe = folder / "unquantized.gguf"
    write_gguf(family.decoder_plan(checkpoint, layers), probe, lambda event: None)
    reference = family.reference(checkpoint, layers, tiling=False)
    result = compare(_unfinished(probe, family), reference, [_sample()], _ANSWER_TOKENS, True, on_event)
    probe.unlink()
    error = result.decoder_only.relative_error
    if not error <= _MAX_PROBE_ERROR:
        raise EdgeHeronError(
            f"the conversion of {checkpoint.folder} is wrong: the unquantized decoder's logits are "
            f"{error:.1%} off the source's, where {_MAX_PROBE_ERROR:.0%} is allowed; no bundle was written"
        )
    return error


def check_bundle(
    family: Family, checkpoint: Checkpoint, folder: Path, quant: str, vision: str, on_event: Listener
) -> Comparison:
    on_event(Notice("Checking the whole model against its source", "check"))
    model = _unfinished(folder / DECODER_FILE, family)
    reference = family.reference(checkpoint, family.layers, tiling=False)
    result = compare(model, reference, [_sample()], _ANSWER_TOKENS, False, on_event)
    if found := faults(result, quant, vision):
        raise EdgeHeronError(
            f"the conversion of {checkpoint.folder} is wrong: {'; '.join(found)}; no bundle was written. "
            "Choose a higher precision, or pass `check=False` and measure with edge-heron verify"
        )
    return result


def _unfinished(decoder: Path, family: Family) -> LocalModel:
    weights = Weights.of_unfinished_bundle(decoder, family.spec)
    return LocalModel(weights, Hardware("cpu"), tiling=False, for_measuring=True)


def _sample() -> Sample:
    def draw() -> Image.Image:
        image = Image.new("RGB", (640, 160), (235, 235, 235))
        canvas = ImageDraw.Draw(image)
        canvas.ellipse((252, 12, 310, 70), fill=(220, 40, 40))
        canvas.rectangle((332, 92, 388, 148), fill=(40, 80, 220))
        return image

    questions = (
        "この画像について詳しく説明してください。",
        "図形はいくつありますか？",
        "What is in this picture?",
    )
    return Sample(draw, dict(enumerate(questions)))
