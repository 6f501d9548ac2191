"""What is known of each hosted model: its parameters as a judge, its price and when it goes."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from edge_heron.records.judges import Price

HERON_BENCH_PARAMETERS = {"temperature": 0, "max_tokens": 1024}
# These refuse max_tokens, and accept a temperature only with reasoning off.
_NO_REASONING = {"temperature": 0, "reasoning_effort": "none", "max_completion_tokens": 1024}
# These cannot turn reasoning off, and its tokens count against the limit.
_REASONING = {"max_completion_tokens": 4096}


@dataclass(frozen=True)
class Preset:
    price: Price | None
    shutdown: str | None = None
    azure_shutdown: str | None = None
    parameters: Mapping[str, Any] = field(default_factory=lambda: HERON_BENCH_PARAMETERS)


_FAMILIES = {  # with the prices of 2026-12
    ("gpt-4-0125-preview",): Preset(Price(10, 30), "2026-03-26"),
    ("gpt-4", "gpt-4-0613"): Preset(Price(30, 60), "2026-10-23", "2025-06-06"),
    ("gpt-4-turbo", "gpt-4-turbo-2024-04-09", "gpt-4-1106-preview"): Preset(Price(10, 30), "2026-10-23"),
    ("gpt-4o-2024-05-13",): Preset(Price(5, 15), "2026-10-23", "2027-01-14"),
    ("gpt-4o", "gpt-4o-2024-08-06", "gpt-4o-2024-11-20"): Preset(Price(2.5, 10), "2027-01-14", "2027-04-14"),
    ("gpt-4.1", "gpt-4.1-2025-04-14"): Preset(Price(2, 8), "2027-01-14", "2027-04-14"),
    ("gpt-4o-mini", "gpt-4.1-mini"): Preset(None, "2027-01-14"),
    ("gpt-6-sol",): Preset(Price(2, 10), None, "2028-03-11", _NO_REASONING),
    ("gpt-6-luna",): Preset(Price(0.1, 0.5), None, "2028-03-11", _NO_REASONING),
    ("gpt-6.1-sol", "gpt-6.2-sol", "gpt-6-astra"): Preset(None, parameters=_REASONING),
}
PRESETS = {name: preset for names, preset in _FAMILIES.items() for name in names}
UNKNOWN = Preset(None)
