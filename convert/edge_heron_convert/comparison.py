"""Running a converted model and its source over the same tokens.

The converted model answers first. The source then reads those answers in one pass, which is what lets it
keep a single layer in memory. Its own greedy answer is identical exactly when it agrees on every token.
"""

import tempfile
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from PIL import Image

from edge_heron.device.hardware import Hardware
from edge_heron.device.memory import release_memory
from edge_heron.events import Listener, Progress
from edge_heron.records.answers import Decoding
from edge_heron.records.questions import QuestionId
from edge_heron.runtime.arrays import Floats
from edge_heron.runtime.batching import text_tokens
from edge_heron.runtime.context_budget import ContextBudget
from edge_heron.runtime.families.frontend import Frontend, Tiles, prefix_size
from edge_heron.runtime.families.lookup import open_frontend
from edge_heron.runtime.generation import GenerationRequest, generate, split_batches
from edge_heron.runtime.llama.decoder import Decoder
from edge_heron.runtime.vision.encoder import Encoder
from edge_heron_convert.drift import EmbeddingDrift, LogitDrift
from edge_heron_convert.family import Case, Reference
from edge_heron_models.errors import EdgeHeronError
from edge_heron_models.families import ModelSpec
from edge_heron_models.manifest import ENCODER_FILE

_IMAGES_PER_PASS = 6  # bounds the hidden states in memory and the logits on disk


@dataclass(frozen=True)
class Sample:
    image: Callable[[], Image.Image]
    questions: dict[QuestionId, str]


@dataclass(frozen=True)
class ConvertedModel:
    """A converted model, which need not be a finished bundle yet."""

    folder: Path
    decoder: Path
    spec: ModelSpec
    hardware: Hardware
    tiling: bool
    encoder_provider: str = "CPU"


@dataclass
class Comparison:
    questions: int = 0
    different_prompts: list[QuestionId] = field(default_factory=list)
    different_answers: list[QuestionId] = field(default_factory=list)
    embeddings: EmbeddingDrift = field(default_factory=EmbeddingDrift)
    whole: LogitDrift = field(default_factory=LogitDrift)
    encoder_only: LogitDrift = field(default_factory=LogitDrift)
    """The converted encoder in front of the source's decoder."""
    decoder_only: LogitDrift = field(default_factory=LogitDrift)
    """The source's encoder in front of the converted decoder."""


@dataclass
class _Picture:
    size: tuple[int, int]
    tiles: Tiles
    exact: Floats
    converted: Floats
    requests: dict[QuestionId, GenerationRequest]
    source_prompts: list[list[int]]
    answers: dict[QuestionId, list[int]] = field(default_factory=dict)
    logits: dict[QuestionId, Path] = field(default_factory=dict)
    decoder_only_logits: dict[QuestionId, Path] = field(default_factory=dict)

    def case(self, embeddings: Floats) -> Case:
        return Case(self.size, embeddings, self.source_prompts, [self.answers[key] for key in self.requests])


def compare(
    candidate: ConvertedModel,
    reference: Reference,
    samples: Sequence[Sample],
    decoding: Decoding,
    apart: bool,
    on_event: Listener,
) -> Comparison:
    """`apart` also measures the encoder and the decoder alone, at twice the cost."""
    result = Comparison()
    frontend = open_frontend(candidate.spec, candidate.folder, candidate.tiling)
    for start in range(0, len(samples), _IMAGES_PER_PASS):
        if len(samples) > 1:
            on_event(Progress("Comparing images", start, len(samples)))
        # Encoder, decoder and source take turns, so that only one of them is ever in memory.
        with tempfile.TemporaryDirectory(prefix="edge-heron-") as scratch:
            pictures = _encode(candidate, frontend, reference, samples[start:][:_IMAGES_PER_PASS], decoding)
            release_memory()
            _answer(candidate, frontend, pictures, apart, Path(scratch), on_event)
            release_memory()
            _measure(reference, pictures, apart, result, on_event)
        del pictures
        release_memory()
    if len(samples) > 1:
        on_event(Progress("Comparing images", len(samples), len(samples)))
    return result


