"""Switching off the libraries' telemetry. See docs/privacy.md."""

import os

_SWITCHES = {
    "ORT_DISABLE_TELEMETRY": "1",  # or importing onnxruntime stores a device id, and queues events for upload
    "HF_HUB_DISABLE_TELEMETRY": "1",  # transformers reads it too
    "HF_XET_TELEMETRY_ENABLED": "false",
    "WANDB_ERROR_REPORTING": "false",
}


def disable_telemetry() -> None:
    """The libraries read these as they are imported, and child processes inherit them."""
    os.environ.update(_SWITCHES)
