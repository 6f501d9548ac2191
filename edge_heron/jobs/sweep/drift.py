"""Each quantization's drift from the reference, along the same answers to the benchmark's own questions.

The answers are read, not generated, so the reference makes a few passes for each image and can stay on disk.
"""

import hashlib
import json
import math
from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path

from PIL import Image

from edge_heron.benchmarks.benchmark import Benchmark
from edge_heron.device.hardware import Hardware
from edge_heron.events import Listener, Progress, run_to_end
from edge_heron.files.disk import write_whole
from edge_heron.jobs.sweep.notes import DRIFT_NOTES, read_drift_notes
from edge_heron.records.decoding import Decoding
from edge_heron.records.messages import Conversation, question_about
from edge_heron.records.model import Model
from edge_heron.records.questions import Question, QuestionId, id_order
from edge_heron.runtime.arrays import Floats
from edge_heron.runtime.generation import GenerationRequest
from edge_heron.runtime.model import LocalModel
from edge_heron.runtime.vision.embeddings import SharedEmbeddings
from edge_heron.runtime.weights import Weights
from edge_heron_convert.drift import LogitDrift
from edge_heron_models.hashing import content_key

TOKENS_PER_ANSWER, MOST_IMAGES = 64, 32
Answers = Mapping[QuestionId, Sequence[int]]


class DriftMeter:
    def __init__(
        self, benchmark: Benchmark, decoding: Decoding, shared: SharedEmbeddings, on_event: Listener
    ) -> None:
        self._benchmark = benchmark
        self._decoding = decoding
        self._shared = shared
        self._on_event = on_event

    def measure(
        self,
        reference: Weights,
        others: Mapping[str, Weights],
        settings: Model,
        answers: Answers,
        notes: Path,
    ) -> dict[str, LogitDrift]:
        """The folder `notes` keeps each image's figures, so that a sweep resumes where it stopped."""
        answers = {key: tokens[:TOKENS_PER_ANSWER] for key, tokens in answers.items()}
        groups = _spread([question for question in self._benchmark.questions if question.id in answers])
        known = read_drift_notes(notes)
        totals = {name: LogitDrift() for name in others}
        with closing(self._model(reference, settings)) as exact:
            run_to_end(exact.open())
            subjects = [self._subject(exact, settings, questions, answers) for questions in groups]
            for done, (questions, subject) in enumerate(zip(groups, subjects, strict=True), 1):
                keys = {name: content_key(subject, weights.fingerprint) for name, weights in others.items()}
                if missing := [name for name in others if keys[name] not in known]:
                    self._on_event(Progress("Measuring drift", done - 1, len(groups)))
                    images = list(map(self._benchmark.open_image, questions[0].images))
                    asked = {question.id: self._conversation(images, question) for question in questions}
                    truth = _logits(exact, asked, answers)
                    for name in missing:
                        found = truth
                        if others[name].fingerprint != reference.fingerprint:
                            with closing(self._model(others[name], settings)) as model:
                                found = _logits(model, asked, answers)
                        known[keys[name]] = _figures(truth, found)
                    notes.mkdir(parents=True, exist_ok=True)
                    write_whole(notes / DRIFT_NOTES, json.dumps(known))
                    if done == len(groups):
                        self._on_event(Progress("Measuring drift", done, done))
                for name, total in totals.items():
                    tokens, agreeing, kl = known[keys[name]]
                    total.tokens += tokens
                    total.agreeing += agreeing
                    total.total_kl += kl
        return totals

    def _model(self, weights: Weights, settings: Model) -> LocalModel:
        hardware = Hardware(settings.device, settings.threads)
        image_settings = (settings.tiling, settings.max_image_tokens)
        return LocalModel(weights, hardware, *image_settings, self._shared, for_measuring=True)

    def _conversation(self, images: list[Image.Image], question: Question) -> Conversation:
        return question_about(images, self._decoding.asked(question.text), self._decoding.system)

    def _subject(
        self, exact: LocalModel, settings: Model, questions: list[Question], answers: Answers
    ) -> str:
        """All that the reference's logits on these questions depend on."""
        names = questions[0].images
        blanks = [Image.Image()] * len(names)
        exchanges = [(exact.tokenize(self._conversation(blanks, q)).ids, answers[q.id]) for q in questions]
        digests = (hashlib.sha256(self._benchmark.read_image(name)).hexdigest() for name in names)
        optional = filter(None, (settings.max_image_tokens, self._decoding.system))
        return content_key(exact.weights.fingerprint, *digests, exchanges, settings.tiling, *optional)


def _spread(questions: list[Question]) -> list[list[Question]]:
    """The questions on some images from all over the benchmark. A few thousand tokens settle a mean KL."""
    groups: dict[tuple[str, ...], list[Question]] = {}
    for question in sorted(questions, key=lambda question: id_order(question.id)):
        groups.setdefault(question.images, []).append(question)
    return list(groups.values())[:: math.ceil(len(groups) / MOST_IMAGES)]


def _logits(model: LocalModel, asked: Mapping[QuestionId, Conversation], answers: Answers) -> list[Floats]:
    """For each answer, those that predict its tokens. One decoder is in memory at a time."""
    run_to_end(model.open())
    group = model.group(asked)
    requests = [GenerationRequest(prompt.ids, len(answers[key])) for key, prompt in group.prompts.items()]
    run_to_end(model.prefill(group, {0: max(requests, key=lambda request: request.tokens)}))
    logits = [model.logits(prompt.ids, answers[key]) for key, prompt in group.prompts.items()]
    model.free_decoder()
    return logits


def _figures(truth: list[Floats], found: list[Floats]) -> list[float]:
    drift = LogitDrift()
    for expected, actual in zip(truth, found, strict=True):
        drift.add(expected, actual)
    return [drift.tokens, drift.agreeing, drift.total_kl]
