"""What a model is asked to continue."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from PIL.Image import Image

from edge_heron.records.questions import QuestionId


@dataclass(frozen=True)
class Message:
    role: Literal["system", "user", "assistant"]
    parts: tuple[str | Image, ...]


Conversation = tuple[Message, ...]
"""An optional system message, then turns, of which the last is the user's."""

Choices = Mapping[QuestionId, Sequence[str]]
"""The letters of each multiple-choice question."""


def question_about(images: Image | Sequence[Image], question: str, system: str | None = None) -> Conversation:
    turn = Message("user", (images, question) if isinstance(images, Image) else (*images, question))
    return (Message("system", (system,)), turn) if system else (turn,)


def images_in(conversation: Conversation) -> list[Image]:
    return [part for message in conversation for part in message.parts if not isinstance(part, str)]
