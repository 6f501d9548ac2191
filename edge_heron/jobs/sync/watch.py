"""Judging whenever the endpoint can be reached."""

import threading
import time
from contextlib import closing

from edge_heron.events import Connectivity, Listener, Notice, ignore
from edge_heron.jobs.sync.job import BusyError, SyncJob
from edge_heron.jobs.sync.options import SyncOptions, SyncSummary
from edge_heron.judge.client import JudgeClient
from edge_heron.judge.money import Budget
from edge_heron.remote.errors import CertificateError, OutageError
from edge_heron.store.database import Store
from edge_heron_models.errors import OfflineError

POLL_S = 1.0
"""How often the cache is looked at for new answers, which costs one read of its header."""
LONGEST_OFFLINE_PAUSE_S = 10.0
BATCH_POLL_S = 30.0
OUTAGE_PAUSE_S = 15.0
_LONGEST_OUTAGE_PAUSE_S = 600.0
_PROBE_S = 30.0


def watch(
    store: Store,
    options: SyncOptions,
    stop: threading.Event,
    on_event: Listener = ignore,
    probe: bool = False,
    budget: Budget | None = None,
) -> SyncSummary:
    """Runs until `stop` is set. What waiting cannot mend, such as a bad key or the cost cap, is raised.

    With `probe`, it also asks the endpoint for its models while idle, to keep `Connectivity` events true.
    """
    job, connectivity = SyncJob(store, options, on_event), None
    job.ledger.budget = budget or job.ledger.budget
    offline_pause, outage_pause = POLL_S, OUTAGE_PAUSE_S
    with closing(JudgeClient(job.endpoint, options.timeout_s)) as client:  # a missing key shows at once
        while not stop.is_set():
            version, failed = store.data_version(), job.ledger.summary.failed
            # The pause before the next pass, and whether new answers may cut it short.
            pause, wakeable, now = _PROBE_S, True, connectivity
            try:
                if job.run():
                    now = Connectivity(True)
                elif probe:
                    client.served_models()
                    now = Connectivity(True)
                offline_pause = POLL_S
                if job.ledger.summary.in_batches:
                    pause = BATCH_POLL_S
                if job.ledger.summary.failed == failed:
                    outage_pause = OUTAGE_PAUSE_S
                else:  # what the endpoint left unanswered is pending again
                    pause, outage_pause = outage_pause, min(2 * outage_pause, _LONGEST_OUTAGE_PAUSE_S)
            except OfflineError as error:
                now, pause, wakeable = (
                    Connectivity(False, str(error), isinstance(error, CertificateError)),
                    offline_pause,
                    False,
                )
                offline_pause = min(2 * offline_pause, LONGEST_OFFLINE_PAUSE_S)
            except BusyError:
                pause, wakeable = POLL_S, False
            except OutageError as error:
                now, pause, wakeable = Connectivity(True), outage_pause, False
                outage_pause = min(2 * outage_pause, _LONGEST_OUTAGE_PAUSE_S)
                on_event(Notice(f"{error}; trying again in {pause:.0f} s"))
            if job.rubric_request:
                job.ledger.say_once(Notice(f"Warning: {job.rubric_request}"))
            if now and (connectivity is None or now.online != connectivity.online):
                on_event(now)
            connectivity, end = now, time.monotonic() + pause
            while not stop.wait(POLL_S) and time.monotonic() < end:
                if wakeable and store.data_version() != version:
                    break
    return job.ledger.summary
