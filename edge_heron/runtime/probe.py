"""A probe: a picture and a few sequences, with what they gave on a CPU in its plainest mode.

A bundle's was recorded where it was made. For any other model, it is recorded on the device itself.
"""

import ctypes
import timeit
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field, fields, replace
from functools import partial
from pathlib import Path
from time import perf_counter
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from edge_heron.device.hardware import Hardware
from edge_heron.runtime.arrays import Floats
from edge_heron.runtime.chat import ChatFormat
from edge_heron.runtime.families.frontend import Frontend, open_frontend
from edge_heron.runtime.llama.decoder import PLAINEST, Decoder
from edge_heron.runtime.llama.gguf_chat import GgufChat
from edge_heron.runtime.llama.graph import Observer
from edge_heron.runtime.llama.native import Tensor, ggml
from edge_heron.runtime.vision.mtmd import Projector
from edge_heron.runtime.weights import Weights
from edge_heron_models.errors import EdgeHeronError, one_line

if TYPE_CHECKING:
    from edge_heron.runtime.vision.encoder import Encoder

Nudge = Callable[[Floats], Floats]
_PREFIX_ROWS = 40  # GPUs choose other kernels above 32 tokens, for a few, and for one; the probe meets each
# Real text, since after random tokens a trained model's logits hang on the least rounding.
_QUESTIONS = ("これは何？", "What colour is it?", "How many?")
_PASSAGE = (
    "A small shop stands by the station. Its shelves hold rice, green tea, apples and fresh bread, and each "
    "has a white tag that gives the price in yen. The owner opens at nine, and closes at six in the evening."
)
_LOGIT_COLUMNS = 2048
_TIMED_RUNS = 2
_MMPROJ_IMAGE_SIZE = (224, 224)
# Any change of arithmetic rounds the 8-bit activations anew, and so does this much noise in the input.
_NUDGE, _NOISE_ALLOWED, _LEAST_LIMIT = 1e-3, 3.0, 0.02


def _nothing() -> Floats:
    return np.empty(0, np.float32)


@dataclass(frozen=True)
class Probe:
    """The fields are the arrays of a bundle's file. One that is recorded on the device has only one half."""

    image: NDArray[np.uint8] = field(
        default_factory=lambda: np.random.default_rng(0).integers(0, 256, (6, 6, 3), np.uint8)
    )
    embeddings: Floats = field(default_factory=_nothing)
    """Some of the image's. An ONNX encoder's are also the decoder's prefix, so each is tested alone."""
    embedding_limit: float = 0
    tokens: NDArray[np.int64] = field(default_factory=lambda: np.empty(0, np.int64))
    """Those before the image, and then a row for each sequence, all padded with -1."""
    logits: Floats = field(default_factory=_nothing)
    logit_limit: float = 0

    def save(self, path: Path) -> None:
        np.savez(path, **{each.name: getattr(self, each.name) for each in fields(self)})

    def pixels(self, weights: Weights) -> Floats:
        """What the encoder is given."""
        image = Image.fromarray(self.image)
        if weights.spec is None:
            return np.asarray(image.resize(_MMPROJ_IMAGE_SIZE), np.float32)
        return np.asarray(_frontend(weights).tiles(image).pixels[0])

    def error(self, part: "Encoder | Projector | Decoder", weights: Weights) -> float:
        if isinstance(part, Decoder):
            prefix = self.embeddings if weights.spec else _nothing()
            return _error(self.logits, _logits(part, weights, self.tokens, prefix))
        return _error(self.embeddings, _embeddings(part, self.pixels(weights)))

    def encoder_ms(self, encoder: Any, weights: Weights) -> float:
        """For one tile. The best run counts, since other programs can only slow one."""
        encode = partial(_embeddings, encoder, self.pixels(weights))
        return 1000 * min(timeit.repeat(encode, timer=perf_counter, number=1, repeat=_TIMED_RUNS))


def load_probe(path: Path) -> Probe:
    try:
        with np.load(path) as arrays:
            return Probe(**{each.name: arrays[each.name][()] for each in fields(Probe)})
    except (ValueError, KeyError) as error:
        raise EdgeHeronError(f"{path} is not a probe ({one_line(error)}); convert the model again") from None


def record_encoder_probe(open_on_cpu: Callable[[], "Encoder | Projector"], weights: Weights) -> Probe:
    pixels = Probe().pixels(weights)
    with closing(open_on_cpu()) as encoder:
        rows, limit = _with_limit(lambda nudge: _embeddings(encoder, nudge(pixels)))
    return Probe(embeddings=rows, embedding_limit=limit)


def record_text_probe(weights: Weights) -> Probe:
    """For the decoder alone. It needs no encoder, since the noise goes into its tokens' embeddings."""
    nudges: list[Nudge] = []
    with closing(_plain_decoder(weights, lambda node, ask: _nudge_tokens(node, ask, nudges[-1]))) as decoder:
        chat: ChatFormat = (
            _frontend(weights) if weights.spec else GgufChat(decoder.model, weights.path, weights.chat_rules)
        )
        images = 1 if weights.spec else 0  # Heron-GIT has no prompt without one
        tokens = _padded([chat.question_prompt(text, None, images).ids for text in (_PASSAGE, *_QUESTIONS)])

        def compute(nudge: Nudge) -> Floats:
            nudges.append(nudge)
            return _logits(decoder, weights, tokens, _nothing())

        rows, limit = _with_limit(compute)
    return Probe(tokens=tokens, logits=rows, logit_limit=limit)


