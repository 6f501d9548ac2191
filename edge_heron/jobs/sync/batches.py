"""Judging through the Batch API: submit now, and collect on a later sync."""

import secrets
import time
from collections import deque

from edge_heron.events import Notice
from edge_heron.jobs.sync.ledger import Ledger, verdict_requests
from edge_heron.judge.batch_api import FINAL_STATES, BatchApi
from edge_heron.judge.batch_replies import RemoteBatch
from edge_heron.judge.client import JudgeClient
from edge_heron.judge.direct import JudgeRequest
from edge_heron.judge.money import input_tokens, price_of, worst_cost
from edge_heron.records.judges import Judge
from edge_heron.remote.errors import ApiError, OutageError, RetryableError, StopError
from edge_heron.remote.retry import ATTEMPTS
from edge_heron.store import batches
from edge_heron.store.batches import OpenBatch
from edge_heron.store.pending import prompt_subject

MAX_REQUESTS = 2000  # far below the API's 50,000 and 200 MB, which a small device could not hold at once
MAX_TOKENS = 20_000_000
SETTLE_S = 2.0
"""For a creation that was under way when its sender died to show in the list."""
VALIDATION_PAUSES_S = (0.5, 1.5, 3.0)
_QUEUE_FULL = "token_limit_exceeded"


class Batcher:
    def __init__(self, ledger: Ledger, client: JudgeClient, held: dict[str, float]) -> None:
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
            remote = self._create(batch)
            if remote is None:
                if (faults := faults + 1) == ATTEMPTS:
                    raise OutageError(
                        f"{self._ledger.endpoint.host} keeps failing to create a batch; try later"
                    )
            else:
                self._ledger.on_event(
                    Notice(f"Submitted {len(requests)} requests to {judge.name} as {remote.id}")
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
        room, price = min(MAX_TOKENS, (limit or 2**62) - queued), price_of(judge, self._ledger.endpoint, True)
        requests: list[JudgeRequest] = []
        held = 0.0
        while waiting and len(requests) < MAX_REQUESTS:
            for request in verdict_requests(self._store, judge, [waiting[0]]):
                room, cost = room - input_tokens(request.body), worst_cost(price, request.body)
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
        except ApiError:  # refused outright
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
        self._close(batch, "abandoned")
        return None

    def _take_in(self, batch: OpenBatch, remote: RemoteBatch) -> None:
        """Downloads first, then one transaction: a crash leaves the batch wholly open or wholly taken in."""
        ledger, files = self._ledger, [self._api.results(file) for file in remote.result_files]
        missing, filed, spent = batches.batch_prompts(self._store, batch.token), [], 0.0
        size, fault = len(missing), self._api.refusal(remote) if remote.status == "failed" else None
        if _queue_was_full(remote):
            fault = self._shrink_queue(batch, size)
        with self._store.transaction():
            for key, outcome in self._api.outcomes([row for rows in files for row in rows or ()]):
                if isinstance(outcome, StopError):
                    fault = fault or outcome
                elif key in missing:
                    missing.remove(key)
                    filed.append((key, ledger.file_verdict(batch.judge, key, outcome, batch=True)))
                    spent += ledger.cost_of(batch.judge, outcome, batch=True) or 0
            batches.close_batch(self._store, batch.token, remote.status)
        if batch.token in self._held:
            held = self._held.pop(batch.token)
            known = None not in files and (spent or not filed)
            ledger.budget.settle(held, spent if known else held)
        self._api.delete(batch.file_id)
        for key, verdict in filed:
            subject = prompt_subject(self._store, key)
            ledger.announce(
                batch.judge, f"{subject[0]}, question {subject[1].id}" if subject else key, verdict
            )
        if missing and not fault:
            state = "found the queue full" if _queue_was_full(remote) else f"is {remote.status}"
            gone = ", and its results were deleted" if None in files else ""
            ledger.on_event(
                Notice(f"The batch {remote.id} {state}{gone}; {len(missing)} requests are pending again")
            )
        if fault:
            raise fault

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
    return remote.status == "failed" and any(
        error.get("code") == _QUEUE_FULL for error in remote.errors or ()
    )
