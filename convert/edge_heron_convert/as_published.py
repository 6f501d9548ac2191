"""A checkpoint's own settings, for the references. None of this passes through the converter's reading.

The pinned transformers would silently ignore the keys that version 5 writes, so they go where it looks.
"""

import json
from pathlib import Path
from typing import Any


def published_config(folder: Path) -> dict[str, Any]:
    config: dict[str, Any] = json.loads((folder / "config.json").read_bytes())
    for part in (config, config.get("text_config") or {}):
        if rope := part.pop("rope_parameters", None):
            part |= {
                name: rope.pop(name) for name in ("rope_theta", "partial_rotary_factor") if rope.get(name)
            }
            part["rope_scaling"] = {"rope_type": "default"} | rope
    return config


def published_processor(folder: Path) -> dict[str, Any]:
    """In version 5's layout, with the image processor's settings under `image_processor`."""
    whole, images = folder / "processor_config.json", folder / "preprocessor_config.json"
    settings: dict[str, Any] = json.loads(whole.read_bytes()) if whole.is_file() else {}
    return settings | {"image_processor": settings.get("image_processor") or json.loads(images.read_bytes())}
