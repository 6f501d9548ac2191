"""Conversations as tokens, grouped by the prefix that they share."""

from collections.abc import Callable, Collection, Generator, Hashable, Mapping
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from PIL import Image

from edge_heron.events import Event, Failed
from edge_heron.records.messages import Conversation, images_in
from edge_heron.records.questions import QuestionId
from edge_heron.runtime.images import identify
from edge_heron_models.errors import EdgeHeronError
from edge_heron_models.hashing import content_key

Lead = TypeVar("Lead", bound=Hashable)


class UnsupportedError(EdgeHeronError):
    """The model has no way to take a conversation of this shape."""


@dataclass(frozen=True)
class Prompt(Generic[Lead]):
    lead: Lead
    """All of the prefix but its images, in the form that the engine reads."""
    ids: list[int]
    """What follows the last image."""
    open_thought: str = ""
    """The tag with which the template has already begun the model's thought, if it has."""


@dataclass(frozen=True)
class Group(Generic[Lead]):
    key: Hashable
    """Equal for equal prefixes, in any call."""
    lead: Lead
    images: list[Image.Image]
    prompts: dict[QuestionId, Prompt[Lead]] = field(default_factory=dict)
    digests: dict[QuestionId, str] = field(default_factory=dict)
    """Of each conversation's own words and pixels."""


def group_by_prefix(
    conversations: Mapping[QuestionId, Conversation],
    wanted: Collection[QuestionId],
    tokenize: Callable[[Conversation], Prompt[Lead]],
) -> Generator[Event, None, list[Group[Lead]]]:
    """Yield a failure for each wanted conversation that is refused; return the groups with work in them."""
    distinct = {id(image): image for each in conversations.values() for image in images_in(each)}
    pixels = {name: identify(image) for name, image in distinct.items()}
    groups: dict[Hashable, Group[Lead]] = {}
    for question_id, conversation in conversations.items():
        try:
            prompt = tokenize(conversation)
        except EdgeHeronError as error:
            yield from fail([question_id], wanted, error)
            continue
        images = images_in(conversation)
        key = (prompt.lead, *(pixels[id(image)] for image in images))
        group = groups.setdefault(key, Group(key, prompt.lead, images))
        group.prompts[question_id] = prompt
        group.digests[question_id] = content_key(
            [(m.role, [p if isinstance(p, str) else pixels[id(p)] for p in m.parts]) for m in conversation]
        )
    return [group for group in groups.values() if any(key in wanted for key in group.prompts)]


def fail(
    questions: Collection[QuestionId], wanted: Collection[QuestionId], error: EdgeHeronError
) -> list[Failed]:
    return [
        Failed(key, str(error), isinstance(error, UnsupportedError)) for key in questions if key in wanted
    ]
