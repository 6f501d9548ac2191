"""Judging the answers that have no verdict yet."""

import threading
from contextlib import AbstractContextManager, closing

from edge_heron.events import Confirm, Listener, Notice, ignore
from edge_heron.jobs.sync import choice
from edge_heron.jobs.sync.batches import Batcher
from edge_heron.jobs.sync.direct import DirectRequests
from edge_heron.jobs.sync.ledger import Ledger
from edge_heron.jobs.sync.options import SyncOptions, SyncSummary
from edge_heron.jobs.sync.preparing import prepare_runs, unused_rules_warning
from edge_heron.jobs.sync.unclear import adopt, awaiting
from edge_heron.records.judges import Judge
from edge_heron.records.prompts import subject_key
from edge_heron.remote import money
from edge_heron.remote.client import Client
from edge_heron.remote.faults import ModelGoneError, OutageError
from edge_heron.store import batches, judges, pending
from edge_heron.store.connection import Store
from edge_heron.store.locks import hold
from edge_heron_models.errors import EdgeHeronError, OfflineError


class BusyError(OutageError):
    """Another sync holds the cache."""


def sync(
    store: Store, options: SyncOptions, on_event: Listener = ignore, confirm: Confirm | None = None
) -> SyncSummary:
    """Raises OfflineError if the endpoint cannot be reached; whatever has no verdict then stays pending."""
    if choice.is_local(options):
        from edge_heron.jobs.sync.local import sync_locally  # loads the runtime

        with _sole_sync(store):
            return sync_locally(store, choice.checked(store, options), on_event, confirm)
    job = SyncJob(store, options, on_event)
    job.run()
    if job.obstacle:
        raise EdgeHeronError(job.obstacle)
    return job.ledger.summary


