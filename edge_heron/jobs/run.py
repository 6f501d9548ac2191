"""Answering a benchmark: skip what is cached, and commit each new answer as it ends."""

import functools
import hashlib
import secrets
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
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
from edge_heron.jobs.refresh import stale_notice
from edge_heron.jobs.run_names import claim_name
from edge_heron.records.answers import Decoding
from edge_heron.records.measurements import DeviceMeasurement
from edge_heron.records.messages import question_about
from edge_heron.records.questions import Question, QuestionId, by_image, id_order
from edge_heron.records.runs import BenchmarkSource, Run, RunInputs, StoredAnswer
from edge_heron.runtime.vision.shared import SharedEmbeddings
from edge_heron.store import runs
from edge_heron.store.database import Store
from edge_heron.store.inputs import run_inputs, save_inputs
from edge_heron.store.integrity import verify
from edge_heron.store.measurements import drop_measurements, inherit_measurements, save_device_measurement
from edge_heron.store.questions import path_text
from edge_heron_models.errors import EdgeHeronError
from edge_heron_models.hashing import content_key


@dataclass(frozen=True)
class RunOptions:
    name: str | None = None
    limit: int | None = None
    """Answer only this many questions, from the first."""
    decoding: Decoding = field(default_factory=Decoding)
    replace: bool = False
    """Let `name` pass from another model, benchmark or settings to these."""
    shard: tuple[int, int] = (1, 1)
    """K of N, from 1. Images are dealt in turn, and each keeps all its questions."""
    source: BenchmarkSource | None = None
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
    """Questions of a kind that the model cannot take, such as those with several images."""


def run_benchmark(
    store: Store, engine: Engine, benchmark: Benchmark, options: RunOptions, on_event: Listener = ignore
) -> RunSummary:
    verify(store)
    if options.decoding.overlap and engine.identity.info.family in ("gguf", "served"):
        raise EdgeHeronError("`overlap` is for bundles; drop it")
    limit = options.decoding.max_new_tokens or benchmark.max_new_tokens
    options = replace(options, decoding=replace(options.decoding, max_new_tokens=limit))
    with claim_name(
        store, engine.identity, benchmark, options.decoding, options.name, options.replace
    ) as run:
        return _Runner(store, engine, benchmark, options, on_event).run(run)


