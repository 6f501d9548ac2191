"""What one try cost, from whatever came back."""

from dataclasses import dataclass
from typing import Any

from edge_heron.records.judges import Price
from edge_heron.remote import money
from edge_heron.remote.chat import Reply, usage_in
from edge_heron.remote.faults import RemoteError


@dataclass(frozen=True)
class Cost:
    most_usd: float = 0.0
    """What counts against the cap."""
    likely_usd: float = 0.0
    """What is recorded as paid."""
    stated: bool = False
    """The endpoint gave its usage, so both are exact."""


def cost_of(price: Price, body: dict[str, Any], result: Reply | Exception | None) -> Cost:
    """`result` is None where the request was sent and nobody waited for its reply."""
    tokens_in = tokens_out = None
    likely_out, most_out = money.likely_output_tokens(body), money.most_output_tokens(body)
    if isinstance(result, Reply):
        tokens_in, tokens_out = result.input_tokens, result.output_tokens
        likely_out = money.text_tokens((result.content or "") + (result.reasoning or "")) or likely_out
    elif isinstance(result, RemoteError):
        tokens_in, tokens_out = usage_in(result.raw)
        if tokens_in is None and tokens_out is None and result.billed != "likely":
            return Cost(money.worst_cost(price, body) if result.billed == "unlikely" else 0.0)
    return Cost(
        price.of(tokens_in or money.most_input_tokens(body), tokens_out or max(most_out, likely_out)),
        price.of(tokens_in or money.input_tokens(body), tokens_out or likely_out),
        bool(tokens_in and tokens_out),
    )
