"""Judging by direct requests, and telling a fault of the whole job from that of a few rows."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import partial

from edge_heron.events import Event, Notice, Progress
from edge_heron.jobs.sync.ledger import JudgeRequest, Ledger, verdict_requests
from edge_heron.judge.prompt import reference_request
from edge_heron.records.judges import Judge
from edge_heron.records.prompts import subject_key
from edge_heron.records.questions import Question
from edge_heron.remote.billing import Cost
from edge_heron.remote.chat import Reply
from edge_heron.remote.client import Client
from edge_heron.remote.faults import OutageError, RefusedError, RetryableError, StopError
from edge_heron.remote.sending import Outcome, Sender

_FAULTS_IN_A_ROW = 8
_PROBES = 3
"""Rows from elsewhere in the queue that must be refused too. Neighbours share an image, and so its faults."""


def refused_all(error: RefusedError) -> StopError:
    return StopError(
        f"requests are being refused, and stay pending: {error}; check the key, `judge` and `parameters`"
    )


class DirectRequests:
    """One for a whole sync or watch."""

    def __init__(self, ledger: Ledger, stop: threading.Event) -> None:
        self._ledger, self._stop = ledger, stop
        self._refusals: int | None = None
        """How many have come since the last reply; None before the first."""

    def write_references(self, client: Client, judge: Judge, questions: list[Question]) -> bool:
        """Returns False if the cost cap stopped it, as does `judge`."""
        by_key = {subject_key(question): question for question in questions}

        def build(keys: Iterable[str]) -> Iterator[JudgeRequest]:
            for key in keys:
                yield JudgeRequest(key, f"question {by_key[key].id}", reference_request(judge, by_key[key]))

        file = partial(self._ledger.file_reference, judge)
        return self._send(client, judge, "Writing references", list(by_key), build, file)

    def judge(self, client: Client, judge: Judge, prompts: list[str]) -> bool:
        def file(request: JudgeRequest, outcome: Outcome, cost: Cost) -> None:
            verdict = self._ledger.file_verdict(judge, request, outcome, cost)
            self._ledger.announce(judge, request.label, verdict)

        build = partial(verdict_requests, self._ledger.store, judge)
        return self._send(client, judge, "Judging", prompts, build, file)

    def _send(
        self,
        client: Client,
        judge: Judge,
        task: str,
        keys: list[str],
        build: Callable[[Iterable[str]], Iterator[JudgeRequest]],
        file: Callable[[JudgeRequest, Outcome, Cost], None],
    ) -> bool:
        """A refusal with no reason fails its row only once other rows have shown that the job is sound."""
        ledger, rows, done, faults = self._ledger, _Rows(keys), 0, 0

        def finish(request: JudgeRequest, outcome: Outcome, cost: Cost) -> None:
            nonlocal done
            file(request, outcome, cost)
            done += 1
            ledger.on_event(Progress(task, done, len(keys)))

        def keep(request: JudgeRequest, outcome: Outcome | None, cost: Cost) -> None:
            nonlocal faults
            if outcome is None or isinstance(outcome, RefusedError):
                ledger.charge(judge, request.key, cost)
            else:
                finish(request, outcome, cost)
                faults = faults + 1 if isinstance(outcome, RetryableError) else 0
            if faults == _FAULTS_IN_A_ROW:
                raise OutageError(f"{faults} requests in a row failed: {outcome}")
            if isinstance(outcome, RefusedError):
                self._refusals = None if self._refusals is None else self._refusals + 1
                rows.doubt(request, outcome)
            elif isinstance(outcome, Reply):
                self._refusals = 0
                for refused, error in rows.release():
                    finish(refused, error, Cost())

        price, concurrency = ledger.price(judge, batch=False), ledger.options.concurrency
        sender = Sender(client, price, ledger.budget, self._say, concurrency, self._stop)
        if not sender.send(build(rows), keep):
            return False
        for refused, error in rows.release():
            if self._refusals is None or self._refusals > _PROBES:
                raise refused_all(error)
            finish(refused, error, Cost())
        return True

    def _say(self, event: Event) -> None:
        if isinstance(event, Notice):
            self._ledger.say_once(event)


class _Rows:
    """The keys to send. While refusals are in doubt, the next comes from far away in the queue."""

    def __init__(self, keys: list[str]) -> None:
        self._waiting, self._probes = deque(keys), set[str]()
        self._doubted: list[tuple[JudgeRequest, RefusedError]] = []

    def __iter__(self) -> Iterator[str]:
        while self._waiting:
            place = (len(self._waiting) - 1) >> len(self._probes) if self._doubted else 0
            key = self._waiting[place]
            del self._waiting[place]
            if self._doubted:
                self._probes.add(key)
            yield key

    def doubt(self, request: JudgeRequest, error: RefusedError) -> None:
        self._doubted.append((request, error))
        if sum(each.key in self._probes for each, _ in self._doubted) >= _PROBES:
            raise refused_all(error)

    def release(self) -> list[tuple[JudgeRequest, RefusedError]]:
        doubted, self._doubted, self._probes = self._doubted, [], set()
        return doubted