def record_probe(weights: Weights, same_encoder: Probe | None = None) -> Probe:
    """A bundle's, with both halves."""
    path = weights.encoder
    assert path is not None
    if weights.spec is None:
        text = record_text_probe(weights)
        if same_encoder is None:
            with closing(_plain_decoder(weights)) as decoder:
                threads = Hardware("cpu").thread_count()
                on_cpu = partial(Projector, path, decoder, weights.resizing, False, threads)
                same_encoder = record_encoder_probe(on_cpu, weights)
        return replace(text, embeddings=same_encoder.embeddings, embedding_limit=same_encoder.embedding_limit)
    from edge_heron.runtime.vision.encoder import Encoder

    probe = same_encoder or record_encoder_probe(lambda: Encoder(path, Hardware("cpu")), weights)
    frontend = _frontend(weights)
    before, after = frontend.tiles(Image.fromarray(probe.image)).marks
    prompts = [frontend.question_prompt(question) for question in _QUESTIONS]
    tokens = _padded([[*prompts[0].prefix[0], *before], *([*after, *prompt.ids] for prompt in prompts)])
    with closing(_plain_decoder(weights)) as decoder:
        rows, limit = _with_limit(lambda nudge: _logits(decoder, weights, tokens, nudge(probe.embeddings)))
    return replace(probe, tokens=tokens, logits=rows, logit_limit=limit)


def _error(expected: Floats, found: Floats) -> float:
    """Each row's error as a share of its spread, in the root mean square."""
    error = float(np.sqrt(((found - expected).var(axis=1) / expected.var(axis=1)).mean()))
    return error if np.isfinite(error) else np.inf


def _with_limit(compute: Callable[[Nudge], Floats]) -> tuple[Floats, float]:
    """A result, and the error to allow in it. `compute` passes its input through the function given."""
    exact = compute(np.asarray)
    chance = np.random.default_rng(0)

    def nudge(given: Floats) -> Floats:
        return np.asarray(given * (1 + _NUDGE * chance.standard_normal(given.shape, np.float32)))

    return exact, _LEAST_LIMIT + _NOISE_ALLOWED * max(_error(exact, compute(nudge)) for _ in range(2))


def _frontend(weights: Weights) -> Frontend:
    assert weights.spec is not None
    return open_frontend(weights.spec, weights.folder, tiling=False)


def _plain_decoder(weights: Weights, observer: Observer | None = None) -> Decoder:
    path, cpu = weights.decoder[0], Hardware("cpu")
    return Decoder(
        path, weights.xpos, cpu, keep_mapped=True, observer=observer, few_logits=True, mode=PLAINEST
    )


def _padded(rows: list[list[int]]) -> NDArray[np.int64]:
    return np.array([row + [-1] * (max(map(len, rows)) - len(row)) for row in rows])


def _nudge_tokens(node: int, ask: bool, nudge: Nudge) -> bool:
    library = ggml()
    is_lookup = library.ggml_op_desc(node) == b"GET_ROWS"
    wanted = is_lookup and library.ggml_get_name(Tensor.from_address(node).src[0]) == b"token_embd.weight"
    if wanted and not ask:
        data = ctypes.cast(Tensor.from_address(node).data, ctypes.POINTER(ctypes.c_float))
        rows = np.ctypeslib.as_array(data, (library.ggml_nbytes(node) // 4,))
        rows[:] = nudge(rows)
    return bool(wanted or not ask)


def _embeddings(encoder: "Encoder | Projector", pixels: Floats) -> Floats:
    if isinstance(encoder, Projector):
        rows = encoder.encode_one_view(Image.fromarray(pixels.round().clip(0, 255).astype(np.uint8)))
    else:
        rows = encoder.encode(pixels)
    return np.asarray(rows[np.linspace(0, len(rows) - 1, _PREFIX_ROWS).round().astype(int)])


def _logits(decoder: Decoder, weights: Weights, tokens: NDArray[np.int64], image: Floats) -> Floats:
    """All but the last two tokens of every sequence at once, then one more of each, then one alone."""
    before, *texts = (row[row >= 0].tolist() for row in tokens)
    if weights.xpos:
        decoder.xpos_stretch = max(1, round(1.5 * weights.xpos.scale_base / (len(image) or len(before))))
    try:
        list(decoder.prefill([before, image], sum(map(len, texts))))
        rows = [decoder.rows(sequence, text, 3) for sequence, text in enumerate(texts)]
        for sequence in range(len(rows)):
            decoder.fork(sequence)
        reads = [[row for each in rows for row in each[:-2]], [each[-2] for each in rows], rows[0][-1:]]
        logits: Floats = np.stack([row for read in reads for row in decoder.read(read)])
    finally:
        decoder.xpos_stretch = 1
    return logits[:, :: max(1, logits.shape[1] // _LOGIT_COLUMNS)]
