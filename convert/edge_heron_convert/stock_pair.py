"""A SmolVLM bundle as the GGUF pair that llama.cpp's own programs take.

The decoder keeps the very tensors that were measured, and gains the vocabulary that a bundle keeps beside it.
The encoder has no such form in a bundle, so it is converted again from the checkpoint.
"""

import math
import shutil
from pathlib import Path

import gguf

from edge_heron.events import Listener, ignore
from edge_heron.records.model import Model
from edge_heron.remote.hub import is_hub_name
from edge_heron_convert.as_published import published_processor
from edge_heron_convert.families import open_checkpoint, open_family
from edge_heron_convert.family import SCRATCH
from edge_heron_convert.gguf_models.converter import encoder_options, find_converter, run_converter
from edge_heron_convert.gguf_models.staging import stage
from edge_heron_convert.source import Source, open_source
from edge_heron_models.bundle import open_bundle
from edge_heron_models.errors import EdgeHeronError
from edge_heron_models.hashing import file_sha256
from edge_heron_models.idefics3 import Idefics3Spec
from edge_heron_models.manifest import DECODER_FILE, Manifest


def write_stock_pair(
    bundle: Path, source_name: str | None, model: Model, decoder: Path, mmproj: Path, on_event: Listener
) -> None:
    manifest = open_bundle(bundle).manifest
    assert isinstance(manifest.model, Idefics3Spec)
    source = _source_of(manifest, source_name, on_event)
    family = open_family(source)
    find_converter(on_event)
    checkpoint = open_checkpoint(source, family, on_event)
    for path in source.files():
        entry = manifest.source.files.get(path.name)
        if entry and entry.sha256 != file_sha256(path):
            raise EdgeHeronError(
                f"{path} is not the file that the bundle was converted from; give the right `source`"
            )
    if missing := manifest.source.files.keys() - {path.name for path in source.files()}:
        raise EdgeHeronError(
            f"{source.own} lacks {min(missing)}, which the bundle was converted from; give the right `source`"
        )
    processor = published_processor(source, "idefics3")
    processor.image_processor.size = {"longest_edge": _longest_edge(manifest.model, model)}
    staged, vocabulary = decoder.with_name(SCRATCH), decoder.with_name("vocabulary.gguf")
    stage(source, checkpoint, family.empty_model(), processor, staged, on_event)
    size = 2 * family.encoder_weights
    run_converter(
        staged,
        mmproj,
        [*encoder_options("fp16"), "--model-name", manifest.name],
        size,
        "Writing the encoder",
        on_event,
    )
    run_converter(staged, vocabulary, ["--vocab-only"], 1, "", ignore)
    _join(bundle / DECODER_FILE, vocabulary, decoder, manifest.name)
    vocabulary.unlink()
    shutil.rmtree(staged)


def _source_of(manifest: Manifest, name: str | None, on_event: Listener) -> Source:
    origin = manifest.source
    if name is None and origin.revision and is_hub_name(origin.name):
        name = f"{origin.name}@{origin.revision}"
    if name is None and not Path(origin.name).is_dir():
        raise EdgeHeronError(
            "llama.cpp needs the encoder in its own format, which is made from the checkpoint; give the "
            "folder "
            f"{origin.name} as `source`"
        )
    return open_source(name or origin.name, on_event)


def _longest_edge(spec: Idefics3Spec, model: Model) -> int:
    """llama.cpp always cuts tiles, so the nearest that it comes to none is one, beside the overview."""
    if spec.never_tiled or not model.tiling:
        return spec.image_size
    if model.max_image_tokens is None:
        return spec.longest_edge
    across = math.isqrt(max(1, model.max_image_tokens // spec.tile_tokens - 1))
    return min(spec.longest_edge, across * spec.image_size)


def _join(weights: Path, vocabulary: Path, target: Path, name: str) -> None:
    ours, theirs = gguf.GGUFReader(weights), gguf.GGUFReader(vocabulary)
    writer = gguf.GGUFWriter(target, ours.fields["general.architecture"].contents())
    writer.add_name(name)
    left_out = ("GGUF.", "tokenizer.", "general.architecture", "general.description")
    fields = [field for key, field in ours.fields.items() if not key.startswith(left_out)]
    fields += [field for key, field in theirs.fields.items() if key.startswith("tokenizer.")]
    for field in fields:
        writer.add_key_value(
            field.name, field.contents(), field.types[0], field.types[-1] if field.types[1:] else None
        )
    for tensor in ours.tensors:
        writer.add_tensor(tensor.name, tensor.data, raw_dtype=tensor.tensor_type)
    try:
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
    finally:
        writer.close()
