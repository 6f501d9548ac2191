"""Answering a benchmark: skip what is cached, and commit each new answer as it ends."""

import functools
import secrets
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from importlib.metadata import version
from pathlib import Path

from PIL import Image

from edge_heron.benchmarks.benchmark import Benchmark
from edge_heron.device.hardware import Hardware
from edge_heron.device.meter import Meter
from edge_heron.engines.engine import Engine
from edge_heron.events import (
    Answered,
    Event,
    Failed,
    ImageStarted,
    Listener,
    Notice,
    Progress,
    Started,
    ignore,
)
from edge_heron.files.image_decoding import decode_image
from edge_heron.files.images import ImageError
from edge_heron.files.stamps import picture_digest, weights_stamp
from edge_heron.jobs.ask import cut_off_cause
from edge_heron.jobs.cached_answers import answer_key, set_conditions, take_from_cache
from edge_heron.jobs.run_names import claim_name
from edge_heron.records.answers import Answer
from edge_heron.records.decoding import Decoding
from edge_heron.records.measurements import DeviceMeasurement
from edge_heron.records.messages import question_about
from edge_heron.records.questions import Question, QuestionId, by_image, id_order
from edge_heron.records.runs import SERVED, Run, StoredAnswer, file_checksum
from edge_heron.runtime.chat import TextOnlyError
from edge_heron.runtime.vision.embeddings import SharedEmbeddings
from edge_heron.store import runs
from edge_heron.store.connection import Store
from edge_heron.store.inputs import current_pictures, run_inputs, save_inputs
from edge_heron.store.integrity import verify
from edge_heron.store.measurements import save_device_measurement
from edge_heron.store.retired import replying_models, retire
from edge_heron_models.errors import EdgeHeronError

CALIBRATED = "the model was calibrated on their images"
_NOT_TIMED = (
    "Its answers were timed on another machine or with other settings, so its speed, memory and energy here "
    "are unknown; a run with `replace=True` answers again and measures them"
)


@dataclass(frozen=True)
class RunOptions:
    name: str | None = None
    limit: int | None = None
    """Answer only this many questions, from the first."""
    decoding: Decoding = field(default_factory=Decoding)
    replace: bool = False
    """Let `name` pass from another model, benchmark or settings to these.

    Answers that a server gave, or that were timed under other conditions, are then asked for again.
    """
    shard: tuple[int, int] = (1, 1)
    """K of N, from 1. Images are dealt in turn, and each keeps all its questions."""
    hardware: Hardware = field(default_factory=Hardware)
    weights: Path | None = None
    """The model's folder or file, where the user named one."""
    shared: SharedEmbeddings | None = None
    """Where the engine finds images that another has encoded."""

    def __post_init__(self) -> None:
        if not 1 <= self.shard[0] <= self.shard[1]:
            raise EdgeHeronError("a shard is K/N with K from 1 to N")


@dataclass
class RunSummary:
    name: str
    questions: int
    cached: int = 0
    answered: int = 0
    cut_off: int = 0
    """New answers that reached a length limit."""
    failures: dict[QuestionId, str] = field(default_factory=dict)
    unsupported: dict[QuestionId, str] = field(default_factory=dict)
    """Questions that the model cannot take, such as those with several images, or was calibrated on."""


def run_benchmark(
    store: Store, engine: Engine, benchmark: Benchmark, options: RunOptions, on_event: Listener = ignore
) -> RunSummary:
    if engine.identity.info.family == SERVED:
        options.decoding.require_servable()
    if not engine.identity.takes_images:
        raise TextOnlyError(engine.identity.label)
    options = replace(options, decoding=benchmark.decoding(options.decoding))
    pictures = current_pictures(store, benchmark, (image for q in benchmark.questions for image in q.images))
    if pictures and set(map(file_checksum, pictures.values())) <= set(engine.identity.calibration_images):
        raise EdgeHeronError(
            f"{engine.identity.label} was calibrated on every image of {benchmark.name}, which would "
            "flatter its score; calibrate on other images"
        )
    with claim_name(
        store, engine.identity, benchmark, pictures, options.decoding, options.name, options.replace
    ) as run:
        verify(store, [run.name])
        if options.weights and (stamp := weights_stamp(options.weights)):
            weights = (str(options.weights.absolute()), stamp)
            save_inputs(store, run.name, replace(run_inputs(store, run.name), weights=weights))
        return _Runner(store, engine, benchmark, pictures, options, on_event).run(run)


