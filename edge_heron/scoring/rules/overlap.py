"""F1 over two multisets."""

from collections import Counter
from collections.abc import Hashable, Sequence

from edge_heron.records.scores import Score
from edge_heron.scoring.rules.outcomes import part


def f1(wanted: Sequence[Hashable], given: Sequence[Hashable], things: str, extracted: str) -> Score:
    shared = (Counter(wanted) & Counter(given)).total()
    extra = len(given) - shared
    why = f"The answer has {shared} of the reference's {len(wanted)} {things}, and {extra} besides."
    return part(2 * shared / (len(wanted) + len(given)) if shared else 0, why, extracted)