def _encode(
    candidate: ConvertedModel,
    frontend: Frontend,
    reference: Reference,
    samples: Sequence[Sample],
    decoding: Decoding,
) -> list[_Picture]:
    encoder = Encoder(candidate.folder / ENCODER_FILE, candidate.hardware, candidate.encoder_provider)
    pictures = []
    for sample in samples:
        image = sample.image()
        tiles, requests = frontend.tiles(image), {}
        budget = ContextBudget(
            candidate.spec.context_length,
            prefix_size(frontend.question_prompt("").lead, [tiles]),
            frontend.default_answer_limit,
        )
        for key, question in sample.questions.items():
            try:
                requests[key] = budget.plan(frontend.prompt_ids(question), decoding)
            except EdgeHeronError as error:
                raise EdgeHeronError(f"question {key}: {error}") from None
        exact, converted = reference.embed(image), encoder.encode_all(tiles.pixels)
        if exact.shape != converted.shape:
            raise EdgeHeronError(
                f"{candidate.folder} was not converted from this source: its image embeddings have shape "
                f"{list(converted.shape)}, not {list(exact.shape)}"
            )
        prompts = [reference.prompt_ids(question) for question in sample.questions.values()]
        pictures.append(_Picture(image.size, tiles, exact, converted, requests, prompts))
    return pictures


def _answer(
    candidate: ConvertedModel,
    frontend: Frontend,
    pictures: list[_Picture],
    apart: bool,
    scratch: Path,
    on_event: Listener,
) -> None:
    def trace(
        picture: _Picture, embeddings: Floats, requests: dict[QuestionId, GenerationRequest]
    ) -> tuple[dict[QuestionId, list[int]], dict[QuestionId, Path]]:
        batches = split_batches(requests)
        for done in decoder.prefill(frontend.prefix(picture.tiles, embeddings), text_tokens(batches)):
            on_event(Progress("Reading the image", done, decoder.prefix_cells, minor=True))
        folder = Path(tempfile.mkdtemp(dir=scratch))
        answers: dict[QuestionId, list[int]] = {key: [] for key in requests}
        files = {key: folder / str(index) for index, key in enumerate(requests)}
        for batch in batches:
            keys = list(batch)
            for steps in generate(decoder, list(batch.values()), candidate.spec.stop_ids, ngram=0):
                for step in steps:
                    answers[keys[step.sequence]].append(step.token)
                    with files[keys[step.sequence]].open("ab") as file:
                        file.write(step.logits.data)
        return answers, files

    task = "Running the converted model"
    with closing(
        Decoder(candidate.decoder, candidate.spec.xpos, candidate.hardware, keep_mapped=True)
    ) as decoder:
        for done, picture in enumerate(pictures):
            on_event(Progress(task, done, len(pictures)))
            picture.answers, picture.logits = trace(picture, picture.converted, picture.requests)
            if apart:
                forced = {key: replace(r, forced=picture.answers[key]) for key, r in picture.requests.items()}
                _, picture.decoder_only_logits = trace(picture, picture.exact, forced)
    on_event(Progress(task, len(pictures), len(pictures)))


def _measure(
    reference: Reference, pictures: list[_Picture], apart: bool, result: Comparison, on_event: Listener
) -> None:
    cases = []
    for picture in pictures:
        cases += [picture.case(picture.exact)] + ([picture.case(picture.converted)] if apart else [])
    source_logits = reference.logits(cases, on_event)
    for picture in pictures:
        result.embeddings.add(picture.exact, picture.converted)
        truths = []
        for (key, request), source_prompt in zip(
            picture.requests.items(), picture.source_prompts, strict=True
        ):
            truth = next(source_logits)
            truths.append(truth)
            result.questions += 1
            result.whole.add(truth, np.fromfile(picture.logits[key], np.float32).reshape(truth.shape))
            if apart:
                alone = np.fromfile(picture.decoder_only_logits[key], np.float32)
                result.decoder_only.add(truth, alone.reshape(truth.shape))
            if request.prompt_ids != source_prompt:
                result.different_prompts.append(key)
            if truth.argmax(axis=1).tolist() != picture.answers[key]:
                result.different_answers.append(key)
        for truth in truths if apart else ():
            result.encoder_only.add(truth, next(source_logits))
