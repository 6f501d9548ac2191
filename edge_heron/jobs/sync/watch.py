"""Judging whenever the endpoint can be reached."""

import threading
import time
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from edge_heron.events import Connectivity, Event, Judged, Listener, Notice, ignore
from edge_heron.jobs.sync.choice import client_for
from edge_heron.jobs.sync.job import BusyError, SyncJob
from edge_heron.jobs.sync.options import SyncOptions, SyncSummary
from edge_heron.remote.client import Client
from edge_heron.remote.faults import CertificateError, OutageError
from edge_heron.remote.money import Budget
from edge_heron.remote.sending import SendingStoppedError
from edge_heron.store.connection import Store
from edge_heron.store.database import open_store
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
    """Runs until `stop` is set. What waiting cannot fix, such as a bad key or the cost cap, is raised.

    With `probe`, it also asks the endpoint for its models while idle, to keep `Connectivity` events true.
    """
    summary, budget = SyncSummary(), budget or Budget(options.max_cost)
    link = _Link(on_event)
    with ExitStack() as reopened, suppress(SendingStoppedError):
        while True:
            job, file = SyncJob(store, options, link, stop), _identity(store.path)
            job.ledger.summary, job.ledger.budget = summary, budget
            try:
                with closing(client_for(job.endpoint, options)) as client:  # a missing key shows at once
                    _Watch(job, client, link, stop, probe).run(file)
            except Exception:
                if _identity(store.path) == file:  # SQLite refuses to write to a file that has been replaced
                    raise
            while _identity(store.path) is None and not stop.wait(POLL_S):
                pass
            if stop.is_set():
                break
            on_event(Notice(f"{store.path} was replaced; watching the new file"))
            reopened.close()
            store = reopened.enter_context(open_store(store.path))
    return summary


def _identity(path: Path) -> tuple[int, int] | None:
    try:
        found = path.stat()
    except FileNotFoundError:
        return None
    return found.st_dev, found.st_ino


class _Link:
    """Passes events on, and tells each change in whether the judge answers. A verdict shows that it does."""

    def __init__(self, on_event: Listener) -> None:
        self._on_event = on_event
        self.online: bool | None = None

    def __call__(self, event: Event) -> None:
        if isinstance(event, Judged) and event.marked:
            self(Connectivity(True))
        if isinstance(event, Connectivity):
            if event.online == self.online:
                return
            self.online = event.online
        self._on_event(event)


class _Watch:
    def __init__(self, job: SyncJob, client: Client, link: _Link, stop: threading.Event, probe: bool) -> None:
        self._job, self._client, self._stop, self._probe = job, client, stop, probe
        self._link = link
        self._offline_pause, self._outage_pause = POLL_S, OUTAGE_PAUSE_S

    def run(self, file: tuple[int, int] | None) -> None:
        """Until it is stopped, or the cache's path leads to another file."""
        store, next_pass, version = self._job.ledger.store, 0.0, None
        while not self._stop.is_set() and _identity(store.path) == file:
            if time.monotonic() >= next_pass or version not in (None, store.data_version()):
                before = store.data_version()
                pause, wakeable = self._pass()
                next_pass, version = time.monotonic() + pause, before if wakeable else None
                if self._job.obstacle:
                    self._job.ledger.say_once(Notice(f"Warning: {self._job.obstacle}"))
            self._stop.wait(POLL_S)

    def _pass(self) -> tuple[float, bool]:
        """The pause before the next pass, and whether new answers may cut it short."""
        summary = self._job.ledger.summary
        failed = summary.failed
        try:
            if (
                self._link.online is False
            ):  # a request that is lost on the way may be billed, and this one is free
                self._client.served_models()
            if self._job.run() or self._link.online is False:
                self._link(Connectivity(True))
            elif self._probe:
                self._client.served_models()
                self._link(Connectivity(True))
        except OfflineError as error:
            self._link(Connectivity(False, str(error), isinstance(error, CertificateError)))
            pause = self._offline_pause
            self._offline_pause = min(2 * pause, LONGEST_OFFLINE_PAUSE_S)
            return pause, False
        except BusyError:
            return POLL_S, False
        except OutageError as error:
            pause = max(self._longer_pause(), error.retry_after_s)
            self._job.ledger.on_event(Notice(f"{error}; trying again in {pause:.0f} s"))
            self._link(Connectivity(True))
            return pause, False
        self._offline_pause = POLL_S
        if summary.failed != failed:  # what the endpoint left unanswered is pending again
            return self._longer_pause(), True
        self._outage_pause = OUTAGE_PAUSE_S
        return BATCH_POLL_S if summary.in_batches else _PROBE_S, True

    def _longer_pause(self) -> float:
        pause, self._outage_pause = self._outage_pause, min(2 * self._outage_pause, _LONGEST_OUTAGE_PAUSE_S)
        return pause