class SyncJob:
    """`run` may be called again and again, under one cost cap."""

    def __init__(
        self, store: Store, options: SyncOptions, on_event: Listener, stop: threading.Event | None = None
    ) -> None:
        """Setting `stop` ends a pass with SendingStoppedError."""
        if choice.is_local(options):
            raise EdgeHeronError("a local judge waits for no network; give it to a plain edge-heron sync")
        options = choice.checked(store, options)
        self._store, self._options, self._on_event = store, options, on_event
        self.endpoint = choice.endpoint_of(options)
        self.ledger = Ledger(store, self.endpoint, options, on_event)
        self._direct = DirectRequests(self.ledger, stop or threading.Event())
        self._judge: Judge | None = None
        self._held_by_batches: dict[str, float] = {}
        self._introduced: set[Judge] = set()
        self.obstacle: str | None = None
        """What to tell the user where the last pass left runs out."""
        if warning := unused_rules_warning(store, options):
            on_event(Notice(warning))

    def run(self) -> bool:
        """One pass over what is pending. Returns whether there was any reason to call the endpoint."""
        store, summary = self._store, self.ledger.summary
        self.obstacle = prepare_runs(store, self._options, self._on_event)
        self._judge = choice.settled_judge(store, self.endpoint, self._options)
        busy = self._has_work()
        if busy:
            with _sole_sync(store), closing(choice.client_for(self.endpoint, self._options)) as client:
                self._explaining_faults(client)
        if self._judge:
            open_here = batches.open_batches(store, self.endpoint.url)
            unsettled = self._pending(self._judge, retry_failed=False)
            unmarked = self._pending(self._judge, retry_failed=True)
            summary.judge = self._judge.name
            if self._options.unclear:  # it may have settled them all before
                adopt(store, self._judge.settling(), self._on_event)
            summary.in_batches = sum(len(batches.batch_prompts(store, batch.token)) for batch in open_here)
            summary.waiting = len(unsettled) if self._options.batch else 0
            summary.failed_before = len(set(unmarked) - set(unsettled) - self.ledger.refused)
            if busy and not open_here and not unsettled:  # the account's cap may be higher next time
                batches.set_queue_limit(store, self._judge, None)
        return busy

    def _has_work(self) -> bool:
        return bool(
            self._prompts() or self._subjects() or batches.open_batches(self._store, self.endpoint.url)
        )

    def _pending(self, judge: Judge | None, retry_failed: bool) -> list[str]:
        likely = judge or choice.likely_judge(self.endpoint, self._options)
        found = pending.pending_prompts(self._store, judge, self._options.runs, retry_failed)
        return found + awaiting(self._store, likely.settling(), self._options, retry_failed)

    def _prompts(self) -> list[str]:
        found = self._pending(self._judge, self._options.retry_failed)
        return [prompt for prompt in found if prompt not in self.ledger.refused]

    def _subjects(self) -> list[pending.Unreferenced]:
        found = pending.without_reference(self._store, self._options.runs)
        return [entry for entry in found if subject_key(entry.question) not in self.ledger.refused]

    def _explaining_faults(self, client: Client) -> None:
        try:
            # Again, with the lock held: another sync may have chosen one meanwhile.
            self._judge = choice.settled_judge(self._store, self.endpoint, self._options)
            Batcher(self.ledger, client, self._held_by_batches).collect()
            if self._judge:
                self._judge_with(client, self._judge)
            else:
                self._judge_with_first_served(client)
        except OfflineError as error:
            left = len(self._prompts()) + sum(len(entry.answers) for entry in self._subjects())
            opened = len(batches.open_batches(self._store, self.endpoint.url))
            also = f", and {opened} batches to collect," if opened else ""
            raise type(error)(f"{error}; {left} requests{also} stay pending for the next sync") from None
        except ModelGoneError as error:
            assert self._judge is not None
            judges.mark_judge_gone(self._store, self._judge)
            raise EdgeHeronError(choice.gone_message(self._judge, error, self._options)) from None

    def _judge_with_first_served(self, client: Client) -> None:
        candidates, none_served = choice.candidates(client, self._options)
        for self._judge in candidates:
            try:
                return self._judge_with(client, self._judge)
            except ModelGoneError:
                if judges.default_judge(self._store, self.endpoint.url):
                    raise  # it had begun to judge
        raise none_served

    def _judge_with(self, client: Client, judge: Judge) -> None:
        subjects = self._subjects()
        if not subjects and not self._prompts():
            return
        self._introduce(client, judge)
        whole = self._direct.write_references(client, judge, [entry.question for entry in subjects])
        options = self._options
        for task in (judge, judge.settling()):
            found = awaiting(self._store, task, options, options.retry_failed)
            prompts = [prompt for prompt in found if prompt not in self.ledger.refused]
            if whole and prompts and options.batch:
                whole = Batcher(self.ledger, client, self._held_by_batches).submit(task, prompts)
            elif whole and prompts:
                whole = self._direct.judge(client, task, prompts)
        if not whole:
            left = len(self._prompts()) + len(self._subjects())
            unstated = self.ledger.summary.unstated
            why = f"; {unstated} tries stated no usage, and count at their most" if unstated else ""
            raise money.CostCapError(
                f"stopped at the cost cap of {money.dollars(self._options.max_cost)}, with {left} requests "
                f"pending{why}; sync again or raise `max_cost` (edge-heron sync --dry-run gives an estimate)"
            )

    def _introduce(self, client: Client, judge: Judge) -> None:
        if judge in self._introduced:
            return
        if warning := choice.shutdown_warning(client, judge, self._options):
            self.ledger.say_once(Notice(warning))
        if warning := client.unlisted_warning(judge.name):
            self.ledger.say_once(Notice(warning))
        if self.ledger.known_price(judge) is None:
            self.ledger.say_once(Notice(money.assumed_price_warning(judge.name)))
        self._introduced.add(judge)


def _sole_sync(store: Store) -> AbstractContextManager[None]:
    """Two syncs on one cache would both pay for the same verdicts."""
    return hold(store, "sync", BusyError(f"another sync is judging {store.path}; wait for it to finish"))
