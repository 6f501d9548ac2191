"""A bundle's probe: a picture and a few sequences, with what they gave where the bundle was made."""

import timeit
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, fields, replace
from functools import partial
from pathlib import Path
from time import perf_counter

import numpy as np
from PIL import Image

from edge_heron.device.hardware import Hardware
from edge_heron.runtime.arrays import Floats
from edge_heron.runtime.families.lookup import open_frontend
from edge_heron.runtime.llama.decoder import Decoder, Mode, TokenInput
from edge_heron.runtime.vision.encoder import Encoder
from edge_heron_models.errors import EdgeHeronError, one_line
from edge_heron_models.families import ModelSpec
from edge_heron_models.manifest import DECODER_FILE, ENCODER_FILE

_PREFIX_ROWS = 40  # GPUs choose other kernels above 32 tokens, for a few, and for one; the probe meets each
# Real text, since after random tokens a trained model's logits hang on the least rounding.
_QUESTIONS = ("これは何？", "What colour is it?", "How many?")
_LOGIT_COLUMNS = 2048
_TIMED_RUNS = 2
# Any change of arithmetic rounds the 8-bit activations anew, and so does this much noise in the input.
_NUDGE, _NOISE_ALLOWED, _LEAST_LIMIT = 1e-3, 3.0, 0.02


@dataclass(frozen=True)
class Expected:
    rows: Floats
    limit: float

    def error(self, found: Floats) -> float:
        """Each row's error as a share of its spread, in the root mean square."""
        error = float(np.sqrt(((found - self.rows).var(axis=1) / self.rows.var(axis=1)).mean()))
        return error if np.isfinite(error) else np.inf

    @classmethod
    def measured(cls, compute: Callable[[Floats], Floats], given: Floats) -> "Expected":
        exact, chance = cls(compute(given), 0), np.random.default_rng(0)
        nudged = (given * (1 + _NUDGE * chance.standard_normal(given.shape, np.float32)) for _ in range(2))
        return cls(
            exact.rows, _LEAST_LIMIT + _NOISE_ALLOWED * max(exact.error(compute(each)) for each in nudged)
        )


@dataclass(frozen=True)
class Probe:
    """The fields are the arrays of its file."""

    image: np.typing.NDArray[np.uint8]
    embeddings: Floats
    """Some of the image's. They are also the decoder's prefix, so that each part is tested alone."""
    embedding_limit: float
    tokens: np.typing.NDArray[np.int64]
    """Those before the image, and then a row for each sequence, all padded with -1."""
    logits: Floats
    logit_limit: float

    def save(self, path: Path) -> None:
        np.savez(path, **{each.name: getattr(self, each.name) for each in fields(self)})

    def encoder_error(self, encoder: Encoder, spec: ModelSpec, folder: Path) -> float:
        found = _embeddings(encoder, _pixels(self.image, spec, folder))
        return Expected(self.embeddings, self.embedding_limit).error(found)

    def encoder_ms(self, encoder: Encoder, spec: ModelSpec, folder: Path) -> float:
        """For one tile. The best run counts, since other programs can only slow one."""
        encode = partial(encoder.encode, _pixels(self.image, spec, folder))
        return 1000 * min(timeit.repeat(encode, timer=perf_counter, number=1, repeat=_TIMED_RUNS))

    def decoder_error(self, decoder: Decoder, spec: ModelSpec) -> float:
        found = _logits(decoder, spec, self.tokens, self.embeddings)
        return Expected(self.logits, self.logit_limit).error(found)


def load_probe(path: Path) -> Probe:
    try:
        with np.load(path) as arrays:
            return Probe(**{each.name: arrays[each.name][()] for each in fields(Probe)})
    except (ValueError, KeyError) as error:
        raise EdgeHeronError(f"{path} is not a probe ({one_line(error)}); convert the model again") from None


def record_encoder_probe(folder: Path, spec: ModelSpec) -> Probe:
    """On the CPU. It has no logits yet, so it can test only an encoder."""
    image = np.random.default_rng(0).integers(0, 256, (6, 6, 3), np.uint8)
    with closing(Encoder(folder / ENCODER_FILE, Hardware("cpu"))) as encoder:
        seen = Expected.measured(partial(_embeddings, encoder), _pixels(image, spec, folder))
    return Probe(image, seen.rows, seen.limit, _tokens(image, spec, folder), np.empty(0, np.float32), 0)


def record_probe(folder: Path, spec: ModelSpec, same_encoder: Probe | None = None) -> Probe:
    """On the CPU, in the plainest mode. `folder` holds a bundle's files, and needs no manifest yet."""
    hardware = Hardware("cpu")
    probe = same_encoder or record_encoder_probe(folder, spec)
    plain = Mode(own_kernels=False, stepwise=True)
    with closing(
        Decoder(folder / DECODER_FILE, spec.xpos, hardware, keep_mapped=True, mode=plain)
    ) as decoder:
        read = Expected.measured(partial(_logits, decoder, spec, probe.tokens), probe.embeddings)
    return replace(probe, logits=read.rows, logit_limit=read.limit)


def _tokens(image: np.typing.NDArray[np.uint8], spec: ModelSpec, folder: Path) -> np.typing.NDArray[np.int64]:
    frontend = open_frontend(spec, folder, tiling=False)
    before, after = frontend.tiles(Image.fromarray(image)).marks
    prompts = [frontend.question_prompt(question) for question in _QUESTIONS]
    rows = [[*prompts[0].lead[0], *before], *([*after, *prompt.ids] for prompt in prompts)]
    return np.array([row + [-1] * (max(map(len, rows)) - len(row)) for row in rows])


def _pixels(image: np.typing.NDArray[np.uint8], spec: ModelSpec, folder: Path) -> Floats:
    pixels: Floats = open_frontend(spec, folder, tiling=False).tiles(Image.fromarray(image)).pixels[0]
    return pixels


def _embeddings(encoder: Encoder, pixels: Floats) -> Floats:
    rows = encoder.encode(pixels)
    return np.asarray(rows[np.linspace(0, len(rows) - 1, _PREFIX_ROWS).round().astype(int)])


def _logits(decoder: Decoder, spec: ModelSpec, tokens: np.typing.NDArray[np.int64], image: Floats) -> Floats:
    """All but the last two tokens of every sequence at once, then one more of each, then one alone."""
    lead, *texts = (row[row >= 0].tolist() for row in tokens)
    decoder.xpos_stretch = max(1, round(1.5 * spec.xpos.scale_base / len(image))) if spec.xpos else 1
    try:
        list(decoder.prefill([lead, image], sum(map(len, texts))))
        rows = [
            [
                TokenInput(token, decoder.position + n, sequence, n >= len(text) - 3)
                for n, token in enumerate(text)
            ]
            for sequence, text in enumerate(texts)
        ]
        for sequence in range(len(rows)):
            decoder.fork(sequence)
        first, size = [row for each in rows for row in each[:-2]], decoder.chunk_tokens
        reads = [
            *(first[n : n + size] for n in range(0, len(first), size)),
            [each[-2] for each in rows],
            rows[0][-1:],
        ]
        logits: Floats = np.stack([row for read in reads for row in decoder.read(read)])
    finally:
        decoder.xpos_stretch = 1
    return logits[:, :: max(1, spec.vocabulary // _LOGIT_COLUMNS)]
