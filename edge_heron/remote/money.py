"""What requests may cost, and keeping a command under its cap."""

import json
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from edge_heron.records.judges import Price
from edge_heron_models.errors import EdgeHeronError

DEFAULT_MAX_COST = 5.0
ASSUMED_PRICE = Price(10, 30)  # for a hosted model that has no preset: GPT-4 Turbo's
_USUAL_REPLY_TOKENS = 300
_UNLIMITED_REPLY_TOKENS = 32_768
_FRAMING_TOKENS = 8  # around each message
_IMAGE_TOKENS = 6000  # 2,048 pixels square at one token for 28 × 28, with room to spare


class CostCapError(EdgeHeronError):
    """The next request could take a command past its cap."""


def check_money(max_cost: float, price: tuple[float, float] | None) -> None:
    if not max_cost >= 0:
        raise EdgeHeronError("`max_cost` must be a number of dollars, 0 or more")
    if price and not all(math.isfinite(part) and part >= 0 for part in price):
        raise EdgeHeronError("`price` must be two numbers of dollars, 0 or more")


def dollars(amount: float) -> str:
    return f"${amount:,.2f}" if amount >= 0.1 or not amount else f"${amount:.4f}"


def known_price(stated: Price | None, on_loopback: bool) -> Price | None:
    """Any other address, a private one too, may be a gateway to a model that is paid for."""
    return stated or (Price(0, 0) if on_loopback else None)


def price_of(known: Price | None, batch: bool = False) -> Price:
    price = known or ASSUMED_PRICE
    return Price(price.input / 2, price.output / 2) if batch else price


def assumed_price_warning(name: str) -> str:
    return (
        f"The price of {name} is not known, so the cost cap reckons with "
        f"{ASSUMED_PRICE.input:g}/{ASSUMED_PRICE.output:g} dollars a million tokens; "
        "`price` sets it, and 0/0 says that the server is free"
    )


def text_tokens(text: str) -> float:
    """An estimate that needs no tokenizer: four ASCII characters to a token, and one of any other."""
    plain = len(text.encode("ascii", "ignore"))
    return plain / 4 + len(text) - plain


def input_tokens(body: dict[str, Any]) -> int:
    """An estimate, of the text alone."""
    return round(sum(_FRAMING_TOKENS + text_tokens(text) for text in _parts(body) if text is not None))


def most_input_tokens(body: dict[str, Any]) -> int:
    """No tokenizer makes more tokens than there are bytes. Tools and schemas are part of the prompt."""
    nested = [value for name, value in body.items() if name != "messages" and isinstance(value, dict | list)]
    return sum(
        _IMAGE_TOKENS if text is None else _FRAMING_TOKENS + len(text.encode(errors="replace"))
        for text in (*_parts(body), *map(json.dumps, nested))
    )


def likely_output_tokens(body: dict[str, Any]) -> float:
    return _choices(body) * min(_USUAL_REPLY_TOKENS, _reply_limit(body))


def most_output_tokens(body: dict[str, Any]) -> float:
    return _choices(body) * _reply_limit(body)


def likely_cost(price: Price, body: dict[str, Any]) -> float:
    return price.of(input_tokens(body), likely_output_tokens(body))


def worst_cost(price: Price, body: dict[str, Any]) -> float:
    return price.of(most_input_tokens(body), most_output_tokens(body))


def _parts(body: dict[str, Any]) -> Iterator[str | None]:
    """None stands for an image."""
    for content in (message["content"] for message in body["messages"]):
        yield from [content] if isinstance(content, str) else (part.get("text") for part in content)


def _reply_limit(body: dict[str, Any]) -> float:
    return _largest(body, "max_completion_tokens", "max_tokens") or _UNLIMITED_REPLY_TOKENS


def _choices(body: dict[str, Any]) -> float:
    return _largest(body, "n", "best_of") or 1


def _largest(body: dict[str, Any], *names: str) -> float:
    """Servers take 8, 8.0 and "8" alike."""
    given = (str(body.get(name)).partition(".")[0] for name in names)
    return max((float(text[:15]) for text in given if text.isdecimal()), default=0)


@dataclass
class Budget:
    """A request holds the most that it could cost until its usage is known, so the cap is never passed."""

    cap_usd: float
    used_usd: float = 0.0
    overrun: float = 1.0
    """How many times their supposed most this endpoint's requests have cost, as where it ignores a limit."""

    def hold(self, amount: float) -> bool:
        fits = not amount or self.used_usd + amount <= self.cap_usd
        self.used_usd += amount if fits else 0
        return fits

    def settle(self, held: float, cost: float) -> None:
        self.used_usd += cost - held
