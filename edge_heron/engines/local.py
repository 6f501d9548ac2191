"""Answering with a local model, within the memory that there is.

An image is encoded and prefilled once, and its questions decode together.
"""

from collections.abc import Collection, Generator, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property

from PIL import Image

from edge_heron.device.hardware import Hardware
from edge_heron.device.memory import release_memory
from edge_heron.engines.engine import ModelIdentity
from edge_heron.events import Event, Failed, Loaded, Notice, Progress
from edge_heron.files.image_memory import PIXEL_BYTES
from edge_heron.records.decoding import DEFAULT_MAX_NEW_TOKENS, Decoding, SettingError
from edge_heron.records.messages import Choices, Conversation
from edge_heron.records.questions import QuestionId
from edge_heron.runtime.chat import Group, UnsupportedError, group_by_prefix
from edge_heron.runtime.generation import ContextBudget, request_for
from edge_heron.runtime.images import Identity, StandIn
from edge_heron.runtime.llama.decoder import ContextError
from edge_heron.runtime.model import LocalModel, Prefilled
from edge_heron.runtime.outputs import JsonOutput, Output
from edge_heron.runtime.planning import (
    Allowance,
    Needs,
    Plan,
    allowance,
    most_cells,
    recurrent_state_bytes,
    require_fit,
)
from edge_heron.runtime.scheduler import Requests, Scheduler, Step, text_cells
from edge_heron.runtime.vision.mtmd import ImageRefusedError
from edge_heron.runtime.vision.vision import IMAGE_TOKEN, Layout
from edge_heron.text.quantities import size_text
from edge_heron_models.errors import EdgeHeronError

_PROMPTS = "Reading the questions"
_MANY_IMAGE_TOKENS = 4096


