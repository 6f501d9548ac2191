"""What the demo runs, on the command line and in the UI alike."""

from dataclasses import replace

from edge_heron.benchmarks.drawn import catalogue
from edge_heron.records.model import Model
from edge_heron_models.catalogue import DEMO_MODEL

DEMO_BENCH = catalogue.NAME
DEMO_LIMIT = 24
"""One picture of each kind."""
DEMO_MAX_NEW_TOKENS = 32


def demo_model(settings: Model) -> Model:
    """With the device and memory of `settings`. The pictures are one tile large, so it needs no tiling."""
    return replace(settings, name=DEMO_MODEL, tiling=False)
