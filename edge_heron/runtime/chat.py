"""Conversations as tokens, grouped by the prefix that they share."""

from collections.abc import Callable, Collection, Hashable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Protocol

from PIL import Image

from edge_heron.device.memory import release_memory
from edge_heron.records.messages import Conversation, images_in, question_about
from edge_heron.records.questions import QuestionId
from edge_heron.runtime.images import Identity, identify
from edge_heron.runtime.json_constraint import TokenTable
from edge_heron_models.errors import EdgeHeronError
from edge_heron_models.hashing import content_key

_LONGEST_CHARACTER = 4  # in UTF-8


class UnsupportedError(EdgeHeronError):
    """The model has no way to take a conversation of this shape."""


class TextOnlyError(UnsupportedError):
    def __str__(self) -> str:
        return f"{self.args[0]} has no mmproj file, so it takes only text; put one beside it or use `mmproj`"


@dataclass(frozen=True)
class Vocabulary:
    """What a model's tokens mean to the code that chooses and prints them."""

    size: int
    token_bytes: Callable[[int, bool], bytes]
    """The UTF-8 that a token adds to an answer, given whether it is the first."""
    stop_ids: Collection[int]
    sentencepiece: bool = False
    suppressed: tuple[int, ...] = ()
    """Tokens that the model must never write."""
    tokenize: Callable[[str], list[int]] | None = None
    """For plain text. Without it, the model writes even the text that a schema forces."""

    def spellings(self, letter: str) -> tuple[int, ...]:
        """Every token that is this letter alone: with a space before it or without, or as a raw byte."""
        if not (tokens := self._short_tokens.get(letter.encode())):
            raise EdgeHeronError(f"the model has no one token for the choice {letter!r}; drop `constrained`")
        return tuple(tokens)

    @cached_property
    def token_table(self) -> TokenTable:
        pieces = [self.token_bytes(token, False) for token in range(self.size)]
        for token in self.suppressed:
            pieces[token] = b""
        table = TokenTable(pieces, self.stop_ids, self.tokenize)
        release_memory()  # making it takes several times what it keeps
        return table

    @cached_property
    def _short_tokens(self) -> dict[bytes, list[int]]:
        found: dict[bytes, list[int]] = {}
        for token in sorted(set(range(self.size)).difference(self.suppressed)):
            if 0 < len(text := self.token_bytes(token, False).removeprefix(b" ")) <= _LONGEST_CHARACTER:
                found.setdefault(text, []).append(token)
        return found


@dataclass(frozen=True)
class Prompt:
    prefix: Any
    """The text up to the last image, in the hashable form that the model's vision encoder takes."""
    ids: list[int]
    """What follows the last image."""
    open_reasoning: str = ""
    """The tag with which the template has already begun the model's reasoning, if it has."""


class ChatFormat(Protocol):
    """A family's own, or the template inside a GGUF file."""

    vocabulary: Vocabulary
    context_length: int

    def tokenize(self, conversation: Conversation) -> Prompt:
        """It looks at no pixels. Raises `UnsupportedError` for what the format cannot hold."""

    def default_answer_limit(self, prompt_tokens: int) -> int: ...

    def question_prompt(self, question: str, system: str | None = None, images: int = 1) -> Prompt:
        return self.tokenize(question_about([Image.Image()] * images, question, system))


@dataclass(frozen=True)
class Group:
    prefix: Any
    images: list[Image.Image]
    identities: tuple[Identity, ...]
    prompts: dict[QuestionId, Prompt] = field(default_factory=dict)
    digests: dict[QuestionId, str] = field(default_factory=dict)
    """Of each conversation's own words and pixels."""

    @property
    def key(self) -> Hashable:
        """Equal for equal prefixes, in any call."""
        return self.prefix, self.identities

    @property
    def sizes(self) -> list[tuple[int, int]]:
        return [size for size, _ in self.identities]


def group_by_prefix(
    conversations: Mapping[QuestionId, Conversation], tokenize: Callable[[Conversation], Prompt]
) -> tuple[list[Group], dict[QuestionId, EdgeHeronError]]:
    """Beside the groups, why each of the other conversations was refused."""
    distinct = {id(image): image for each in conversations.values() for image in images_in(each)}
    pixels = {name: identify(image) for name, image in distinct.items()}
    groups: dict[Hashable, Group] = {}
    refused = {}
    for question_id, conversation in conversations.items():
        try:
            prompt = tokenize(conversation)
        except EdgeHeronError as error:
            refused[question_id] = error
            continue
        images = images_in(conversation)
        group = Group(prompt.prefix, images, tuple(pixels[id(image)] for image in images))
        group = groups.setdefault(group.key, group)
        group.prompts[question_id] = prompt
        group.digests[question_id] = content_key(
            [(m.role, [p if isinstance(p, str) else pixels[id(p)] for p in m.parts]) for m in conversation]
        )
    return list(groups.values()), refused
