"""What a model is asked to continue."""

from dataclasses import dataclass
from typing import Literal

from PIL.Image import Image


@dataclass(frozen=True)
class Message:
    role: Literal["system", "user", "assistant"]
    parts: tuple[str | Image, ...]


Conversation = tuple[Message, ...]
"""An optional system message, then turns, of which the last is the user's."""


def question_about(image: Image, question: str) -> Conversation:
    return (Message("user", (image, question)),)


def images_in(conversation: Conversation) -> list[Image]:
    return [part for message in conversation for part in message.parts if not isinstance(part, str)]
