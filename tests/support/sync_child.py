"""What a fork server loads once, so that each of hundreds of syncs can start at once in its own process."""

from contextlib import suppress

import openai.resources  # noqa: F401

from edge_heron.jobs.sync import batches
from edge_heron.jobs.sync.job import sync
from edge_heron.jobs.sync.options import SyncOptions
from edge_heron.store.database import open_store
from edge_heron_models.errors import OfflineError


def sync_in_child(db, base_url, batch, concurrency):
    batches.VALIDATION_PAUSES_S = (0,)
    with open_store(db) as store, suppress(OfflineError):
        sync(store, SyncOptions(base_url=base_url, batch=batch, concurrency=concurrency))
