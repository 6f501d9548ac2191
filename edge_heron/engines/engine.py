"""What the runner asks of a model under test."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Protocol

from PIL import Image

from edge_heron.events import Event
from edge_heron.records.decoding import Decoding
from edge_heron.records.messages import Choices, Conversation
from edge_heron.records.questions import QuestionId
from edge_heron.records.runs import ModelInfo
from edge_heron_models.hashing import content_key


@dataclass(frozen=True)
class ModelIdentity:
    label: str
    """A short name for people, such as `heron-git-v1-q4_k_m`."""
    fingerprint: str
    """Differs between any two models that could answer differently."""
    info: ModelInfo
    calibration_images: tuple[str, ...] = ()
    """The SHA-256 of each image that its quantization was tuned on."""
    takes_images: bool = True

    def with_image_limit(self, tokens: int | None) -> "ModelIdentity":
        if tokens is None:
            return self
        info = ModelInfo(**self.info.as_json(), max_image_tokens=tokens)
        fingerprint = content_key(self.fingerprint, tokens)
        return replace(self, label=f"{self.label}-image{tokens}", fingerprint=fingerprint, info=info)


class Engine(Protocol):
    @property
    def identity(self) -> ModelIdentity: ...

    @property
    def revision(self) -> int:
        """Above 0 where earlier releases answered otherwise with the same files, so their answers lapse."""

    def prompt(self, question: str) -> str:
        """The text that the model is given for a question. It is part of the answer's cache key."""

    def look_ahead(self, images: Iterable[tuple[str, Image.Image]]) -> Mapping[str, Image.Image]:
        """Offer the images that `generate` will be given, by name. They are decoded only when asked for.

        The result gains a stand-in for each one that is encoded early, to be given in its place.
        """

    def generate(
        self,
        conversations: Mapping[QuestionId, Conversation],
        wanted: Collection[QuestionId],
        decoding: Decoding,
        choices: Choices | None = None,
    ) -> Iterator[Event]:
        """Yield `Answered` or `Failed` once for each wanted conversation, with `Text` and `Progress` between.

        Conversations that are the same up to their last image share the work on that prefix. Rounding in
        llama.cpp depends on what else is in a batch, so an engine that batches must form its batches from all
        of them, wanted or not: a resumed run then gives exactly the answers of an unbroken one.

        With `decoding.constrained`, a local model answers a question that has `choices` with the likeliest of
        them. `decoding.prompt` and `decoding.system` are the caller's to apply to the conversations.

        With `decoding.overlap`, a call may end before its answers do. Later calls yield the rest, and one
        with no conversations yields all that are left.
        """

    def close(self) -> None: ...
