"""Bundles of Heron-GIT's 7B shape at q4_k_m, in a tenth of the time that converting one takes.

Two random layers are converted, and repeated to make 32. Either way, half the layers get more bits.
"""

import json
import os
import shutil
import sys
from pathlib import Path

import gguf

from edge_heron import api
from edge_heron.runtime.probe import load_probe, record_probe
from edge_heron.runtime.weights import Weights
from edge_heron_models.hashing import file_sha256
from edge_heron_models.heron_git import HeronGitSpec
from edge_heron_models.manifest import DECODER_FILE, ENCODER_FILE, MANIFEST_FILE, PROBE_FILE
from perf import inputs
from perf.random_heron import SHAPE_7B, write_checkpoint

LAYERS = 32


def build_bundles(work: Path) -> tuple[Path, Path]:
    """In format 1, which the plain program runs, and in format 2. The first has only the right shape."""
    old, new, seed = work / "format1", work / "format2", work / "seed"
    if (new / MANIFEST_FILE).exists():
        return old, new
    shutil.rmtree(seed, ignore_errors=True)
    write_checkpoint(SHAPE_7B | {"num_hidden_layers": 2}, inputs.tokenizer(), seed / "random-7b")
    spec = api.convert(seed / "random-7b", seed / "bundle", check=False).model
    assert isinstance(spec, HeronGitSpec)
    for folder in (old, new):
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        for name in (ENCODER_FILE, spec.tokenizer_file):
            os.link(seed / "bundle" / name, folder / name)
        _repeat(seed / "bundle" / DECODER_FILE, folder / DECODER_FILE, biases=folder == new)
        manifest = json.loads((seed / "bundle" / MANIFEST_FILE).read_bytes())
        if folder == new:
            record_probe(
                Weights.of_unfinished_bundle(new / DECODER_FILE, spec),
                load_probe(seed / "bundle" / PROBE_FILE),
            ).save(new / PROBE_FILE)
        else:
            manifest["format_version"], manifest["model"]["xpos"]["in_graph"] = 1, False
        manifest["files"] = {
            p.name: {"bytes": p.stat().st_size, "sha256": file_sha256(p)} for p in folder.iterdir()
        }
        (folder / MANIFEST_FILE).write_text(json.dumps(manifest))
    shutil.rmtree(seed)
    return old, new


def _repeat(source: Path, target: Path, biases: bool) -> None:
    reader, writer = gguf.GGUFReader(source), gguf.GGUFWriter(target, "stablelm")
    for key, field in reader.fields.items():
        if not key.startswith(("GGUF.", "general.architecture")):
            writer.add_key_value(
                key, LAYERS if key.endswith("block_count") else field.contents(), field.types[0]
            )
    for tensor in (tensor for tensor in reader.tensors if not tensor.name.startswith("blk.")):
        writer.add_tensor(tensor.name, tensor.data, raw_dtype=tensor.tensor_type)
    for layer in range(LAYERS):
        for tensor in reader.tensors:
            part = tensor.name.removeprefix(f"blk.{layer % 2}.")
            if part != tensor.name and (biases or part not in ("attn_q.bias", "attn_k.bias")):
                writer.add_tensor(f"blk.{layer}.{part}", tensor.data, raw_dtype=tensor.tensor_type)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    build_bundles(Path(sys.argv[1]))
