"""Judging through the Batch API: submit now, and collect on a later sync."""

import secrets
import time
from collections import deque

from edge_heron.events import Notice
from edge_heron.jobs.sync.direct import refused_all
from edge_heron.jobs.sync.ledger import JudgeRequest, Ledger, request_for, verdict_requests
from edge_heron.judge.batch_api import FINAL_STATES, BatchApi, RemoteBatch
from edge_heron.records.judges import Judge, Verdict
from edge_heron.remote.billing import cost_of
from edge_heron.remote.chat import Reply
from edge_heron.remote.client import Client
from edge_heron.remote.errors import QUEUE_FULL
from edge_heron.remote.faults import (
    ApiError,
    OutageError,
    QueueFullError,
    RefusedError,
    RetryableError,
    StopError,
)
from edge_heron.remote.money import input_tokens, worst_cost
from edge_heron.remote.retry import ATTEMPTS
from edge_heron.remote.sending import Outcome
from edge_heron.store import batches
from edge_heron.store.batches import OpenBatch
from edge_heron.text.quantities import counted

MAX_REQUESTS = 2000  # far below the API's 50,000 and 200 MB, which a small device could not hold at once
MAX_TOKENS = 20_000_000
SETTLE_S = 2.0
"""For a creation that was under way when its sender died to show in the list."""
VALIDATION_PAUSES_S = (0.5, 1.5, 3.0)


