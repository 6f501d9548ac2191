"""What a sync would send, worked out with no network and no key."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from edge_heron.events import ignore
from edge_heron.jobs.sync import choice
from edge_heron.jobs.sync.ledger import verdict_requests
from edge_heron.jobs.sync.options import SyncOptions
from edge_heron.jobs.sync.preparing import prepare_runs
from edge_heron.jobs.sync.unclear import awaiting
from edge_heron.judge.prompt import reference_request, verdict_request
from edge_heron.records.judges import Judge
from edge_heron.remote import money
from edge_heron.store import pending
from edge_heron.store.connection import Store
from edge_heron.store.database import open_copy


@dataclass
class Preview:
    judge: Judge
    guessed: bool
    """The endpoint has not been asked which default it serves."""
    priced: bool
    requests: int = 0
    later_requests: int = 0
    """Those that quote a reference which is not written yet, and so cannot be shown."""
    input_tokens: int = 0
    likely_usd: float = 0.0
    worst_usd: float = 0.0
    obstacle: str | None = None
    """Why some runs are left out."""


def preview(store: Store, options: SyncOptions, show: Callable[[dict[str, Any]], None]) -> Preview:
    """`show` gets the body of each request."""
    options = choice.checked(store, options)
    if store.private:
        return _preview(store, options, show)
    with open_copy(store.path) as copy:  # what is only tried out must not stay
        return _preview(copy, options, show)


def _preview(store: Store, options: SyncOptions, show: Callable[[dict[str, Any]], None]) -> Preview:
    obstacle = prepare_runs(store, options, ignore)
    endpoint = choice.endpoint_of(options)
    settled = choice.settled_judge(store, endpoint, options)
    judge = settled or choice.likely_judge(endpoint, options)
    known = money.known_price(judge.price, endpoint.is_loopback)
    result = Preview(judge, settled is None, known is not None, obstacle=obstacle)

    def count(body: dict[str, Any], batch: bool) -> None:
        price = money.price_of(known, batch)
        result.input_tokens += money.input_tokens(body)
        result.likely_usd += money.likely_cost(price, body)
        result.worst_usd += money.worst_cost(price, body)

    for entry in pending.without_reference(store, options.runs):
        body = reference_request(judge, entry.question)
        show(body)
        count(body, batch=False)
        result.requests += 1
        stand_in = replace(entry.question, reference=entry.question.context)  # of about the same length
        for answer in entry.answers:
            count(verdict_request(judge, stand_in, answer), options.batch)
            result.later_requests += 1
    for task in (judge, judge.settling()):
        for request in verdict_requests(store, task, awaiting(store, task, options, options.retry_failed)):
            show(request.body)
            count(request.body, options.batch)
            result.requests += 1
    return result
