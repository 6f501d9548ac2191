"""Timing what an application sees: one question on a new image, alone."""

import time
from collections.abc import Mapping, Sequence
from contextlib import closing

import numpy as np

from edge_heron.benchmarks.benchmark import Benchmark
from edge_heron.device.hardware import hardware_for
from edge_heron.device.memory import return_large_blocks
from edge_heron.device.meter import Meter, OthersLoad
from edge_heron.engines.engine import Engine
from edge_heron.events import Confirm, Failed, Listener, Progress, Text, ignore
from edge_heron.files.images import ImageError
from edge_heron.jobs.ask import QuestionError
from edge_heron.jobs.prepare import open_model
from edge_heron.records.decoding import Decoding
from edge_heron.records.measurements import Latency
from edge_heron.records.messages import question_about
from edge_heron.records.model import Model
from edge_heron.records.questions import Question, by_image
from edge_heron_models.errors import EdgeHeronError
from edge_heron_models.hashing import content_key

MOST_SAMPLES = 12
_FEWEST_SAMPLES, _ENOUGH_S = 3, 20.0
_NOTCH = 1.57  # a median's 95 % interval is this many interquartile ranges, over the root of the count
_HOT_C, _BUSY_SHARE = 85.0, 0.15


def sample_questions(questions: Sequence[Question]) -> list[Question]:
    """One on each of some images, so that neither the first images nor first questions are favoured."""
    groups = sorted(by_image(questions).items(), key=lambda item: content_key(item[0]))[:MOST_SAMPLES]
    return [group[number % len(group)] for number, (_, group) in enumerate(groups)]


def conditions(
    model: Model,
    fingerprint: str,
    decoding: Decoding,
    questions: Sequence[Question],
    pictures: Mapping[str, str],
) -> str:
    """All that a latency depends on."""
    asked = [(question.text, *map(pictures.get, question.images)) for question in questions]
    subject = (fingerprint, model.tiling, model.max_image_tokens, decoding.settings())
    return content_key(hardware_for(model).conditions(), subject, asked)


def measure_latency(
    model: Model,
    benchmark: Benchmark,
    questions: Sequence[Question],
    conditions: str,
    decoding: Decoding,
    *,
    on_event: Listener,
    confirm: Confirm | None,
) -> Latency:
    """Meant for a new process. It shares no embeddings, so each figure is the time that passed."""
    meter = Meter()
    load = OthersLoad()
    times = []
    errors = []
    warm = None
    start = time.perf_counter()
    with meter.running(), closing(open_model(model, ignore, confirm)) as engine:
        on_event(Progress("Timing single questions", 0, len(questions)))
        for question in questions:
            try:
                if warm is None:
                    _ask(engine, benchmark, question, decoding, unseen=True)
                    warm = time.perf_counter()
                    return_large_blocks()  # as `serve` does, at some cost in time
                times.append(_ask(engine, benchmark, question, decoding))
            except (ImageError, QuestionError) as error:  # which the run reports
                errors.append(f"question {question.id}: {error}")
            if warm and len(times) >= _FEWEST_SAMPLES and time.perf_counter() - warm > _ENOUGH_S:
                break
        if not (times and warm):
            raise EdgeHeronError(errors[0])
        reading = meter.reading()
        busy = load.share()
    on_event(Progress("Timing single questions", len(questions), len(questions)))
    (first, whole), (first_p95, whole_p95) = np.percentile(times, [50, 95], axis=0).tolist()
    doubts = []
    if busy > _BUSY_SHARE:
        doubts.append(f"other programs took {busy:.0%} of the processor")
    if (heat := reading.max_temperature_c or 0) >= _HOT_C:
        doubts.append(f"the device reached {heat:.0f} °C")
    return Latency(
        answer_s=whole,
        answer_p95_s=whole_p95,
        first_token_s=first,
        first_token_p95_s=first_p95,
        cold_start_s=warm - start,
        samples=len(times),
        conditions=conditions,
        peak_memory_bytes=reading.peak_memory_bytes,
        unsteady=" and ".join(doubts) or None,
        noise_s=_NOTCH * float(np.ptp(np.percentile(times, [25, 75], axis=0)[:, 1])) / len(times) ** 0.5,
    )


def _ask(
    engine: Engine, benchmark: Benchmark, question: Question, decoding: Decoding, unseen: bool = False
) -> tuple[float, float]:
    """The seconds to the first text, and to the end."""
    start, first = time.perf_counter(), None
    images = [benchmark.open_image(name) for name in question.images]
    if unseen:  # so that the next question cannot reuse its prefix
        images = [image.point(lambda value: value ^ 8) for image in images]
    conversation = question_about(images, decoding.asked(question.text), decoding.system)
    for event in engine.generate({0: conversation}, {0}, decoding):  # unconstrained, as `serve` answers
        if isinstance(event, Failed):
            raise QuestionError(event.reason)
        if isinstance(event, Text) and first is None:
            first = time.perf_counter() - start
    whole = time.perf_counter() - start
    return first or whole, whole