class LocalEngine:
    """Loads its weights on the first question, so that a run which is wholly cached loads none."""

    def __init__(self, model: LocalModel, identity: ModelIdentity, hardware: Hardware) -> None:
        self.identity = identity
        self._model = model
        self._hardware = hardware
        self._plan: Plan | None = None
        self._outputs: dict[QuestionId, Output] = {}
        self._wanted: set[QuestionId] = set()
        self._overlapping: Scheduler | None = None
        self._upcoming: Iterable[tuple[str, Image.Image]] = ()
        self._stand_ins: dict[str, StandIn] = {}
        self._has_taken_turns = False
        self._has_met_a_large_image = False

    def close(self) -> None:
        self._model.close()
        self._stand_ins.clear()

    def trim(self) -> None:
        """Give back what one long question made it take."""
        self._model.trim()
        if not self._stand_ins:
            self._model.kept.clear()  # or its file would gain every image that is ever asked about

    def look_ahead(self, images: Iterable[tuple[str, Image.Image]]) -> Mapping[str, Image.Image]:
        self._upcoming = images
        return self._stand_ins

    @property
    def revision(self) -> int:
        return self._model.revision

    def prompt(self, question: str) -> str:
        """A GGUF model's template is inside the file that its fingerprint covers."""
        return self._model.frontend.prompt(question) if self._model.frontend else question

    def generate(
        self,
        conversations: Mapping[QuestionId, Conversation],
        wanted: Collection[QuestionId],
        decoding: Decoding,
        choices: Choices | None = None,
    ) -> Iterator[Event]:
        if not decoding.overlap:  # forget any answers that a caller gave up
            self._outputs.clear()
            self._wanted.clear()
            self._overlapping = None
        self._wanted.update(wanted)
        yield from self._open(decoding)
        groups, refused = group_by_prefix(conversations, self._model.tokenize)
        for key, error in refused.items():
            yield from self._fail([key], error)
        for group in groups:
            if self._wanted.intersection(group.prompts):
                yield from self._answer(group, decoding, choices or {})
        if not conversations:
            yield from self._finish()

    def _open(self, decoding: Decoding) -> Iterator[Event]:
        """A model that has no room for any image ends the run. One image that has none fails alone."""
        model = self._model
        if model.is_loaded:
            return
        answer_cells = min(decoding.max_new_tokens or DEFAULT_MAX_NEW_TOKENS, DEFAULT_MAX_NEW_TOKENS)
        least = self._fit(model.frontend.least_image_tokens if model.frontend else 1, answer_cells)
        if not model.frontend:  # only the loaded model can count an image's tokens
            self._plan = least
            yield from self._load()

    def _answer(self, group: Group, decoding: Decoding, choices: Choices) -> Iterator[Event]:
        model = self._model
        photo_bytes = PIXEL_BYTES * sum(image.width * image.height for image in group.images)
        needs, allowed = self._memory
        room = most_cells(replace(needs, held_photo_bytes=photo_bytes), allowed)
        if not decoding.overlap:
            model.forget_other_images(group)
        try:
            layout = model.layout(group)
            yield from self._warn_of_large_image(layout)
            budget = ContextBudget(model.chat, layout.cells, room)
            requests = yield from self._requests(group, budget, decoding, choices)
            if not self._wanted.intersection(requests):
                return
            longest = max(request.tokens for request in requests.values())
            if self._plan is None or layout.cells + longest > self._plan.max_cells:
                yield from self._free_decoder()
                self._plan = self._fit(layout.cells, longest, photo_bytes)
            if not decoding.overlap and model.holds_prefix(group, requests):
                prefilled = Prefilled(model.backend)
            else:
                prefilled = yield from self._prefill(group, layout, requests, decoding.overlap)
        except (ImageRefusedError, ContextError) as error:
            yield from self._fail(group.prompts, error)
            return
        if layout.cells + text_cells(requests) > model.max_cells:
            prefilled = replace(prefilled, backend=replace(prefilled.backend, max_cells=model.max_cells))
        for key, request in requests.items():
            kind = JsonOutput if request.constraint else Output
            self._outputs[key] = kind(request, model.chat.vocabulary, decoding, prefilled)
        scheduler = model.scheduler(decoding.overlap)
        yield from self._events(scheduler, scheduler.generate(requests, self._wanted))

    def _warn_of_large_image(self, layout: Layout) -> Iterator[Event]:
        if layout.cells > _MANY_IMAGE_TOKENS and not self._has_met_a_large_image:
            self._has_met_a_large_image = True
            if (tokens := layout.ids.count(IMAGE_TOKEN)) > _MANY_IMAGE_TOKENS:
                yield Notice(
                    f"{self.identity.label} makes {tokens:,} tokens of this image, as its source does, "
                    "which is slow; `max_image_tokens` sets a limit"
                )

    def _requests(
        self, group: Group, budget: ContextBudget, decoding: Decoding, choices: Choices
    ) -> Generator[Event, None, Requests]:
        requests = {}
        for key in group.prompts:
            try:
                requests[key] = request_for(group, key, choices.get(key, ()), budget, decoding)
            except SettingError:  # which every question would meet
                raise
            except EdgeHeronError as error:
                yield from self._fail([key], error)
        return requests

    def _prefill(
        self, group: Group, layout: Layout, requests: Requests, overlap: bool
    ) -> Generator[Event, None, Prefilled]:
        model = self._model
        assert self._plan is not None
        if self._plan.take_turns:
            yield from self._encode_ahead(group, self._plan)
        encoded = yield from model.encode_all(group)
        yield from self._load()
        if overlap:
            self._overlapping = scheduler = model.scheduler(overlap)
            yield from self._events(scheduler, scheduler.make_room(layout.cells, layout.at_once, requests))
        return (yield from model.prefill(group, requests, encoded, overlap))

    def _events(self, scheduler: Scheduler, work: Iterable[list[Step]]) -> Iterator[Event]:
        """An answer that is not wanted is followed all the same, since its end changes the others' batch."""
        prefilling = False
        for steps in work:
            if prefilling or not steps:
                prefilling = not steps
                yield Progress(_PROMPTS, 0 if prefilling else 1, 1, minor=True)
            for step in steps:
                output = self._outputs[step.key]
                events = list(output.take(step))
                if step.key in self._wanted:
                    yield from events
                if output.ended:
                    scheduler.stop(step.key)
                    del self._outputs[step.key]
                    self._wanted.discard(step.key)

    def _fail(self, keys: Iterable[QuestionId], error: EdgeHeronError) -> Iterator[Event]:
        for key in keys:
            if key in self._wanted:
                self._wanted.remove(key)
                yield Failed(key, str(error), isinstance(error, UnsupportedError))

    def _finish(self) -> Iterator[Event]:
        if scheduler := self._overlapping:
            self._overlapping = None
            yield from self._events(scheduler, scheduler.finish())

    def _load(self) -> Iterator[Event]:
        assert self._plan is not None
        if not self._model.is_loaded:
            self._model.max_cells = self._plan.max_cells
            yield from self._model.load()
            yield Loaded(self.identity.label, self._model.backend)

    def _free_decoder(self) -> Iterator[Event]:
        yield from self._finish()
        self._model.free_decoder()

    @cached_property
    def _memory(self) -> tuple[Needs, Allowance]:
        """Read once, before any weights have taken their share."""
        weights = self._model.weights
        needs = Needs(weights.header.weight_bytes, weights.encoder_bytes, weights.header.cell_bytes, 0, 0)
        if weights.spec is None:
            needs = replace(needs, separable=False, state_bytes=recurrent_state_bytes(weights.decoder[0]))
            release_memory()  # or the dry run's vocabulary would count as in use
        return needs, allowance(self._hardware)

    def _fit(self, image: int, answer: int, photo_bytes: int = 0) -> Plan:
        needs, allowed = self._memory
        needs = replace(needs, image_cells=image, answer_cells=answer, held_photo_bytes=photo_bytes)
        manifest = self._model.weights.manifest
        return require_fit(self.identity.label, needs, manifest.quant if manifest else None, allowed)

    def _encode_ahead(self, group: Group, plan: Plan) -> Iterator[Event]:
        """These images and all that are to come, so that the encoder and the decoder take turns only once."""
        model = self._model
        if any(model.embeddings_key(identity) not in model.kept for identity in group.identities):
            yield from self._free_decoder()
            if not self._has_taken_turns:
                self._has_taken_turns = True
                size = size_text(plan.peak_bytes)
                yield Notice(f"To stay within {size}, images are encoded before the decoder loads")
            for image, identity in zip(group.images, group.identities, strict=True):
                yield from self._keep(image, identity)
            for name, image in self._upcoming:
                if not isinstance(image, StandIn):  # or it has come before
                    stand_in = StandIn(image)
                    yield from self._keep(image, stand_in.identity)
                    self._stand_ins[name] = stand_in
        model.free_encoder()

    def _keep(self, image: Image.Image, identity: Identity) -> Iterator[Event]:
        model = self._model
        if (key := model.embeddings_key(identity)) not in model.kept:
            model.kept.add(key, (yield from model.encode(image, identity)))
