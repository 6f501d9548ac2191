"""The peer of perf.heron_7b: both libraries at their defaults, with each image read once, on format 1.

Only what correctness needs is borrowed from edge-heron: the pixels, the prompt and xPos.
"""

import sys
from pathlib import Path

import llama_cpp
import numpy as np
import onnxruntime
from PIL import Image

from edge_heron.benchmarks.load import load_benchmark
from edge_heron.device.hardware import usable_cores
from edge_heron.runtime.arrays import Segment
from edge_heron.runtime.families.frontend import open_frontend
from edge_heron.runtime.llama.native import native_call
from edge_heron.runtime.llama.xpos import XPosHook
from edge_heron_models.heron_git import HeronGitSpec
from edge_heron_models.manifest import DECODER_FILE, ENCODER_FILE, MANIFEST_FILE, Manifest
from edge_heron_models.spec import BaseSpec
from perf.workload import answer_lengths, answer_tokens, first_questions


class PlainDecoder:
    def __init__(self, path: Path, spec: BaseSpec) -> None:
        model = llama_cpp.llama_model_load_from_file(bytes(path), llama_cpp.llama_model_default_params())
        assert model is not None
        assert spec.xpos is not None
        self._hidden, heads = llama_cpp.llama_model_n_embd(model), llama_cpp.llama_model_n_head(model)
        self._hook = XPosHook(spec.xpos, llama_cpp.llama_model_n_layer(model), heads, self._hidden // heads)
        params = llama_cpp.llama_context_default_params()
        params.n_ctx, params.cb_eval = spec.context_length, self._hook.callback
        params.n_threads = params.n_threads_batch = usable_cores()
        context = llama_cpp.llama_init_from_model(model, params)
        assert context is not None
        self._context, self._chunk, self._position = context, params.n_ubatch, 0

    def keep(self, tokens: int) -> None:
        memory = llama_cpp.llama_get_memory(self._context)
        assert memory is not None
        llama_cpp.llama_memory_seq_rm(memory, 0, tokens, -1)
        self._position = tokens

    def read(self, segment: Segment) -> None:
        for start in range(0, len(segment), self._chunk):
            chunk = segment[start : start + self._chunk]
            batch = llama_cpp.llama_batch_init(len(chunk), 0 if isinstance(chunk, list) else self._hidden, 1)
            batch.n_tokens, positions = len(chunk), range(self._position, self._position + len(chunk))
            for row, position in enumerate(positions):
                batch.pos[row], batch.n_seq_id[row], batch.seq_id[row][0] = position, 1, 0
                batch.logits[row] = isinstance(chunk, list) and row == len(chunk) - 1
                if isinstance(chunk, list):
                    batch.token[row] = chunk[row]
            if not isinstance(chunk, list):
                np.ctypeslib.as_array(batch.embd, chunk.shape)[:] = chunk
            with native_call() as call:
                self._hook.begin(positions, call)
                assert llama_cpp.llama_decode(self._context, batch) == 0
            self._hook.finish()
            llama_cpp.llama_batch_free(batch)
            self._position += len(chunk)


def main(folder: Path, bench: str, images: int) -> None:
    spec = Manifest.model_validate_json((folder / MANIFEST_FILE).read_bytes()).model
    assert isinstance(spec, HeronGitSpec)
    frontend, benchmark, questions = (
        open_frontend(spec, folder),
        load_benchmark(bench),
        first_questions(bench, images),
    )
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = usable_cores()
    encoder = onnxruntime.InferenceSession(folder / ENCODER_FILE, options)
    with native_call():
        decoder = PlainDecoder(folder / DECODER_FILE, spec)
    held, image_tokens = None, 0
    for question, length in zip(questions, answer_lengths(questions).values(), strict=True):
        if held != question.image:
            tiles = frontend.tiles(Image.open(benchmark.image_path(question.image)).convert("RGB"))
            decoder.keep(0)
            decoder.read(encoder.run(None, {"pixel_values": tiles.pixels})[0][0])
            held, image_tokens = question.image, tiles.prefix_tokens
        decoder.keep(image_tokens)
        decoder.read(frontend.prompt_ids(question.text))
        for token in answer_tokens(length)[:-1]:
            decoder.read([token])


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2], int(sys.argv[3]))
