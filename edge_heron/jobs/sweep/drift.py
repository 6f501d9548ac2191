"""Each quantization's drift from the reference, along the same answers to the benchmark's own questions.

The answers are read, not generated, so the reference makes a few passes for each image and can stay on disk.
"""

import hashlib
import json
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from edge_heron.benchmarks.benchmark import Benchmark
from edge_heron.device.hardware import Hardware
from edge_heron.events import Listener, Progress, run_to_end
from edge_heron.files.disk import write_whole
from edge_heron.jobs.sweep.notes import DRIFT_NOTES, read_drift_notes
from edge_heron.records.answers import Decoding
from edge_heron.records.model import Model
from edge_heron.records.questions import Question, QuestionId, id_order
from edge_heron.runtime.arrays import Floats, Segment
from edge_heron.runtime.families.frontend import prefix_segments
from edge_heron.runtime.families.lookup import open_frontend
from edge_heron.runtime.llama.decoder import TokenInput
from edge_heron.runtime.self_test import SelfTest
from edge_heron.runtime.vision.embeddings import Embedder
from edge_heron.runtime.vision.shared import SharedEmbeddings
from edge_heron_convert.drift import LogitDrift
from edge_heron_models.bundle import Bundle, open_bundle
from edge_heron_models.hashing import content_key

TOKENS_PER_ANSWER, MOST_IMAGES = 64, 32
Exchange = tuple[list[int], list[int]]
"""A prompt's tokens, and its answer's."""


@dataclass(frozen=True)
class Reference:
    """An f16 bundle."""

    folder: Path
    notes: Path
    """The folder that keeps each image's figures, so that a sweep resumes where it stopped."""


def measure_drift(
    f16: Reference,
    models: Mapping[str, Model],
    benchmark: Benchmark,
    answers: Mapping[QuestionId, Sequence[int]],
    decoding: Decoding,
    shared: SharedEmbeddings,
    on_event: Listener,
) -> dict[str, LogitDrift]:
    """`models` differ only in their quantization."""
    settings, reference = next(iter(models.values())), open_bundle(f16.folder)
    hardware, others = (
        Hardware(settings.device, settings.threads),
        {n: open_bundle(Path(m.name)) for n, m in models.items()},
    )
    frontend = open_frontend(
        reference.manifest.model, reference.folder, settings.tiling, settings.max_image_tokens
    )
    known = read_drift_notes(f16.notes)
    totals = {name: LogitDrift() for name in others}
    groups = _spread([question for question in benchmark.questions if question.id in answers])
    with closing(Embedder(reference, SelfTest(reference, hardware).encoder, shared)) as embedder:
        for done, questions in enumerate(groups, 1):
            names = questions[0].images
            prompts = [
                frontend.question_prompt(decoding.asked(q.text), decoding.system, len(names))
                for q in questions
            ]
            exchanges = [
                (p.ids, list(answers[q.id][:TOKENS_PER_ANSWER]))
                for p, q in zip(prompts, questions, strict=True)
            ]
            digests = (hashlib.sha256(benchmark.read_image(name)).hexdigest() for name in names)
            later = filter(None, (settings.max_image_tokens, decoding.system))
            subject = content_key(reference.fingerprint, *digests, exchanges, settings.tiling, *later)
            keys = {name: content_key(subject, bundle.fingerprint) for name, bundle in others.items()}
            if missing := [name for name in others if keys[name] not in known]:
                on_event(Progress("Measuring drift", done - 1, len(groups)))
                tiles = [frontend.tiles(benchmark.open_image(name)) for name in names]
                prefix = prefix_segments(prompts[0].lead, tiles, list(map(embedder.embeddings, tiles)))
                truth = list(_logits(reference, prefix, exchanges, hardware))
                for name in missing:
                    drift, same = LogitDrift(), others[name].fingerprint == reference.fingerprint
                    theirs = truth if same else _logits(others[name], prefix, exchanges, hardware)
                    for expected, actual in zip(truth, theirs, strict=True):
                        drift.add(expected, actual)
                    known[keys[name]] = [drift.tokens, drift.agreeing, drift.total_kl]
                f16.notes.mkdir(parents=True, exist_ok=True)
                write_whole(f16.notes / DRIFT_NOTES, json.dumps(known))
                if done == len(groups):
                    on_event(Progress("Measuring drift", done, done))
            for name, total in totals.items():
                tokens, agreeing, kl = known[keys[name]]
                total.tokens += tokens
                total.agreeing += agreeing
                total.total_kl += kl
    return totals


def _spread(questions: list[Question]) -> list[list[Question]]:
    """The questions on some images from all over the benchmark. A few thousand tokens settle a mean KL."""
    groups: dict[tuple[str, ...], list[Question]] = {}
    for question in sorted(questions, key=lambda question: id_order(question.id)):
        groups.setdefault(question.images, []).append(question)
    return list(groups.values())[:: math.ceil(len(groups) / MOST_IMAGES)]


def _logits(
    bundle: Bundle, prefix: list[Segment], exchanges: list[Exchange], hardware: Hardware
) -> Iterator[Floats]:
    """For each answer, the logits that predict its tokens."""
    with closing(run_to_end(SelfTest(bundle, hardware).decoder(for_comparing=True))) as decoder:
        list(decoder.prefill(prefix, max(len(prompt) + len(answer) for prompt, answer in exchanges)))
        for prompt, answer in exchanges:
            tokens, size = prompt + answer[:-1], decoder.chunk_tokens
            rows = [
                TokenInput(token, decoder.position + i, 0, i >= len(prompt) - 1)
                for i, token in enumerate(tokens)
            ]
            decoder.fork(0)
            yield np.stack(
                [
                    row
                    for start in range(0, len(rows), size)
                    for row in decoder.read(rows[start : start + size])
                ]
            )
            decoder.drop(0)