class Batcher:
    def __init__(self, ledger: Ledger, client: Client, held: dict[str, float]) -> None:
        """`held` is the budget that each batch of this sync or watch holds, by token."""
        self._ledger, self._store, self._api, self._held = ledger, ledger.store, BatchApi(client), held

    def collect(self) -> None:
        """Take in every batch that has ended. One that cannot be read does not hold up the others."""
        faults: list[StopError] = []
        for batch in batches.open_batches(self._store, self._ledger.endpoint.url):
            try:
                if (remote := self._look_up(batch)) and remote.status in FINAL_STATES:
                    self._take_in(batch, remote)
            except StopError as error:
                faults.append(error)
        if faults:
            raise faults[0]

    def submit(self, judge: Judge, prompts: list[str]) -> bool:
        """Returns False if the cost cap stopped it. What the queue has no room for stays pending."""
        waiting, faults = deque(prompts), 0
        while waiting:
            requests, held, capped = self._next_requests(judge, waiting)
            if not requests:
                return not capped
            size = sum(input_tokens(request.body) for request in requests)
            batch = OpenBatch(secrets.token_hex(16), judge, self._upload(requests, held), None, size)
            self._held[batch.token] = held
            batches.add_batch(self._store, batch, (request.key for request in requests))
            try:
                remote = self._create(batch)
            except QueueFullError:  # some of Azure's regions say so at once, and make no batch
                fault = self._shrink_queue(batch, len(requests))
                self._close(batch, "refused")
                if fault:
                    raise fault from None
                waiting.extendleft(request.key for request in reversed(requests))
                continue
            if remote is None:
                if (faults := faults + 1) == ATTEMPTS:
                    raise OutageError(
                        f"{self._ledger.endpoint.host} keeps failing to create a batch; try later"
                    )
            else:
                self._ledger.on_event(
                    Notice(f"Submitted {counted(len(requests), 'request')} to {judge.name} as {remote.id}")
                )
                remote = self._validated(remote)
                if remote.status in FINAL_STATES:
                    self._take_in(batch, remote)
            if remote is None or _queue_was_full(remote):
                waiting.extendleft(request.key for request in reversed(requests))
        return True

    def _next_requests(self, judge: Judge, waiting: deque[str]) -> tuple[list[JudgeRequest], float, bool]:
        """As many as fit the queue and the budget; what they hold of it; and whether it ran out."""
        queued, limit = self._queued(judge), batches.queue_limit(self._store, judge)
        room, price = min(MAX_TOKENS, (limit or 2**62) - queued), self._ledger.price(judge, batch=True)
        requests: list[JudgeRequest] = []
        held = 0.0
        while waiting and len(requests) < MAX_REQUESTS:
            for request in verdict_requests(self._store, judge, [waiting[0]]):
                room -= input_tokens(request.body)
                cost = self._ledger.budget.overrun * worst_cost(price, request.body)
                if room < 0 and (requests or queued):
                    return requests, held, False
                if not self._ledger.budget.hold(cost):
                    return requests, held, True
                requests.append(request)
                held += cost
            waiting.popleft()
        return requests, held, False

    def _queued(self, judge: Judge) -> int:
        others = batches.open_batches(self._store, judge.endpoint)
        return sum(batch.tokens for batch in others if batch.judge.name == judge.name)

    def _upload(self, requests: list[JudgeRequest], held: float) -> str:
        try:
            return self._api.upload(requests)
        except Exception:
            self._ledger.budget.settle(held, 0)
            raise

    def _create(self, batch: OpenBatch) -> RemoteBatch | None:
        """None where it is now certain that no batch was made. Going offline leaves that to the next sync."""
        try:
            remote = self._api.create(batch.file_id, batch.token)
        except RetryableError as error:
            time.sleep(min(error.retry_after_s, 60))
            return self._look_up(batch)
        except ApiError as error:
            if error.status is None:  # an odd reply is no proof of a refusal
                return self._look_up(batch)
            if not isinstance(error, QueueFullError):
                self._close(batch, "refused")
            raise
        batches.confirm_batch(self._store, batch.token, remote.id)
        return remote

    def _validated(self, remote: RemoteBatch) -> RemoteBatch:
        """A full queue shows only after creation, and the device may be about to go offline."""
        for pause in VALIDATION_PAUSES_S:
            if remote.status == "validating":
                time.sleep(pause)
                remote = self._api.retrieve(remote.id)
        return remote

    def _look_up(self, batch: OpenBatch) -> RemoteBatch | None:
        """None, with the batch closed, where the endpoint has no such batch."""
        if batch.batch_id is None:
            remote = self._api.find(batch.token, batch.file_id)
            if remote is None:
                time.sleep(SETTLE_S)
                remote = self._api.find(batch.token, batch.file_id)
            if remote is None:
                self._close(batch, "never created")
            else:
                batches.confirm_batch(self._store, batch.token, remote.id)
            return remote
        try:
            return self._api.retrieve(batch.batch_id)
        except ApiError as error:
            if error.status != 404:
                raise
        if not self._ledger.options.abandon_batches:
            raise StopError(
                f"{self._ledger.endpoint.host} does not know the batch {batch.batch_id}; use a key of the "
                "project that submitted it, or pass `abandon_batches=True` to send its requests again"
            )
        self._held.pop(batch.token, None)  # it may be billed all the same, so it keeps its share of the cap
        self._close(batch, "abandoned")
        return None

    def _take_in(self, batch: OpenBatch, remote: RemoteBatch) -> None:
        """Downloads first, then one transaction: a crash leaves the batch wholly open or wholly taken in."""
        ledger, files = self._ledger, [self._api.results(file) for file in remote.result_files]
        missing = batches.batch_prompts(self._store, batch.token)
        fault = self._api.refusal(remote) if remote.status == "failed" else None
        if _queue_was_full(remote):
            fault = self._shrink_queue(batch, len(missing))
        found = dict(self._api.outcomes([row for rows in files for row in rows or ()]))
        fault = fault or next((each for each in found.values() if isinstance(each, StopError)), None)
        outcomes = {
            key: each for key, each in found.items() if key in missing and not isinstance(each, StopError)
        }
        refused = [each for each in outcomes.values() if isinstance(each, RefusedError)]
        if refused and not any(isinstance(each, Reply) for each in outcomes.values()):
            fault = fault or refused_all(refused[0])
            outcomes = {key: each for key, each in outcomes.items() if not isinstance(each, RefusedError)}
        missing -= outcomes.keys()
        # Rows that neither file accounts for were run all the same, unless the batch ended early.
        lost = missing - found.keys() if None in files or remote.status == "completed" else set()
        with self._store.transaction():
            filed, spent = self._file(batch, {**dict.fromkeys(lost), **outcomes})
            batches.close_batch(self._store, batch.token, remote.status)
        if batch.token in self._held:
            ledger.budget.settle(self._held.pop(batch.token), spent)
        self._api.delete(batch.file_id)
        for label, verdict in filed:
            ledger.announce(batch.judge, label, verdict)
        if missing and not fault:
            state = "found the queue full" if _queue_was_full(remote) else f"is {remote.status}"
            gone = ", and its results were deleted" if None in files else ""
            ledger.on_event(
                Notice(f"The batch {remote.id} {state}{gone}; {len(missing)} requests are pending again")
            )
        if fault:
            raise fault

    def _file(
        self, batch: OpenBatch, outcomes: dict[str, Outcome | None]
    ) -> tuple[list[tuple[str, Verdict]], float]:
        """Each verdict with its label, and the most that all may have cost. None is a lost result."""
        ledger, filed, spent = self._ledger, [], 0.0
        for key, outcome in outcomes.items():
            request = request_for(self._store, batch.judge, key)
            cost = cost_of(ledger.price(batch.judge, batch=True), request.body, outcome)
            spent += cost.most_usd
            if outcome is None:
                ledger.charge(batch.judge, key, cost, batch.token)
            else:
                filed.append(
                    (request.label, ledger.file_verdict(batch.judge, request, outcome, cost, batch.token))
                )
        return filed, spent

    def _shrink_queue(self, batch: OpenBatch, requests: int) -> StopError | None:
        """The API does not say what its cap is, so halve until batches pass."""
        queued = self._queued(batch.judge)
        if requests == 1 and queued == batch.tokens:
            batches.set_queue_limit(self._store, batch.judge, None)
            return OutageError(f"other jobs fill the account's batch queue for {batch.judge.name}; try later")
        batches.set_queue_limit(self._store, batch.judge, max(queued - batch.tokens, queued // 2))
        return None

    def _close(self, batch: OpenBatch, outcome: str) -> None:
        batches.close_batch(self._store, batch.token, outcome)
        self._ledger.budget.settle(self._held.pop(batch.token, 0.0), 0)
        self._api.delete(batch.file_id)


def _queue_was_full(remote: RemoteBatch) -> bool:
    return remote.status == "failed" and any(error.get("code") == QUEUE_FULL for error in remote.errors or ())
