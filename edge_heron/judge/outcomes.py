"""What a reply, or the lack of one, amounts to."""

from edge_heron.judge.client import Outcome
from edge_heron.judge.marks import read_marks
from edge_heron.records.verdicts import Verdict
from edge_heron.remote.chat import Reply
from edge_heron.remote.errors import RequestError, RetryableError
from edge_heron_models.errors import one_line


def fault_of(reply: Reply) -> str | None:
    """Why there is no text to use."""
    if reply.refusal or reply.finish_reason == "content_filter":
        return f"the judge refused: {one_line(reply.refusal or 'content filter', 100)}"
    return None if (reply.content or "").strip() else "the judge's reply is empty"


def verdict_of(outcome: Outcome, cost_usd: float | None) -> Verdict:
    if isinstance(outcome, RequestError):
        message = str(outcome).encode(errors="replace").decode()
        return Verdict(
            "unanswered" if isinstance(outcome, RetryableError) else "failed", outcome.raw, error=message
        )
    content, marks, error = outcome.content or "", None, fault_of(outcome)
    if error is None:
        # Where the reply was cut off, its last line may be: "8 1" could have been "8 10".
        marks = read_marks(content.rpartition("\n")[0] if outcome.finish_reason == "length" else content)
        if marks is None:
            opening = one_line(content.strip().replace("\n", " ⏎ "), 60)
            error = f"no two marks from 0 to 10 can be read in the reply: {opening}"
    return Verdict(
        "marked" if marks else "failed",
        outcome.raw,
        marks,
        outcome.content,
        error,
        outcome.model,
        outcome.input_tokens,
        outcome.output_tokens,
        cost_usd,
    )
