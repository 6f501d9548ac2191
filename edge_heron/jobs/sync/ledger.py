"""Filing what a judge returns, and keeping the account of one sync."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from edge_heron.events import Judged, Listener, Notice
from edge_heron.jobs.sync.options import SyncOptions, SyncSummary
from edge_heron.jobs.sync.unclear import adopt
from edge_heron.judge.outcomes import reference_fault, verdict_of
from edge_heron.judge.prompt import verdict_request
from edge_heron.records.judges import Judge, Price, Verdict
from edge_heron.remote.billing import Cost
from edge_heron.remote.chat import Reply, cut_prompt
from edge_heron.remote.endpoint import Endpoint
from edge_heron.remote.faults import RetryableError
from edge_heron.remote.money import Budget, known_price, price_of
from edge_heron.remote.sending import ChatRequest, Outcome
from edge_heron.store import verdicts
from edge_heron.store.connection import Store
from edge_heron.store.judges import Charge, add_charge, offer_default_judge
from edge_heron.store.pending import prompt_subject
from edge_heron.store.verdicts import WrittenReference, add_reference
from edge_heron.text.reasoning import split_reasoning
from edge_heron_models.hashing import content_key


@dataclass(frozen=True)
class JudgeRequest(ChatRequest):
    shown: tuple[str, ...] = ()
    """The reference and the answer, which the judge may quote."""


def verdict_requests(store: Store, judge: Judge, prompts: Iterable[str]) -> Iterator[JudgeRequest]:
    """Built one at a time, so that memory does not grow with what is pending."""
    for prompt in prompts:
        if subject := prompt_subject(store, prompt):
            run, question, answer = subject
            yield JudgeRequest(
                prompt,
                f"{run}, question {question.id}",
                verdict_request(judge, question, answer),
                (question.reference, split_reasoning(answer).reply),
            )


def request_for(store: Store, judge: Judge, prompt: str) -> JudgeRequest:
    """The request that a reply answers. It is blank where no run holds that answer any more."""
    return next(verdict_requests(store, judge, [prompt]), JudgeRequest(prompt, prompt, {"messages": []}))


def read_verdict(endpoint: Endpoint, judge: Judge, request: JudgeRequest, outcome: Outcome) -> Verdict:
    fault = cut_prompt(endpoint, request.body, outcome) if isinstance(outcome, Reply) else None
    return verdict_of(outcome, request.shown, fault, judge.settles)


class Ledger:
    """One for a whole sync or watch, so that the cap holds over all its passes."""

    def __init__(self, store: Store, endpoint: Endpoint, options: SyncOptions, on_event: Listener) -> None:
        self.store, self.endpoint, self.options, self.on_event = store, endpoint, options, on_event
        self.summary, self.budget = SyncSummary(), Budget(options.max_cost)
        self.refused: set[str] = set()
        """Requests that failed for good in this sync, and which a watch must not pay for again."""
        self._said: set[Notice] = set()
        self._models: dict[Judge, str | None] = {}
        """The one that last gave marks under each judge's name."""

    def say_once(self, notice: Notice) -> None:
        if notice not in self._said:
            self._said.add(notice)
            self.on_event(notice)

    def known_price(self, judge: Judge) -> Price | None:
        return known_price(judge.price, self.endpoint.is_loopback)

    def price(self, judge: Judge, batch: bool) -> Price:
        return price_of(self.known_price(judge), batch)

    def charge(self, judge: Judge, subject: str, cost: Cost, batch: str | None = None) -> None:
        """For a try whose cost no verdict or reference holds. `batch` is the token of the one it was in."""
        self.summary.unstated += bool(cost.most_usd) and not cost.stated
        if usd := self._paid(judge, cost):
            charge = Charge(subject, usd, not cost.stated)
            add_charge(
                self.store, judge, replace(charge, id=content_key(batch, subject)) if batch else charge
            )

    def file_verdict(
        self, judge: Judge, request: JudgeRequest, outcome: Outcome, cost: Cost, batch: str | None = None
    ) -> Verdict:
        """Silent, so that it can run inside a transaction; `announce` follows the commit."""
        if judge not in self._models:
            self._models[judge] = verdicts.latest_model(self.store, judge)
        verdict = read_verdict(self.endpoint, judge, request, outcome)
        self._count_tokens(outcome)
        with self.store.transaction():
            if isinstance(outcome, Reply) and cost.stated:
                verdict = replace(verdict, cost_usd=self._paid(judge, cost))
            else:
                self.charge(judge, request.key, cost, batch)
            if verdicts.has_marks_from(self.store, judge, request.key, verdict.model or ""):
                self.refused.add(request.key)  # two models take turns, and asking again would never end
            verdicts.add_verdict(self.store, judge, request.key, verdict)
            if verdict.status != "unanswered":
                offer_default_judge(self.store, judge.marking())
        self.summary.marked += verdict.marks is not None
        self.summary.failed += verdict.marks is None
        if verdict.status == "failed":
            self.refused.add(request.key)
        return verdict

    def announce(self, judge: Judge, label: str, verdict: Verdict) -> None:
        self.say_once(Notice(f"Judge: {judge.name} at {judge.endpoint}", "judge"))
        if verdict.marks:
            earlier, model = self._models[judge], verdict.model or ""
            if earlier not in (None, model):  # Azure upgrades a deployment, and an alias moves
                self.say_once(
                    Notice(
                        f"{judge.name} now replies as {model or 'an unnamed model'}, which is another judge "
                        f"than {earlier or 'before'}. Their marks are kept apart, and the next sync has the "
                        "new one judge the rest"
                    )
                )
            self._models[judge] = model
            if judge.settles:
                adopt(self.store, judge, self.on_event)
        if verdict.marks is None:
            self.on_event(Notice(f"No marks for {label}: {verdict.error}", "unmarked"))
        self.on_event(Judged(label, verdict.marks is not None))

    def file_reference(self, judge: Judge, request: JudgeRequest, outcome: Outcome, cost: Cost) -> None:
        self._count_tokens(outcome)
        fault = (
            str(outcome)
            if not isinstance(outcome, Reply)
            else (cut_prompt(self.endpoint, request.body, outcome) or reference_fault(outcome))
        )
        if fault or not isinstance(outcome, Reply):
            self.charge(judge, request.key, cost)
            self.summary.failed += 1
            if not isinstance(outcome, RetryableError):
                self.refused.add(request.key)
            self.on_event(Notice(f"No reference for {request.label}: {fault}"))
            return
        with self.store.transaction():
            if not cost.stated:
                self.charge(judge, request.key, cost)
            paid = self._paid(judge, cost) if cost.stated else None
            usage = (outcome.input_tokens, outcome.output_tokens, paid)
            text = outcome.split.reply.strip()
            add_reference(
                self.store, judge, WrittenReference(request.key, text, judge.name, outcome.raw, *usage)
            )
            offer_default_judge(self.store, judge)
        self.summary.references += 1

    def _count_tokens(self, outcome: Outcome) -> None:
        if isinstance(outcome, Reply):
            self.summary.input_tokens += outcome.input_tokens or 0
            self.summary.output_tokens += outcome.output_tokens or 0

    def _paid(self, judge: Judge, cost: Cost) -> float | None:
        """Adds it to the summary. An assumed price serves the cap, but is no record of what was paid."""
        if self.known_price(judge) is None:
            return None
        self.summary.cost_usd += cost.likely_usd
        return cost.likely_usd
