"""Filing what a judge returns, and keeping the account of one sync."""

from collections.abc import Iterable, Iterator

from edge_heron.events import Judged, Listener, Notice
from edge_heron.jobs.sync.options import SyncOptions, SyncSummary
from edge_heron.judge.client import Outcome
from edge_heron.judge.direct import JudgeRequest
from edge_heron.judge.money import Budget, price_of
from edge_heron.judge.outcomes import fault_of, verdict_of
from edge_heron.judge.prompt import verdict_request
from edge_heron.records.judges import Judge
from edge_heron.records.verdicts import Verdict
from edge_heron.remote.chat import Reply
from edge_heron.remote.endpoint import Endpoint
from edge_heron.remote.errors import RequestError
from edge_heron.store import verdicts
from edge_heron.store.database import Store
from edge_heron.store.judges import offer_default_judge
from edge_heron.store.pending import prompt_subject
from edge_heron.store.references import WrittenReference, add_reference


def verdict_requests(store: Store, judge: Judge, prompts: Iterable[str]) -> Iterator[JudgeRequest]:
    """Built one at a time, so that memory does not grow with what is pending."""
    for prompt in prompts:
        if subject := prompt_subject(store, prompt):
            run, question, answer = subject
            yield JudgeRequest(
                prompt, f"{run}, question {question.id}", verdict_request(judge, question, answer)
            )


class Ledger:
    """One for a whole sync or watch, so that the cap holds over all its passes."""

    def __init__(self, store: Store, endpoint: Endpoint, options: SyncOptions, on_event: Listener) -> None:
        self.store, self.endpoint, self.options, self.on_event = store, endpoint, options, on_event
        self.summary, self.budget = SyncSummary(), Budget(options.max_cost)
        self.refused: set[str] = set()
        """Requests that failed for good in this sync, and which a watch must not pay for again."""
        self._said: set[Notice] = set()
        self._models: dict[Judge, set[str]] = {}

    def say_once(self, notice: Notice) -> None:
        if notice not in self._said:
            self._said.add(notice)
            self.on_event(notice)

    def cost_of(self, judge: Judge, outcome: Outcome | None, batch: bool) -> float | None:
        """None where the reply does not state its usage."""
        if not isinstance(outcome, Reply) or outcome.input_tokens is None or outcome.output_tokens is None:
            return None
        return price_of(judge, self.endpoint, batch).of(outcome.input_tokens, outcome.output_tokens)

    def file_verdict(self, judge: Judge, prompt: str, outcome: Outcome, batch: bool) -> Verdict:
        """Silent, so that it can run inside a transaction; `announce` follows the commit."""
        if judge not in self._models:
            self._models[judge] = verdicts.reply_models(self.store, judge)
        verdict = verdict_of(outcome, self._billed(judge, outcome, batch))
        with self.store.transaction():
            verdicts.add_verdict(self.store, judge, prompt, verdict)
            if verdict.status != "unanswered":
                offer_default_judge(self.store, judge)
        self.summary.marked += verdict.marks is not None
        self.summary.failed += verdict.marks is None
        if verdict.status == "failed":
            self.refused.add(prompt)
        return verdict

    def announce(self, judge: Judge, label: str, verdict: Verdict) -> None:
        self.say_once(Notice(f"Judge: {judge.name} at {judge.endpoint}", "judge"))
        models = self._models[judge]
        if verdict.model and verdict.model not in models:
            if models:  # Azure upgrades a deployment, and an alias moves, under the same name
                self.say_once(
                    Notice(
                        f"Warning: {judge.name} now answers as {verdict.model}, and earlier verdicts came "
                        f"from {', '.join(sorted(models))}; their marks may not be comparable"
                    )
                )
            models.add(verdict.model)
        if verdict.marks is None:
            self.on_event(Notice(f"No marks for {label}: {verdict.error}", "unmarked"))
        self.on_event(Judged(label, verdict.marks is not None))

    def file_reference(self, judge: Judge, request: JudgeRequest, outcome: Outcome) -> None:
        cost = self._billed(judge, outcome, batch=False)
        fault = str(outcome) if isinstance(outcome, RequestError) else fault_of(outcome)
        if isinstance(outcome, Reply) and outcome.finish_reason == "length":
            fault = fault or "the reply was cut off; raise its limit with `parameters`"
        if fault or not isinstance(outcome, Reply):
            self.summary.failed += 1
            self.refused.add(request.key)
            self.on_event(Notice(f"No reference for {request.label}: {fault}"))
            return
        text, usage = (outcome.content or "").strip(), (outcome.input_tokens, outcome.output_tokens, cost)
        with self.store.transaction():
            add_reference(
                self.store, judge, WrittenReference(request.key, text, judge.name, outcome.raw, *usage)
            )
            offer_default_judge(self.store, judge)
        self.summary.references += 1

    def _billed(self, judge: Judge, outcome: Outcome, batch: bool) -> float | None:
        """What to record. An assumed price serves the cap, but is no record of what was paid."""
        if isinstance(outcome, Reply):
            self.summary.input_tokens += outcome.input_tokens or 0
            self.summary.output_tokens += outcome.output_tokens or 0
        cost = self.cost_of(judge, outcome, batch) if judge.price or self.endpoint.is_private else None
        self.summary.cost_usd += cost or 0
        return cost
