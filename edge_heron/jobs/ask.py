"""Questions outside any benchmark or cache."""

from collections.abc import Sequence

from PIL import Image

from edge_heron.engines.engine import Engine
from edge_heron.events import Answered, Failed, Listener, Loaded, Text, ignore
from edge_heron.records.answers import Answer
from edge_heron.records.decoding import Decoding
from edge_heron.records.messages import Conversation, Message, question_about
from edge_heron_models.errors import EdgeHeronError

History = Sequence[tuple[str, str]]
"""Earlier questions on the same images, each with its answer."""


class QuestionError(EdgeHeronError):
    """The model cannot answer this question, and may yet answer others."""


class StoppedError(EdgeHeronError):
    """The answer was given up before its end."""


def answer_conversation(
    engine: Engine, conversation: Conversation, decoding: Decoding, on_event: Listener
) -> Answer:
    answers = []
    for event in engine.generate({0: conversation}, {0}, decoding):
        if isinstance(event, Failed):
            raise QuestionError(event.reason)
        if isinstance(event, Answered):
            answers.append(event.answer)
        on_event(event)
    return answers[0]


def ask_one(
    engine: Engine,
    images: Image.Image | Sequence[Image.Image],
    question: str,
    decoding: Decoding,
    on_event: Listener = ignore,
    history: History = (),
) -> Answer:
    first, *others = (decoding.asked(text) for text in (*(asked for asked, _ in history), question))
    conversation = question_about(images, first, decoding.system)
    for (_, answer), following in zip(history, others, strict=True):
        conversation += (Message("assistant", (answer,)), Message("user", (following,)))
    return answer_conversation(engine, conversation, decoding, on_event)


def warm_up(engine: Engine, decoding: Decoding, on_event: Listener) -> None:
    """With the real length limit, for which memory is planned, but only as far as the first token."""
    blank = Image.new("RGB", (256, 32), "grey")  # a strip makes the fewest tiles
    images = [blank] if engine.identity.takes_images else []
    conversation = question_about(images, decoding.asked("What is this?"), decoding.system)
    has_loaded = False
    for event in engine.generate({0: conversation}, {0}, decoding):
        if isinstance(event, Failed) and not has_loaded:
            raise QuestionError(event.reason)
        if isinstance(event, Text | Answered | Failed):
            return
        has_loaded |= isinstance(event, Loaded)
        on_event(event)
