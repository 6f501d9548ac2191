"""A package's recorded questions: recording them, and asking them again on a device."""

from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from edge_heron.engines.engine import Engine
from edge_heron.engines.packages import REMEDY, RecordedAnswer
from edge_heron.events import Confirm, Event, Listener, Progress, Token
from edge_heron.files.image_decoding import open_images
from edge_heron.files.images import ImageError
from edge_heron.jobs.ask import CutOffError, ask_one
from edge_heron.jobs.prepare import ModelSetup
from edge_heron.records.decoding import Decoding
from edge_heron.records.model import Model
from edge_heron_models.errors import EdgeHeronError

_NEAR_TIE_NATS = 0.7
"""Another processor's rounding can turn a choice between two tokens when neither is twice as likely."""
_RIVALS = 20


@dataclass(frozen=True)
class Replay:
    """The keys of `replay` in `doctor --json`."""

    images: list[str]
    passed: bool
    recorded: str
    answer: str

    def __str__(self) -> str:
        name = ", ".join(self.images)
        if self.answer == self.recorded:
            return f"{name}: the same answer"
        if self.passed:
            return f"{name}: the same answer up to a near tie, which rounding can turn"
        return f"{name}: FAILED: it answered {self.answer!r}, and the package recorded {self.recorded!r}"


def record(
    engine: Engine, folder: Path, images: Sequence[str], question: str, decoding: Decoding
) -> RecordedAnswer:
    tokens: list[Token] = []

    def listen(event: Event) -> None:
        if isinstance(event, Token):
            tokens.append(event)

    text = ""
    greedy = replace(decoding, temperature=0, top_logprobs=_RIVALS)
    with suppress(CutOffError):  # its tokens are a record all the same
        text = ask_one(engine, open_images([folder / name for name in images]), question, greedy, listen).text
    ties = [
        [
            data.hex()
            for data, logprob in each.likeliest
            if data != each.data and logprob > each.logprob - _NEAR_TIE_NATS
        ]
        for each in tokens
    ]
    spelled = [each.data.hex() for each in tokens]
    return RecordedAnswer(images=list(images), question=question, text=text, tokens=spelled, near_ties=ties)


def agrees(then: RecordedAnswer, now: RecordedAnswer) -> bool:
    """Where they first part, each answer's token must have been a near tie in the other."""
    for step, (old, new) in enumerate(zip([*then.tokens, ""], [*now.tokens, ""], strict=False)):
        if old != new:  # an answer that has ended has no rivals on record
            old_ties, new_ties = (each.near_ties[step : step + 1] for each in (then, now))
            return all(new in ties for ties in old_ties) and all(old in ties for ties in new_ties)
    return True


def replay(model: Model, on_event: Listener, confirm: Confirm | None) -> list[Replay]:
    """Empty unless the model is a package."""
    setup = ModelSetup.of(model, {})
    if setup.package is None:
        return []
    checks, task = setup.package.checks, "Asking the recorded questions"
    found = []
    with closing(setup.open(on_event, confirm)) as engine:
        for done, then in enumerate(checks):
            on_event(Progress(task, done, len(checks)))
            try:
                now = record(
                    engine, Path(model.name).expanduser(), then.images, then.question, setup.decoding
                )
            except ImageError as error:
                raise EdgeHeronError(f"{error}; {REMEDY}") from None
            found.append(Replay(then.images, agrees(then, now), then.text, now.text))
    on_event(Progress(task, len(checks), len(checks)))
    return found