class _Runner:
    def __init__(
        self,
        store: Store,
        engine: Engine,
        benchmark: Benchmark,
        pictures: Mapping[str, str],
        options: RunOptions,
        on_event: Listener,
    ) -> None:
        self._pictures = pictures
        self._is_served = engine.identity.info.family == SERVED
        self._conditions = None if self._is_served else options.hardware.conditions()
        self._store, self._engine, self._benchmark = store, engine, benchmark
        self._options, self._listener = options, on_event
        self._meter, self._measurement_id = Meter(), secrets.token_hex(8)
        self._cache_keys: dict[QuestionId, str] = {}
        self._open: dict[QuestionId, Question] = {}  # asked and not ended
        self._stand_ins: Mapping[str, Image.Image] = {}  # by the digest of the file
        number, count = options.shard
        # By id, so that sorting a table changes neither a shard nor a batch.
        by_id = sorted(benchmark.questions, key=lambda question: id_order(question.id))
        images = set(list(by_image(by_id))[number - 1 :: count])
        self._groups = {q.images: list[Question]() for q in benchmark.questions if q.image in images}
        for question in (question for question in by_id if question.image in images):
            self._groups[question.images].append(question)
        self._chosen = {q.id: q for q in benchmark.questions[: options.limit] if q.image in images}

    def run(self, run: Run) -> RunSummary:
        store = self._store
        for names, questions in self._groups.items():
            if all(name in self._pictures for name in names):  # any other is reported when its turn comes
                self._cache_keys |= self._keys(names, questions)
        tuned_on = self._calibration_questions()
        fair = {key: question for key, question in self._chosen.items() if key not in tuned_on}
        with store.transaction():
            retire(store, run.name, tuned_on & runs.answer_texts(store, run.name).keys(), CALIBRATED)
            only_under = self._conditions if self._options.replace else None
            done = take_from_cache(store, run, fair, self._cache_keys, only_under)
            work = {
                names: wanted
                for names, questions in self._groups.items()
                if (wanted := {q.id: q for q in questions if q.id in fair and q.id not in done})
            }
            may_differ = bool(work or self._options.shared) or self._options.hardware != Hardware()
            is_timed = self._conditions is None or set_conditions(store, run, self._conditions, may_differ)
        self._repliers = replying_models(store, run.name) if self._is_served else set()
        self._summary = RunSummary(run.name, len(self._chosen), cached=len(done))
        self._summary.unsupported = dict.fromkeys(self._chosen.keys() - fair.keys(), CALIBRATED)
        self._on_event(Started(run.name, tuple(fair), frozenset(done)))
        if done and not work and not is_timed:
            self._on_event(Notice(_NOT_TIMED))
        if self._repliers and not work:
            self._on_event(
                Notice(
                    f"Nothing was asked: this run is complete, with answers from {min(self._repliers)}. "
                    "To ask the model that is served now, choose another `name`, or pass `replace=True`"
                )
            )
        if work:
            self._show_progress()
            upcoming = self._readable([name for names in work for name in names])
            self._stand_ins = self._engine.look_ahead(upcoming)
        with self._meter.running():
            for names, wanted in work.items():
                self._on_event(ImageStarted(tuple(wanted)))
                self._answer_images(names, wanted)
            if self._open:  # with `overlap`, the last answers are still being written
                self._take(self._engine.generate({}, (), self._options.decoding))
        if self._options.decoding.enforced_schema:
            self._summary.failures |= self._cut_off_json(run)
        return self._summary

    def _cut_off_json(self, run: Run) -> dict[QuestionId, str]:
        """These are stored as empty answers and count as wrong, or they would flatter the score."""
        held = runs.run_answers(self._store, run.name)
        answers = {key: held[key].generated for key in self._chosen if key in held}
        return {key: cut_off_cause(a) for key, a in answers.items() if a and a.stop_reason != "stop"}

    def _calibration_questions(self) -> set[QuestionId]:
        seen = set(self._engine.identity.calibration_images)
        images = {name for name, digest in self._pictures.items() if file_checksum(digest) in seen}
        return {question.id for question in self._benchmark.questions if images.intersection(question.images)}

    def _on_event(self, event: Event) -> None:
        with self._meter.waiting():
            self._listener(event)

    def _readable(self, names: list[str]) -> Iterator[tuple[str, Image.Image]]:
        for done, name in enumerate(names):
            self._on_event(Progress("Encoding images", done, len(names)))
            with suppress(ImageError):  # reported when its turn comes
                yield self._open_image(name)
        self._on_event(Progress("Encoding images", len(names), len(names)))

    def _open_image(self, name: str) -> tuple[str, Image.Image]:
        """Beside it, the digest of the very bytes that were decoded."""
        data = self._benchmark.read_image(name)
        digest = picture_digest(data)
        if digest != self._pictures.get(name):
            raise ImageError(
                f"the image {self._benchmark.image_path(name)} changed during the run; run again"
            )
        return digest, self._stand_ins.get(digest) or decode_image(data, self._benchmark.image_path(name))

    def _keys(self, names: tuple[str, ...], questions: list[Question]) -> dict[QuestionId, str]:
        digests = [self._pictures[name] for name in names]
        return {q.id: answer_key(self._engine, self._options.decoding, q, digests) for q in questions}

    def _answer_images(self, names: tuple[str, ...], wanted: dict[QuestionId, Question]) -> None:
        questions, decoding = self._groups[names], self._options.decoding
        try:
            images = [self._open_image(name)[1] for name in names]
        except EdgeHeronError as error:
            for key in wanted:
                self._fail(Failed(key, str(error)))
            return
        conversations = {
            q.id: question_about(images, decoding.asked(q.text), decoding.system) for q in questions
        }
        letters = {q.id: q.letters for q in questions if q.options}
        self._open |= wanted
        self._take(self._engine.generate(conversations, wanted, decoding, letters))

    def _take(self, events: Iterator[Event]) -> None:
        for event in events:
            if isinstance(event, Failed):
                self._fail(event)
            elif isinstance(event, Answered):
                question = self._open.pop(event.question_id)
                key = self._cache_keys[question.id]
                self._require_same_replier(event.answer)
                stored = StoredAnswer(key, event.answer.text, event.answer, conditions=self._conditions)
                with self._store.transaction():
                    stored = runs.told_apart(self._store, stored)
                    runs.add_answer(self._store, self._summary.name, question, stored)
                    self._summary.answered += 1
                    if event.answer.timing.decode_ms is not None:  # or a server did the work
                        self._record_device()
                self._summary.cut_off += event.answer.stop_reason != "stop"
                self._on_event(event)
                self._show_progress()
            else:
                self._on_event(event)

    def _require_same_replier(self, answer: Answer) -> None:
        if not self._is_served:
            return
        if others := self._repliers - {answer.backend.decoder}:
            raise EdgeHeronError(
                f"the server now replies as {answer.backend.decoder}, and the run {self._summary.name!r} has "
                f"answers from {min(others)}; a run holds one model's answers, so choose another `name`, or "
                "pass `replace=True`"
            )
        self._repliers.add(answer.backend.decoder)

    def _record_device(self) -> None:
        reading, shared = self._meter.reading(), self._options.shared
        if shared and reading.joules:  # the encoding that it was spared counts, at the power of the rest
            reading = replace(reading, joules=reading.joules * (1 + shared.saved_s / reading.seconds))
        figures = DeviceMeasurement(
            **asdict(reading),
            answers=self._summary.answered,
            versions=_versions(),
            conditions=self._conditions,
        )
        save_device_measurement(self._store, self._summary.name, self._measurement_id, figures)

    def _fail(self, event: Failed) -> None:
        summary = self._summary
        self._open.pop(event.question_id, None)
        (summary.unsupported if event.unsupported else summary.failures)[event.question_id] = event.reason
        self._on_event(event)
        self._show_progress()

    def _show_progress(self) -> None:
        summary = self._summary
        done = summary.answered + len(summary.failures) + len(summary.unsupported)
        self._on_event(Progress("Answering", done, summary.questions - summary.cached, overall=True))


@functools.cache
def _versions() -> dict[str, str]:
    found = {name: version(name) for name in ("edge-heron", "llama-cpp-python", "pillow")}
    runtime = sys.modules.get("onnxruntime")  # whichever of its packages is installed
    return found | ({"onnxruntime": runtime.__version__} if runtime else {})
