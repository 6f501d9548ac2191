"""What a bundle's runs are called, and filed under."""

from typing import Any

from edge_heron.engines.engine import ModelIdentity
from edge_heron.records.runs import ModelInfo
from edge_heron_models.bundle import Bundle
from edge_heron_models.families import FAMILIES
from edge_heron_models.hashing import content_key
from edge_heron_models.precisions import DEFAULT_VISION


def identity_of(bundle: Bundle, tiling: bool) -> ModelIdentity:
    manifest = bundle.manifest
    label, fingerprint = f"{manifest.name}-{manifest.quant}", bundle.fingerprint
    details: dict[str, Any] = {
        "family": manifest.model.family,
        "source": manifest.source.name,
        "revision": manifest.source.revision,
        "quant": manifest.quant,
        "vision": manifest.vision,
        "bytes": sum(entry.bytes for entry in manifest.files.values()),
    }
    if manifest.vision != DEFAULT_VISION and not manifest.vision_by_default:
        label += f"-{manifest.vision}"
    if manifest.calibration:
        label, details["calibration"] = f"{label}-calibrated", manifest.calibration.benchmark
    if FAMILIES[manifest.model.family].has_tiling:
        details["tiling"] = tiling
        if not tiling:
            label, fingerprint = f"{label}-untiled", content_key(fingerprint, "untiled")
    details["fingerprint"] = fingerprint
    return ModelIdentity(
        label, fingerprint, ModelInfo(**details), manifest.calibration.images if manifest.calibration else ()
    )
