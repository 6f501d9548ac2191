"""An mmproj file, on llama.cpp's multimodal library (mtmd)."""

import ctypes
import os
import re
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import llama_cpp
import numpy as np
from llama_cpp import mtmd_cpp as mtmd
from PIL import Image

from edge_heron.events import Event, Progress
from edge_heron.runtime.arrays import Floats
from edge_heron.runtime.chat import Group
from edge_heron.runtime.images import free_if_single_use, pixel_strips
from edge_heron.runtime.llama.decoder import PREFIX_SEQUENCE, Decoder
from edge_heron.runtime.llama.gguf_chat import IMAGE_MARKER
from edge_heron.runtime.llama.native import collect_log, native_call
from edge_heron.runtime.stopwatch import Stopwatch
from edge_heron.runtime.vision.embeddings import Encoded
from edge_heron.runtime.vision.vision import ENCODING, Layout
from edge_heron_models.errors import EdgeHeronError


class ImageRefusedError(EdgeHeronError):
    """mtmd failed on this image, and may yet take others."""


@dataclass(frozen=True)
class _Chunk:
    """A stretch of the prefix: text, or one view of an image."""

    handle: mtmd.mtmd_input_chunk_p
    tokens: int
    text_ids: list[int] | None


class Projector:
    """Must be closed before the decoder, whose vocabulary it uses."""

    def __init__(
        self, path: Path, decoder: Decoder, on_gpu: bool, threads: int, max_image_tokens: int | None = None
    ) -> None:
        self._path = path
        self._width = llama_cpp.llama_model_n_embd_inp(decoder.model)
        params = mtmd.mtmd_context_params_default()
        params.use_gpu = on_gpu
        params.n_threads = threads
        params.print_timings = params.warmup = False
        if max_image_tokens:  # mtmd refuses a limit below its least
            params.image_min_tokens, params.image_max_tokens = 1, max_image_tokens
        with native_call() as call:
            mtmd.mtmd_helper_log_set(collect_log, ctypes.c_void_p(0))
            context = mtmd.mtmd_init_from_file(os.fsencode(path), decoder.model, params)
        if context is None:
            raise EdgeHeronError(
                f"llama.cpp cannot use {path} with this model: {call.cause()}; it may be incomplete, or "
                "another model's. Name the right `mmproj`, or `mmproj='none'` for text alone"
            )
        self._context = context
        if not mtmd.mtmd_support_vision(context):
            self.close()
            raise EdgeHeronError(f"{path} has no vision encoder")
        named = re.search(r"using (\S+) backend", "".join(call.log))
        self.backend: str = named[1] if named else "unknown" if on_gpu else "CPU"

    def close(self) -> None:
        with native_call():
            mtmd.mtmd_free(self._context)

    def layout(self, group: Group) -> Layout:
        with self._chunks(group.prefix, list(map(_bitmap, group.sizes))) as chunks:
            views = (chunk for chunk in chunks if chunk.text_ids is None)
            two_way = (v.tokens for v in views if mtmd.mtmd_decode_use_non_causal(self._context, v.handle))
            text_ids = [token for chunk in chunks for token in chunk.text_ids or ()]
            return Layout(sum(chunk.tokens for chunk in chunks), text_ids, max(two_way, default=0))

    def encode(self, image: Image.Image) -> Generator[Event, None, Encoded]:
        """The embeddings have the shape [tokens, hidden], with one view after another."""
        watch = Stopwatch()
        embeddings = []
        with self._chunks(IMAGE_MARKER, [_bitmap(image.size, image)]) as chunks:
            views = [chunk for chunk in chunks if chunk.text_ids is None]
            yield Progress(ENCODING, 0, len(views), minor=True)
            for view in watch.steps(map(self._encode_view, views)):
                embeddings.append(view)
                yield Progress(ENCODING, len(embeddings), len(views), minor=True)
        whole = np.concatenate(embeddings) if len(views) > 1 else embeddings[0]  # one is not copied
        return Encoded(whole, watch.ms, self.backend)

    def encode_one_view(self, image: Image.Image) -> Floats:
        with self._chunks(IMAGE_MARKER, [_bitmap(image.size, image)]) as chunks:
            return self._encode_view([chunk for chunk in chunks if chunk.text_ids is None][-1])

    def write(self, decoder: Decoder, group: Group, embeddings: Sequence[Floats]) -> Iterator[int]:
        """mtmd knows the positions and masks that each model wants."""
        images = iter(embeddings)
        unread: Floats = np.empty(0, np.float32)
        done = 0
        with self._chunks(group.prefix, list(map(_bitmap, group.sizes))) as chunks:
            for chunk in chunks:
                if chunk.text_ids is not None:
                    list(decoder.extend_prefix([chunk.text_ids]))
                else:
                    unread = unread if len(unread) else next(images).reshape(-1, self._width)
                    self._write_view(decoder, chunk, np.ascontiguousarray(unread[: chunk.tokens]))
                    unread = unread[chunk.tokens :]
                done += chunk.tokens
                yield done

    @contextmanager
    def _chunks(self, text: str, bitmaps: list[mtmd.mtmd_bitmap_p]) -> Iterator[list[_Chunk]]:
        """`text` holds the marker once for each bitmap. The bitmaps are freed."""
        data = text.encode()
        chunks = mtmd.mtmd_input_chunks_init()
        assert chunks is not None
        try:
            with native_call() as call:
                words = mtmd.mtmd_input_text(data, len(data), False, True)
                array = (mtmd.mtmd_bitmap_p_ctypes * len(bitmaps))(*bitmaps)
                status = mtmd.mtmd_tokenize(self._context, chunks, ctypes.pointer(words), array, len(bitmaps))
                for bitmap in bitmaps:  # the chunks have their own pixels
                    mtmd.mtmd_bitmap_free(bitmap)
            if status != 0:
                raise ImageRefusedError(f"{self._path} cannot take this image: {call.cause()}")
            yield [self._chunk(chunks, index) for index in range(mtmd.mtmd_input_chunks_size(chunks))]
        finally:
            mtmd.mtmd_input_chunks_free(chunks)

    def _chunk(self, chunks: mtmd.mtmd_input_chunks_p, index: int) -> _Chunk:
        handle = mtmd.mtmd_input_chunks_get(chunks, index)
        assert handle is not None
        count = mtmd.mtmd_input_chunk_get_n_tokens(handle)
        if mtmd.mtmd_input_chunk_get_type(handle) != mtmd.MTMD_INPUT_CHUNK_TYPE_TEXT:
            return _Chunk(handle, count, None)
        found = mtmd.mtmd_input_chunk_get_tokens_text(handle, ctypes.pointer(ctypes.c_size_t()))
        ids = list(found[:count]) if found else []
        if any(token < 0 for token in ids):  # llama.cpp would abort the process
            raise EdgeHeronError(f"{self._path} needs tokens that this model lacks; is it another's mmproj?")
        return _Chunk(handle, count, ids)

    def _encode_view(self, view: _Chunk) -> Floats:
        with native_call() as call:
            status = mtmd.mtmd_encode_chunk(self._context, view.handle)
        if status != 0:
            raise ImageRefusedError(f"llama.cpp failed to encode with {self._path}: {call.cause()}")
        address = mtmd.mtmd_get_output_embd(self._context)
        return np.ctypeslib.as_array(address, (view.tokens, self._width)).copy()

    def _write_view(self, decoder: Decoder, view: _Chunk, embeddings: Floats) -> None:
        assert len(embeddings) == view.tokens
        end = llama_cpp.llama_pos(decoder.position)
        with native_call() as call:
            status = mtmd.mtmd_helper_decode_image_chunk(
                self._context,
                decoder.context,
                view.handle,
                embeddings.ctypes.data_as(ctypes.POINTER(ctypes.c_float)),
                decoder.position,
                PREFIX_SEQUENCE,
                decoder.chunk_tokens,
                ctypes.pointer(end),
                mtmd.mtmd_helper_post_decode_callback(),
                None,
            )
        if status != 0:
            raise ImageRefusedError(
                f"llama.cpp failed to prefill the image (status {status}): {call.cause()}"
            )
        decoder.position = end.value


def _bitmap(size: tuple[int, int], image: Image.Image | None = None) -> mtmd.mtmd_bitmap_p:
    """Without an image, mtmd only counts the tokens."""
    data = None
    if image:
        pixels = bytearray()
        for strip in pixel_strips(image):
            pixels += strip
        free_if_single_use(image)  # before mtmd makes its own copies
        data = (ctypes.c_uint8 * len(pixels)).from_buffer(pixels)
    bitmap: mtmd.mtmd_bitmap_p | None = mtmd.mtmd_bitmap_init(*size, data)
    assert bitmap is not None
    return bitmap
