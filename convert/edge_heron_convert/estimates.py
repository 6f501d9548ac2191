"""What a conversion and its bundle will take, worked out from the config before any weights are fetched."""

import math

from edge_heron.runtime.planning import Needs
from edge_heron_convert.family import Family
from edge_heron_models.precisions import QUANTIZATIONS, VISION_PRECISIONS

_ANSWER_TOKENS = 256
_CONVERTER_BYTES = 500_000_000
_BYTES_PER_WEIGHT_CONVERTED = 0.68
"""These two give the 5.5 GB that the 7B shape was measured to take."""


def peak_disk_bytes(family: Family, quant: str, precision: str) -> int:
    vision, decoder = _weights(family)
    encoder_bytes = vision * VISION_PRECISIONS[precision].bytes_per_weight
    # The f16 file stays until its quantized copy is whole.
    bits = sum(QUANTIZATIONS[name].bits_per_weight + 0.2 for name in {"f16", quant})
    return int(1.03 * (encoder_bytes + max(8 * vision, decoder * bits / 8))) + family.tokenizer.stat().st_size


def conversion_memory_bytes(family: Family) -> int:
    return round(_CONVERTER_BYTES + sum(_weights(family)) * _BYTES_PER_WEIGHT_CONVERTED)


def running_needs(family: Family, quant: str, precision: str) -> Needs:
    """For one answer of the default length, on the smallest form of an image."""
    vision, decoder = _weights(family)
    return Needs(
        decoder_bytes=round(decoder * QUANTIZATIONS[quant].bits_per_weight / 8),
        encoder_bytes=round(vision * VISION_PRECISIONS[precision].bytes_per_weight),
        cell_bytes=family.cell_bytes,
        image_cells=family.least_image_tokens,
        answer_cells=_ANSWER_TOKENS,
    )


def _weights(family: Family) -> tuple[int, int]:
    vision, decoder = family.vision_shapes(), family.decoder_shapes(family.layers)
    return sum(map(math.prod, vision.values())), sum(map(math.prod, decoder.values()))
