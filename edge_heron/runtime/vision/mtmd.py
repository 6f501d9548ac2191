"""An mmproj file, on llama.cpp's multimodal library (mtmd)."""

import ctypes
import os
import re
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, contextmanager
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
from edge_heron.runtime.llama.chat_template import IMAGE_MARKER
from edge_heron.runtime.llama.decoder import PREFIX_SEQUENCE, Decoder
from edge_heron.runtime.llama.kernels import Kernels
from edge_heron.runtime.llama.native import collect_log, native_call
from edge_heron.runtime.resizing.image_rules import Resizing
from edge_heron.runtime.resizing.tiling import Size
from edge_heron.runtime.stopwatch import Stopwatch
from edge_heron.runtime.vision.embeddings import Encoded
from edge_heron.runtime.vision.vision import ENCODING, IMAGE_TOKEN, Layout
from edge_heron_models.errors import EdgeHeronError


class ImageRefusedError(EdgeHeronError):
    """mtmd failed on this image, and may yet take others."""


@dataclass(frozen=True)
class _View:
    """An image or one of its tiles, as mtmd holds it."""

    handle: mtmd.mtmd_input_chunk_p
    tokens: int


_Piece = list[int] | _View
"""A stretch of the prefix."""


class Projector:
    """Must be closed before the decoder, whose vocabulary it uses."""

    def __init__(
        self,
        path: Path,
        decoder: Decoder,
        resizing: Resizing,
        on_gpu: bool,
        threads: int,
        max_image_tokens: int | None = None,
        own_kernels: bool = False,
    ) -> None:
        """`own_kernels` puts edge-heron's products and attention under mtmd's graph. It is for the CPU."""
        self._path = path
        self._resizing = resizing
        self._limit = max_image_tokens
        self._width = llama_cpp.llama_model_n_embd_inp(decoder.model)
        params = mtmd.mtmd_context_params_default()
        params.use_gpu = on_gpu
        params.n_threads = threads
        params.print_timings = params.warmup = False
        params.image_min_tokens, params.image_max_tokens = resizing.mtmd_tokens
        self._kernels = Kernels() if own_kernels else None
        if self._kernels:
            params.cb_eval = self._kernels.callback
            params.cb_eval_user_data = self._kernels.state
        with native_call() as call:
            mtmd.mtmd_helper_log_set(collect_log, ctypes.c_void_p(0))
            context = mtmd.mtmd_init_from_file(os.fsencode(path), decoder.model, params)
        if context is None:
            self._close_kernels()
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
            self._close_kernels()

    def _close_kernels(self) -> None:
        if self._kernels:
            self._kernels.close()
        self._kernels = None

    def image_tokens(self, size: Size) -> int:
        with ExitStack() as stack:
            return sum(each.tokens for each in self._image(size, stack) if isinstance(each, _View))

    def layout(self, group: Group) -> Layout:
        with ExitStack() as stack:
            ids: list[int] = []
            at_once = 0
            for piece in self._prefix(group, stack):
                if isinstance(piece, _View):
                    ids += [IMAGE_TOKEN] * piece.tokens
                    at_once = max(at_once, piece.tokens if self._is_two_way(piece) else 0)
                else:
                    ids += piece
            return Layout(ids, at_once)

    def encode(self, image: Image.Image) -> Generator[Event, None, Encoded]:
        """The embeddings have the shape [tokens, hidden], with one view after another."""
        watch = Stopwatch()
        embeddings = []
        has_own_markup = self._resizing.between_views(image.size, self._limit) is not None
        resized = self._resizing.views(image, self._sizes(image.size), self._limit)
        bitmaps = [_bitmap(each.size, each) for each in resized]
        del resized
        free_if_single_use(image)  # before mtmd makes its own copies
        with ExitStack() as stack:
            views = []
            for bitmap in bitmaps:
                made = _views(stack.enter_context(self._chunks(IMAGE_MARKER, [bitmap])))
                views += made[-1:] if has_own_markup else made
            yield Progress(ENCODING, 0, len(views), minor=True)
            for view in watch.steps(map(self._encode_view, views)):
                embeddings.append(view)
                yield Progress(ENCODING, len(embeddings), len(views), minor=True)
        whole = np.concatenate(embeddings) if len(views) > 1 else embeddings[0]  # one is not copied
        return Encoded(whole, watch.ms, self.backend)

    def encode_one_view(self, image: Image.Image) -> Floats:
        with self._chunks(IMAGE_MARKER, [_bitmap(image.size, image)]) as chunks:
            return self._encode_view(_views(chunks)[-1])

    def write(self, decoder: Decoder, group: Group, embeddings: Sequence[Floats]) -> Iterator[int]:
        images = iter(embeddings)
        unread: Floats = np.empty(0, np.float32)
        done = 0
        with ExitStack() as stack:
            for piece in self._prefix(group, stack):
                if isinstance(piece, _View):
                    unread = unread if len(unread) else next(images).reshape(-1, self._width)
                    self._write_view(decoder, piece, np.ascontiguousarray(unread[: piece.tokens]))
                    unread = unread[piece.tokens :]
                    done += piece.tokens
                else:
                    list(decoder.extend_prefix([piece]) if done else decoder.read_lead(piece))
                    done += len(piece)
                yield done

    def _prefix(self, group: Group, stack: ExitStack) -> list[_Piece]:
        """With no pixels. The views last as long as `stack`."""
        pieces: list[_Piece] = []
        for text, size in zip(group.prefix.split(IMAGE_MARKER), group.sizes, strict=False):
            for piece in (*self._text(text), *self._image(size, stack)):
                if pieces and isinstance(piece, list) and isinstance(pieces[-1], list):
                    pieces[-1] += piece
                else:
                    pieces.append(piece)
        return pieces

    def _image(self, size: Size, stack: ExitStack) -> list[_Piece]:
        markup = self._resizing.between_views(size, self._limit)
        pieces: list[_Piece] = []
        for index, view_size in enumerate(self._sizes(size)):
            made = stack.enter_context(self._chunks(IMAGE_MARKER, [_bitmap(view_size)]))
            pieces += [*self._text(markup[index]), _views(made)[-1]] if markup else made
        return [*pieces, *self._text(markup[-1])] if markup else pieces

    def _sizes(self, size: Size) -> list[Size]:
        def count(size: Size) -> int:
            with self._chunks(IMAGE_MARKER, [_bitmap(size)]) as chunks:
                return sum(view.tokens for view in _views(chunks))

        return self._resizing.sizes(size, self._limit, count)

    def _text(self, text: str) -> list[_Piece]:
        with self._chunks(text, []) as chunks:
            return [chunk for chunk in chunks if chunk]

    def _is_two_way(self, view: _View) -> bool:
        if self._resizing.two_way_attention is None:
            return bool(mtmd.mtmd_decode_use_non_causal(self._context, view.handle))
        return self._resizing.two_way_attention

    @contextmanager
    def _chunks(self, text: str, bitmaps: list[mtmd.mtmd_bitmap_p]) -> Iterator[list[_Piece]]:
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

    def _chunk(self, chunks: mtmd.mtmd_input_chunks_p, index: int) -> _Piece:
        handle = mtmd.mtmd_input_chunks_get(chunks, index)
        assert handle is not None
        count = mtmd.mtmd_input_chunk_get_n_tokens(handle)
        if mtmd.mtmd_input_chunk_get_type(handle) != mtmd.MTMD_INPUT_CHUNK_TYPE_TEXT:
            return _View(handle, count)
        found = mtmd.mtmd_input_chunk_get_tokens_text(handle, ctypes.pointer(ctypes.c_size_t()))
        ids = list(found[:count]) if found else []
        if any(token < 0 for token in ids):  # llama.cpp would abort the process
            raise EdgeHeronError(f"{self._path} needs tokens that this model lacks; is it another's mmproj?")
        return ids

    def _encode_view(self, view: _View) -> Floats:
        with native_call() as call:
            status = mtmd.mtmd_encode_chunk(self._context, view.handle)
        if status != 0:
            raise ImageRefusedError(f"llama.cpp failed to encode with {self._path}: {call.cause()}")
        output = np.ctypeslib.as_array(mtmd.mtmd_get_output_embd(self._context), (view.tokens, self._width))
        if self._kernels is None:
            return output.copy()
        self._kernels.release_work_memory()
        embeddings = output.copy()
        self._kernels.discard(output)
        return embeddings

    def _write_view(self, decoder: Decoder, view: _View, embeddings: Floats) -> None:
        """mtmd knows each family's positions, but guesses Gemma 4's attention from the decoder's width."""
        assert len(embeddings) == view.tokens
        if (two_way := self._resizing.two_way_attention) is not None:
            llama_cpp.llama_set_causal_attn(decoder.context, not two_way)
            try:
                list(decoder.extend_prefix([embeddings]))
            finally:
                llama_cpp.llama_set_causal_attn(decoder.context, True)
            return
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


def _views(pieces: Sequence[_Piece]) -> list[_View]:
    return [piece for piece in pieces if isinstance(piece, _View)]


def _bitmap(size: Size, image: Image.Image | None = None) -> mtmd.mtmd_bitmap_p:
    """Without an image, mtmd only counts the tokens."""
    data = None
    if image:
        pixels = bytearray()
        for strip in pixel_strips(image):
            pixels += strip
        data = (ctypes.c_uint8 * len(pixels)).from_buffer(pixels)
    bitmap: mtmd.mtmd_bitmap_p | None = mtmd.mtmd_bitmap_init(*size, data)
    assert bitmap is not None
    return bitmap
