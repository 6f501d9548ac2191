"""What requests will cost, and keeping a sync under its cap."""

from dataclasses import dataclass
from typing import Any

from edge_heron.records.judges import Judge, Price
from edge_heron.remote.endpoint import Endpoint
from edge_heron_models.errors import EdgeHeronError

ASSUMED_PRICE = Price(10, 30)  # for a hosted model that has no preset: GPT-4 Turbo's
_USUAL_REPLY_TOKENS = 300
_UNLIMITED_REPLY_TOKENS = 4096
_FRAMING_TOKENS = 8  # around each message


class CostCapError(EdgeHeronError):
    """The next request could take a sync past its cap."""


def dollars(amount: float) -> str:
    return f"${amount:,.2f}" if amount >= 0.1 or not amount else f"${amount:.4f}"


def price_of(judge: Judge, endpoint: Endpoint, batch: bool) -> Price:
    price = judge.price or (Price(0, 0) if endpoint.is_private else ASSUMED_PRICE)
    return Price(price.input / 2, price.output / 2) if batch else price


def input_tokens(body: dict[str, Any]) -> int:
    """An estimate that needs no tokenizer: four ASCII characters to a token, and one of any other."""
    total = 0.0
    for message in body["messages"]:
        text = message["content"]
        plain = len(text.encode("ascii", "ignore"))
        total += _FRAMING_TOKENS + plain / 4 + len(text) - plain
    return round(total)


def likely_cost(price: Price, body: dict[str, Any]) -> float:
    return price.of(input_tokens(body), min(_USUAL_REPLY_TOKENS, _reply_limit(body)))


def worst_cost(price: Price, body: dict[str, Any]) -> float:
    """No tokenizer makes more tokens than there are bytes."""
    size = sum(_FRAMING_TOKENS + len(message["content"].encode()) for message in body["messages"])
    return price.of(size, _reply_limit(body))


def _reply_limit(body: dict[str, Any]) -> int:
    limit = body.get("max_completion_tokens", body.get("max_tokens"))
    return limit if isinstance(limit, int) and limit > 0 else _UNLIMITED_REPLY_TOKENS


@dataclass
class Budget:
    """A request holds the most that it could cost until its usage is known, so the cap is never passed."""

    cap_usd: float
    used_usd: float = 0.0

    def hold(self, amount: float) -> bool:
        fits = not amount or self.used_usd + amount <= self.cap_usd
        self.used_usd += amount if fits else 0
        return fits

    def settle(self, held: float, cost: float) -> None:
        self.used_usd += cost - held
