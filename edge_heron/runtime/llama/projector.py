"""An mmproj file, on llama.cpp's multimodal library (mtmd)."""

import ctypes
import os
import re
from collections.abc import Generator, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path

import llama_cpp
from llama_cpp import mtmd_cpp as mtmd
from PIL import Image

from edge_heron.runtime.images import free_if_single_use, pixel_strips
from edge_heron.runtime.llama.decoder import PREFIX_SEQUENCE, Decoder
from edge_heron.runtime.llama.native import collect_log, native_call
from edge_heron_models.errors import EdgeHeronError


class ImageRefusedError(EdgeHeronError):
    """mtmd failed on this image, and may yet take others."""


@dataclass(frozen=True)
class Chunk:
    """A stretch of the prefix: text, or one view of the image."""

    handle: mtmd.mtmd_input_chunk_p
    tokens: int
    is_image: bool
    indivisible: bool
    """Its tokens attend to each other both ways, so they must be read in one call."""
    image: int | None
    """Which of the images it is a view of."""


class Projector:
    def __init__(
        self, path: Path, decoder: Decoder, threads: int, max_image_tokens: int | None = None
    ) -> None:
        self._path, self._decoder = path, decoder
        self.marker: str = mtmd.mtmd_default_marker().decode()
        params = mtmd.mtmd_context_params_default()
        params.use_gpu, params.n_threads = decoder.on_gpu, threads
        params.print_timings = params.warmup = False
        if max_image_tokens:  # mtmd refuses a limit below its least
            params.image_min_tokens, params.image_max_tokens = 1, max_image_tokens
        with native_call() as call:
            mtmd.mtmd_helper_log_set(collect_log, ctypes.c_void_p(0))
            context = mtmd.mtmd_init_from_file(os.fsencode(path), decoder.model, params)
        if context is None:
            raise EdgeHeronError(f"llama.cpp cannot use {path} with this model: {call.cause()}")
        self._context = context
        if not mtmd.mtmd_support_vision(context):
            self.close()
            raise EdgeHeronError(f"{path} has no vision encoder")
        named = re.search(r"using (\S+) backend", "".join(call.log))
        self.backend = named[1] if named else "unknown" if decoder.on_gpu else "CPU"

    def close(self) -> None:
        with native_call():
            mtmd.mtmd_free(self._context)

    def chunks(self, prefix: str, images: Sequence[Image.Image]) -> AbstractContextManager[list[Chunk]]:
        """`prefix` holds the marker once for each image. Encode only chunks that `with_pixels` gives."""
        return self._chunks(prefix, images, 0 if len(images) == 1 else None)

    def with_pixels(
        self, chunks: list[Chunk], prefix: str, images: Sequence[Image.Image]
    ) -> Generator[Chunk, None, None]:
        """The same chunks, with one image prepared at a time: each can take 50 MB, however small its file."""
        if len(images) <= 1:
            yield from chunks
            return
        done = 0
        for number in range(len(images)):
            end = 1 + max(index for index, chunk in enumerate(chunks) if chunk.image == number)
            with self._chunks(prefix, images, number) as prepared:
                yield from prepared[done:end]
            done = end
        yield from chunks[done:]

    @contextmanager
    def _chunks(self, prefix: str, images: Sequence[Image.Image], shown: int | None) -> Iterator[list[Chunk]]:
        """Only the image numbered `shown` has pixels. The others' tokens are just counted."""
        text = prefix.encode()
        bitmaps = [_bitmap(image, number, number == shown) for number, image in enumerate(images)]
        chunks = mtmd.mtmd_input_chunks_init()
        assert chunks is not None
        try:
            with native_call() as call:
                words = mtmd.mtmd_input_text(text, len(text), False, True)
                array = (mtmd.mtmd_bitmap_p_ctypes * len(bitmaps))(*bitmaps)
                status = mtmd.mtmd_tokenize(self._context, chunks, ctypes.pointer(words), array, len(bitmaps))
                for bitmap in bitmaps:  # the chunks have their own pixels
                    mtmd.mtmd_bitmap_free(bitmap)
            if status != 0:
                raise ImageRefusedError(f"{self._path} cannot take this image: {call.cause()}")
            yield [self._chunk(chunks, index) for index in range(mtmd.mtmd_input_chunks_size(chunks))]
        finally:
            mtmd.mtmd_input_chunks_free(chunks)

    def _chunk(self, chunks: mtmd.mtmd_input_chunks_p, index: int) -> Chunk:
        handle = mtmd.mtmd_input_chunks_get(chunks, index)
        assert handle is not None
        is_image = mtmd.mtmd_input_chunk_get_type(handle) != mtmd.MTMD_INPUT_CHUNK_TYPE_TEXT
        count = mtmd.mtmd_input_chunk_get_n_tokens(handle)
        if not is_image and count:
            ids = mtmd.mtmd_input_chunk_get_tokens_text(handle, ctypes.pointer(ctypes.c_size_t()))
            if ids is None or min(ids[:count]) < 0:  # llama.cpp would abort the process
                raise EdgeHeronError(
                    f"{self._path} needs tokens that this model lacks; is it another's mmproj?"
                )
        indivisible = is_image and mtmd.mtmd_decode_use_non_causal(self._context, handle)
        image = int(mtmd.mtmd_input_chunk_get_id(handle) or 0) if is_image else None
        return Chunk(handle, count, is_image, indivisible, image)

    def encode(self, chunk: Chunk) -> None:
        """The result stays in mtmd, for the `read` that follows."""
        with native_call() as call:
            status = mtmd.mtmd_encode_chunk(self._context, chunk.handle)
        if status != 0:
            raise ImageRefusedError(f"llama.cpp failed to encode with {self._path}: {call.cause()}")

    def read(self, chunk: Chunk) -> None:
        """Add a chunk to the decoder's prefix. mtmd knows the positions and masks that each model wants."""
        decoder, end = self._decoder, llama_cpp.llama_pos(self._decoder.position)
        place = (decoder.position, PREFIX_SEQUENCE, decoder.chunk_tokens)
        with native_call() as call:
            if chunk.is_image:
                embeddings = mtmd.mtmd_get_output_embd(self._context)
                no_callback = mtmd.mtmd_helper_post_decode_callback()
                status = mtmd.mtmd_helper_decode_image_chunk(
                    self._context,
                    decoder.context,
                    chunk.handle,
                    embeddings,
                    *place,
                    ctypes.pointer(end),
                    no_callback,
                    None,
                )
            else:
                status = mtmd.mtmd_helper_eval_chunk_single(
                    self._context, decoder.context, chunk.handle, *place, False, ctypes.pointer(end)
                )
        if status != 0:
            raise ImageRefusedError(f"llama.cpp failed to read the image (status {status}): {call.cause()}")
        decoder.position = end.value


def _bitmap(image: Image.Image, number: int, with_pixels: bool) -> mtmd.mtmd_bitmap_p:
    data = None
    if with_pixels:
        pixels = bytearray()
        for strip in pixel_strips(image):
            pixels += strip
        free_if_single_use(image)  # before mtmd makes its own copies
        data = (ctypes.c_uint8 * len(pixels)).from_buffer(pixels)
    bitmap: mtmd.mtmd_bitmap_p | None = mtmd.mtmd_bitmap_init(image.width, image.height, data)
    assert bitmap is not None
    mtmd.mtmd_bitmap_set_id(bitmap, str(number).encode())
    return bitmap
