"""Each quantization's drift from the reference, along the same answers to the benchmark's own questions.

The answers are read, not generated, so the reference makes a few passes for each image and can stay on disk.
"""

import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from pathlib import Path

import numpy as np

from edge_heron.benchmarks.benchmark import Benchmark
from edge_heron.device.hardware import Hardware
from edge_heron.events import Listener, Progress
from edge_heron.files.disk import write_whole
from edge_heron.files.image_decoding import decode_image
from edge_heron.records.questions import QuestionId, by_image
from edge_heron.runtime.arrays import Floats, Segment
from edge_heron.runtime.families.lookup import open_frontend
from edge_heron.runtime.llama.decoder import Decoder, TokenInput
from edge_heron.runtime.vision.encoder import Encoder
from edge_heron_convert.drift import LogitDrift
from edge_heron_models.bundle import Bundle
from edge_heron_models.hashing import content_key
from edge_heron_models.jsonfile import read_object
from edge_heron_models.manifest import DECODER_FILE, ENCODER_FILE

TOKENS_PER_ANSWER = 64
Exchange = tuple[list[int], list[int]]
"""A prompt's tokens, and its answer's."""


def measure_drift(
    reference: Bundle,
    others: Mapping[str, Bundle],
    benchmark: Benchmark,
    answers: Mapping[QuestionId, Sequence[int]],
    hardware: Hardware,
    tiling: bool,
    notes: Path,
    on_event: Listener,
) -> dict[str, LogitDrift]:
    """Each image's figures are kept in the file `notes`, so that a sweep resumes where it stopped."""
    frontend = open_frontend(reference.manifest.model, reference.folder, tiling)
    known, totals = read_object(notes) if notes.exists() else {}, {name: LogitDrift() for name in others}
    groups, encoder = by_image(q for q in benchmark.questions if q.id in answers), None
    for done, (image, questions) in enumerate(groups.items()):
        data = benchmark.read_image(image)
        exchanges = [
            (frontend.prompt_ids(q.text), list(answers[q.id][:TOKENS_PER_ANSWER])) for q in questions
        ]
        subject = content_key(reference.fingerprint, hashlib.sha256(data).hexdigest(), exchanges, tiling)
        keys = {name: content_key(subject, bundle.fingerprint) for name, bundle in others.items()}
        if missing := [name for name in others if keys[name] not in known]:
            on_event(Progress("Measuring drift", done, len(groups)))
            tiles = frontend.tiles(decode_image(data, benchmark.image_path(image)))
            encoder = encoder or Encoder(reference.folder / ENCODER_FILE, hardware)
            prefix = frontend.prefix(tiles, encoder.encode_all(tiles.pixels))
            truth = list(_logits(reference, prefix, exchanges, hardware))
            for name in missing:
                drift, same = LogitDrift(), others[name].fingerprint == reference.fingerprint
                for expected, actual in zip(
                    truth, truth if same else _logits(others[name], prefix, exchanges, hardware), strict=True
                ):
                    drift.add(expected, actual)
                known[keys[name]] = [drift.tokens, drift.agreeing, drift.total_kl]
            write_whole(notes, json.dumps(known))
            if done + 1 == len(groups):
                on_event(Progress("Measuring drift", len(groups), len(groups)))
        for name, total in totals.items():
            tokens, agreeing, kl = known[keys[name]]
            total.tokens, total.agreeing, total.total_kl = (
                total.tokens + tokens,
                total.agreeing + agreeing,
                total.total_kl + kl,
            )
    return totals


def _logits(
    bundle: Bundle, prefix: list[Segment], exchanges: list[Exchange], hardware: Hardware
) -> Iterator[Floats]:
    """For each answer, the logits that predict its tokens."""
    with closing(
        Decoder(bundle.folder / DECODER_FILE, bundle.manifest.model.xpos, hardware, keep_mapped=True)
    ) as decoder:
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
