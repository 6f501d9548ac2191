"""Judging the answers that have no verdict yet."""

import shlex
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass

from filelock import FileLock, Timeout

from edge_heron.api_errors import ModelGoneError
from edge_heron.endpoint import OPENAI_URL, Endpoint, resolve_endpoint
from edge_heron.events import Listener, Notice, Progress, ignore
from edge_heron.judge.client import JudgeClient, request_body
from edge_heron.judge.direct import Request, send_all
from edge_heron.judge.judges import DEFAULT_ORDER, Judge, judge_named
from edge_heron.judge.verdict import Verdict
from edge_heron.store import runs, verdicts
from edge_heron.store.database import Store
from edge_heron_models.errors import EdgeHeronError, OfflineError


@dataclass(frozen=True)
class SyncOptions:
    judge: str | None = None
    base_url: str | None = None
    runs: tuple[str, ...] = ()
    """Judge only these runs; all, if empty."""
    concurrency: int = 4
    retry_failed: bool = False
    timeout_s: float = 120.0


@dataclass
class SyncSummary:
    judge: str | None = None
    marked: int = 0
    failed: int = 0
    failed_before: int = 0
    """Failures of earlier syncs, which only `retry_failed` sends again."""


def sync(store: Store, options: SyncOptions, on_event: Listener = ignore) -> SyncSummary:
    """Raises OfflineError if the endpoint cannot be reached; whatever has no verdict then stays pending."""
    endpoint = resolve_endpoint(options.base_url)
    for name in options.runs:
        runs.require_run(store, name)
    if not verdicts.pending_prompts(store, None, options.runs, False):
        return SyncSummary()
    with _sole_sync(store):
        judge = judge_named(options.judge, endpoint.url) if options.judge else None
        judge = judge or verdicts.default_judge(store, endpoint.url)
        job = _Job(store, endpoint, options, on_event)
        try:
            return job.judge_with(judge) if judge else job.judge_with_first_served()
        except OfflineError as error:
            pending = len(job.pending(job.judge))
            raise OfflineError(f"{error}; {pending} requests stay pending for the next sync") from None
        except ModelGoneError as error:
            assert job.judge is not None
            verdicts.mark_judge_gone(store, job.judge)
            raise EdgeHeronError(_gone_message(job.judge, error)) from None


class _Job:
    def __init__(self, store: Store, endpoint: Endpoint, options: SyncOptions, on_event: Listener) -> None:
        self._store, self._endpoint, self._options, self._on_event = store, endpoint, options, on_event
        self.judge: Judge | None = None

    def pending(self, judge: Judge | None) -> list[str]:
        return verdicts.pending_prompts(self._store, judge, self._options.runs, self._options.retry_failed)

    def judge_with_first_served(self) -> SyncSummary:
        # The list comes first because many local servers answer to any model name, GPT-4's included.
        with closing(JudgeClient(self._endpoint, self._options.timeout_s)) as client:
            served = client.served_models()
        for name in DEFAULT_ORDER:
            if served is None or name in served:
                try:
                    return self.judge_with(judge_named(name, self._endpoint.url))
                except ModelGoneError:
                    if verdicts.default_judge(self._store, self._endpoint.url):
                        raise  # it had begun to judge
        offer = f"; it lists {', '.join(served[:6])}" if served else ""
        raise EdgeHeronError(
            f"{self._endpoint.host} serves none of {', '.join(DEFAULT_ORDER)}; "
            f"choose a judge with --judge{offer}"
        )

    def judge_with(self, judge: Judge) -> SyncSummary:
        self.judge, store = judge, self._store
        prompts = self.pending(judge)
        unmarked = verdicts.pending_prompts(store, judge, self._options.runs, retry_failed=True)
        summary = SyncSummary(judge.name, failed_before=len(unmarked) - len(prompts))
        if not prompts:
            return summary

        def keep(request: Request, verdict: Verdict) -> None:
            with store.transaction():
                verdicts.add_verdict(store, judge, request.prompt, verdict)
                if verdict.status != "unanswered":
                    verdicts.offer_default_judge(store, judge)
            if not summary.marked + summary.failed:
                self._on_event(Notice(f"Judge: {judge.name} at {judge.endpoint}"))
            if verdict.marks:
                summary.marked += 1
            else:
                summary.failed += 1
                self._on_event(Notice(f"No marks for {request.label}: {verdict.error}"))
            self._on_event(Progress("Judging", summary.marked + summary.failed, len(prompts)))

        with closing(JudgeClient(self._endpoint, self._options.timeout_s)) as client:
            send_all(client, self._requests(judge, prompts), self._options.concurrency, keep)
        return summary

    def _requests(self, judge: Judge, prompts: list[str]) -> Iterator[Request]:
        for prompt in prompts:
            if subject := verdicts.prompt_subject(self._store, prompt):
                run, question, answer = subject
                yield Request(prompt, f"{run}, question {question.id}", request_body(judge, question, answer))


@contextmanager
def _sole_sync(store: Store) -> Iterator[None]:
    """Two syncs on one cache would both pay for the same verdicts."""
    try:
        held = FileLock(f"{store.path.resolve()}.sync.lock").acquire(timeout=0)
    except Timeout:
        raise EdgeHeronError(f"another sync is judging {store.path}; wait for it to finish") from None
    with held:
        yield


def _gone_message(judge: Judge, error: ModelGoneError) -> str:
    later = DEFAULT_ORDER[DEFAULT_ORDER.index(judge.name) + 1 :] if judge.name in DEFAULT_ORDER else ()
    command = f"edge-heron sync --judge {later[-1] if later else 'MODEL'}"
    if judge.endpoint != OPENAI_URL:
        command += f" --base-url {shlex.quote(judge.endpoint)}"
    return (
        f"the judge {judge.name} is not served: {error}. Judges are never mixed, so to have another judge "
        f"everything anew, run: {command}"
    )