class _Runner:
    def __init__(
        self, store: Store, engine: Engine, benchmark: Benchmark, options: RunOptions, on_event: Listener
    ) -> None:
        self._store, self._engine, self._benchmark = store, engine, benchmark
        self._options, self._listener = options, on_event
        self._meter, self._measurement_id = Meter(), secrets.token_hex(8)
        self._open: dict[QuestionId, tuple[Question, str]] = {}  # asked and not ended, with the cache key
        self._stand_ins: Mapping[str, Image.Image] = {}  # by the digest of the file
        number, count = options.shard
        # By id, so that sorting a table changes neither a shard nor a batch.
        by_id = sorted(benchmark.questions, key=lambda question: id_order(question.id))
        images = set(list(by_image(by_id))[number - 1 :: count])
        self._groups = {q.images: list[Question]() for q in benchmark.questions if q.image in images}
        for question in (question for question in by_id if question.image in images):
            self._groups[question.images].append(question)
        self._chosen = {q.id for q in benchmark.questions[: options.limit] if q.image in images}

    def run(self, run: Run) -> RunSummary:
        keys, pictures = dict[QuestionId, str](), dict[str, str]()
        for names, questions in self._groups.items():
            with suppress(ImageError):  # reported when its turn comes
                digests = [_digest(self._benchmark.read_image(name)) for name in names]
                keys |= self._keys(digests, questions)
                pictures.update(zip(names, digests, strict=True))
        with self._store.transaction():
            done = self._take_from_cache(run.name, keys)
            known, folder = run_inputs(self._store, run.name), path_text(self._benchmark.images)
            save_inputs(
                self._store, run.name, RunInputs(folder, known.pictures | pictures, self._options.source)
            )
        self._summary = RunSummary(run.name, len(self._chosen), cached=len(done))
        chosen = tuple(q.id for q in self._benchmark.questions if q.id in self._chosen)
        self._on_event(Started(run.name, chosen, frozenset(done)))
        if notice := stale_notice(self._store, run):
            self._on_event(notice)
        if seen := len(set(pictures.values()) & set(self._engine.identity.calibration_images)):
            self._on_event(
                Notice(f"Warning: this model was calibrated on {seen} of these images, which may flatter it")
            )
        work = {
            names: wanted
            for names, questions in self._groups.items()
            if (wanted := {q.id: q for q in questions if q.id in self._chosen and q.id not in done})
        }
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
        return self._summary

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
        digest = _digest(data)
        return digest, self._stand_ins.get(digest) or decode_image(data, self._benchmark.image_path(name))

    def _keys(self, digests: list[str], questions: list[Question]) -> dict[QuestionId, str]:
        model, settings = self._engine.identity.fingerprint, self._options.decoding.settings()
        return {q.id: content_key(model, *digests, self._engine.prompt(q.text), settings) for q in questions}

    def _take_from_cache(self, name: str, keys: dict[QuestionId, str]) -> set[QuestionId]:
        held = runs.run_answers(self._store, name)
        # An image that cannot be read just now is no evidence against its answers.
        stale = {key for key, answer in held.items() if keys.get(key, answer.key) != answer.key}
        runs.drop_answers(self._store, name, stale)
        if stale:
            drop_measurements(self._store, name, ["drift"])
        done = set()
        for question in self._benchmark.questions:
            if question.id not in self._chosen or question.id not in keys:
                continue
            if question.id in held and question.id not in stale:
                done.add(question.id)
            elif cached := runs.find_answer(self._store, keys[question.id]):
                runs.add_answer(self._store, name, question, cached)
                done.add(question.id)
        if done - held.keys():
            inherit_measurements(self._store, name)
        return done

    def _answer_images(self, names: tuple[str, ...], wanted: dict[QuestionId, Question]) -> None:
        questions, decoding = self._groups[names], self._options.decoding
        try:
            opened = [self._open_image(name) for name in names]
        except EdgeHeronError as error:
            for key in wanted:
                self._fail(Failed(key, str(error)))
            return
        keys, images = self._keys([digest for digest, _ in opened], questions), [image for _, image in opened]
        conversations = {
            q.id: question_about(images, decoding.asked(q.text), decoding.system) for q in questions
        }
        letters = {q.id: q.letters for q in questions if q.options}
        self._open |= {key: (question, keys[key]) for key, question in wanted.items()}
        self._take(self._engine.generate(conversations, wanted, decoding, letters))

    def _take(self, events: Iterator[Event]) -> None:
        for event in events:
            if isinstance(event, Failed):
                self._fail(event)
            elif isinstance(event, Answered):
                question, key = self._open.pop(event.question_id)
                stored = StoredAnswer(key, event.answer.text, event.answer)
                with self._store.transaction():
                    runs.add_answer(self._store, self._summary.name, question, stored)
                    self._summary.answered += 1
                    if event.answer.timing.decode_ms is not None:  # or a server did the work
                        self._record_device()
                self._summary.cut_off += event.answer.stop_reason != "stop"
                self._on_event(event)
                self._show_progress()
            else:
                self._on_event(event)

    def _record_device(self) -> None:
        reading, shared = self._meter.reading(), self._options.shared
        if shared and reading.joules:  # the encoding that it was spared counts, at the power of the rest
            reading = replace(reading, joules=reading.joules * (1 + shared.saved_s / reading.seconds))
        figures = DeviceMeasurement(**asdict(reading), answers=self._summary.answered, versions=_versions())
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


def _digest(image: bytes) -> str:
    return hashlib.sha256(image).hexdigest()


@functools.cache
def _versions() -> dict[str, str]:
    found = {name: version(name) for name in ("edge-heron", "llama-cpp-python", "pillow")}
    runtime = sys.modules.get("onnxruntime")  # whichever of its packages is installed
    return found | ({"onnxruntime": runtime.__version__} if runtime else {})
