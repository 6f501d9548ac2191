"""The precisions that a bundle can be made in, and how far each may stray from its source."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Quantization:
    bits_per_weight: float
    """Of llama.cpp's mix of tensor types in a 7B model. Small models take a little more."""
    max_mean_kl: float
    """Above this, in nats, a bundle is broken rather than merely lossy."""


QUANTIZATIONS = {
    "f16": Quantization(16.0, 0.002),
    "q8_0": Quantization(8.5, 0.05),
    "q6_k": Quantization(6.6, 0.15),
    "q5_k_m": Quantization(5.7, 0.3),
    "q5_k_s": Quantization(5.6, 0.3),
    "q4_k_m": Quantization(4.9, 0.5),
    "q4_k_s": Quantization(4.7, 0.5),
    "q4_0": Quantization(4.6, 0.7),
    "q3_k_m": Quantization(4.0, 1.2),
    "q2_k": Quantization(3.1, 2.5),
}


@dataclass(frozen=True)
class VisionPrecision:
    bytes_per_weight: float
    min_mean_cosine: float
    """The least mean cosine between the encoder's image tokens and the source's."""
    max_mean_kl: float
    """What the encoder may add to the decoder's allowance."""


VISION_PRECISIONS = {
    "fp32": VisionPrecision(4.0, 0.9999, 0.0),
    "fp16": VisionPrecision(2.0, 0.999, 0.01),
    "int8": VisionPrecision(1.1, 0.95, 0.2),
}
AUTO_VISION = "auto"
VISION_CHOICES = (AUTO_VISION, *VISION_PRECISIONS)
UNQUANTIZED = ("f16", "bf16", "f32")
REFERENCE_QUANT = "f16"
"""What a sweep converts to, and quantizes from."""
DEFAULT_SWEEP = ("q8_0", "q5_k_m", "q4_k_m")
DEFAULT_MAX_KL = 0.05
"""The drift, in nats, up to which a sweep calls a quantization close to its reference."""
