"""Answering a benchmark: skip what is cached, and commit each new answer as it ends."""

import functools
import hashlib
import secrets
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from importlib.metadata import version

from PIL import Image

from edge_heron.benchmarks.benchmark import Benchmark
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
from edge_heron.jobs.run_names import claim_name
from edge_heron.records.answers import Decoding
from edge_heron.records.measurements import DeviceMeasurement
from edge_heron.records.messages import question_about
from edge_heron.records.questions import Question, QuestionId, by_image
from edge_heron.records.runs import StoredAnswer
from edge_heron.store import runs
from edge_heron.store.database import Store
from edge_heron.store.measurements import save_device_measurement
from edge_heron_models.errors import EdgeHeronError
from edge_heron_models.hashing import content_key


@dataclass(frozen=True)
class RunOptions:
    name: str | None = None
    limit: int | None = None
    """Answer only this many questions, from the lowest id."""
    decoding: Decoding = field(default_factory=Decoding)
    replace: bool = False
    """Let `name` pass from another model, benchmark or settings to these."""
    shard: tuple[int, int] = (1, 1)
    """K of N, from 1. Images are dealt in turn, and each keeps all its questions."""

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


def run_benchmark(
    store: Store, engine: Engine, benchmark: Benchmark, options: RunOptions, on_event: Listener = ignore
) -> RunSummary:
    return _Runner(store, engine, benchmark, options, on_event).run()


class _Runner:
    def __init__(
        self, store: Store, engine: Engine, benchmark: Benchmark, options: RunOptions, on_event: Listener
    ) -> None:
        self._store, self._engine, self._benchmark = store, engine, benchmark
        self._options, self._listener = options, on_event
        self._meter, self._measurement_id = Meter(), secrets.token_hex(8)
        self._seen_in_calibration: set[str] = set()
        number, count = options.shard
        self._groups = dict(list(by_image(benchmark.questions).items())[number - 1 :: count])
        self._chosen = {q.id for q in benchmark.questions[: options.limit] if q.image in self._groups}

    def run(self) -> RunSummary:
        keys: dict[QuestionId, str] = {}
        for image, questions in self._groups.items():
            try:
                keys |= self._keys(self._benchmark.read_image(image), questions)
            except ImageError:
                continue  # reported when its turn comes
        with self._store.transaction():
            options = self._options
            name = claim_name(
                self._store,
                self._engine.identity,
                self._benchmark,
                options.decoding,
                options.name,
                options.replace,
            )
            done = self._take_from_cache(name, keys)
        self._summary = RunSummary(name, len(self._chosen), cached=len(done))
        chosen = tuple(q.id for q in self._benchmark.questions if q.id in self._chosen)
        self._on_event(Started(name, chosen, frozenset(done)))
        if seen := len(self._seen_in_calibration):
            self._on_event(
                Notice(f"Warning: this model was calibrated on {seen} of these images, which may flatter it")
            )
        work = {
            image: wanted
            for image, questions in self._groups.items()
            if (wanted := {q.id: q for q in questions if q.id in self._chosen and q.id not in done})
        }
        if work:
            self._show_progress()
            self._engine.look_ahead(self._readable(list(work)))
        with self._meter.running():
            for image, wanted in work.items():
                self._on_event(ImageStarted(tuple(wanted)))
                self._answer_image(image, self._groups[image], wanted)
        return self._summary

    def _on_event(self, event: Event) -> None:
        with self._meter.waiting():
            self._listener(event)

    def _readable(self, names: list[str]) -> Iterator[Image.Image]:
        for done, name in enumerate(names):
            self._on_event(Progress("Encoding images", done, len(names)))
            with suppress(ImageError):  # reported when its turn comes
                yield self._benchmark.open_image(name)
        self._on_event(Progress("Encoding images", len(names), len(names)))

    def _keys(self, image: bytes, questions: list[Question]) -> dict[QuestionId, str]:
        model, settings = self._engine.identity.fingerprint, self._options.decoding.settings()
        digest = hashlib.sha256(image).hexdigest()
        if digest in self._engine.identity.calibration_images:
            self._seen_in_calibration.add(digest)
        return {q.id: content_key(model, digest, self._engine.prompt(q.text), settings) for q in questions}

    def _take_from_cache(self, name: str, keys: dict[QuestionId, str]) -> set[QuestionId]:
        held = runs.run_answers(self._store, name)
        # An image that cannot be read just now is no evidence against its answers.
        stale = {key for key, answer in held.items() if keys.get(key, answer.key) != answer.key}
        runs.drop_answers(self._store, name, stale)
        done = set()
        for question in self._benchmark.questions:
            if question.id not in self._chosen or question.id not in keys:
                continue
            if question.id in held and question.id not in stale:
                done.add(question.id)
            elif cached := runs.find_answer(self._store, keys[question.id]):
                runs.add_answer(self._store, name, question, cached)
                done.add(question.id)
        return done

    def _answer_image(self, name: str, questions: list[Question], wanted: dict[QuestionId, Question]) -> None:
        path = self._benchmark.image_path(name)
        try:
            data = self._benchmark.read_image(name)
            image = decode_image(data, path)
        except EdgeHeronError as error:
            for key in wanted:
                self._fail(Failed(key, str(error)))
            return
        keys = self._keys(data, questions)  # of the very bytes that were decoded
        conversations = {question.id: question_about(image, question.text) for question in questions}
        for event in self._engine.generate(conversations, wanted, self._options.decoding):
            if isinstance(event, Failed):
                self._fail(event)
            elif isinstance(event, Answered):
                stored = StoredAnswer(keys[event.question_id], event.answer.text, event.answer)
                with self._store.transaction():
                    runs.add_answer(self._store, self._summary.name, wanted[event.question_id], stored)
                    self._summary.answered += 1
                    if event.answer.timing.decode_ms is not None:  # or a server did the work
                        self._record_device()
                self._summary.cut_off += event.answer.stop_reason != "stop"
                self._on_event(event)
                self._show_progress()
            else:
                self._on_event(event)

    def _record_device(self) -> None:
        reading = asdict(self._meter.reading())
        figures = DeviceMeasurement(**reading, answers=self._summary.answered, versions=_versions())
        save_device_measurement(self._store, self._summary.name, self._measurement_id, figures)

    def _fail(self, event: Failed) -> None:
        self._summary.failures[event.question_id] = event.reason
        self._on_event(event)
        self._show_progress()

    def _show_progress(self) -> None:
        summary = self._summary
        done = summary.answered + len(summary.failures)
        self._on_event(Progress("Answering", done, summary.questions - summary.cached, overall=True))


@functools.cache
def _versions() -> dict[str, str]:
    found = {name: version(name) for name in ("edge-heron", "llama-cpp-python", "pillow")}
    runtime = sys.modules.get("onnxruntime")  # whichever of its packages is installed
    return found | ({"onnxruntime": runtime.__version__} if runtime else {})
