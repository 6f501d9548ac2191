"""What a reply, or the lack of one, amounts to."""

import re
from collections.abc import Sequence

from edge_heron.judge.marks import read_marks
from edge_heron.records.judges import Marks, Verdict
from edge_heron.remote.chat import Reply
from edge_heron.remote.faults import RequestError, RetryableError
from edge_heron.remote.sending import Outcome
from edge_heron.text.folding import plain
from edge_heron_models.errors import one_line

_RAISE_LIMIT = "raise max_tokens or max_completion_tokens with `parameters`"
_YES_OR_NO = re.compile(r"(yes|no|はい|いいえ)(?:[.,!。、\n](?!.*\b(?:yes|no|but)\b).*)?", re.S)


def verdict_of(outcome: Outcome, shown: Sequence[str], fault: str | None, settles: bool = False) -> Verdict:
    """`shown` is the texts that were judged, and `fault` what is already known to be wrong with a reply."""
    if isinstance(outcome, RequestError):
        message = str(outcome).encode(errors="replace").decode()
        return Verdict(
            "unanswered" if isinstance(outcome, RetryableError) else "failed", outcome.raw, error=message
        )
    text, marks, error = outcome.split.reply, None, fault or _fault_of(outcome)
    if error is None and settles:
        if said := _YES_OR_NO.fullmatch(plain(text).lower()):
            marks = Marks(1, int(said[1] in ("yes", "はい")))
        else:
            error = f"the reply is neither yes nor no: {one_line(text[:1000], 60)}"
    elif error is None and (marks := read_marks(outcome.content or "", shown, outcome.cut_off)) is None:
        opening = one_line(text[:1000].strip().replace("\n", " ⏎ "), 60)
        error = f"no two marks from 0 to 10 can be read in the reply: {opening}"
        error += f"; it reached the token limit, so {_RAISE_LIMIT}" if outcome.cut_off else ""
    return Verdict(
        "marked" if marks else "failed",
        outcome.raw,
        marks,
        text or None,
        error,
        outcome.model,
        outcome.input_tokens,
        outcome.output_tokens,
    )


def reference_fault(reply: Reply) -> str | None:
    """Why the text after its reasoning cannot serve as a reference."""
    return _fault_of(reply) or (
        f"the reply reached the token limit; {_RAISE_LIMIT}" if reply.cut_off else None
    )


def _fault_of(reply: Reply) -> str | None:
    """Why there is no text to use."""
    if reply.refusal or reply.finish_reason == "content_filter":
        return f"the judge refused: {one_line(reply.refusal or 'content filter', 100)}"
    if reply.failure:
        return f"the judge {reply.failure}"
    if (split := reply.split).reply.strip():
        return None
    if reply.cut_off:
        return f"the judge reached the token limit before it replied, as long reasoning can; {_RAISE_LIMIT}"
    return "the judge's reply holds only its reasoning" if split.reasoning else "the judge's reply is empty"
