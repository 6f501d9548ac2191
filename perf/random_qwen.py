"""Random weights of Qwen3-VL-2B's shape, with its published pixel budget."""

import json
import shutil
from importlib import import_module
from pathlib import Path

import torch
import transformers
from safetensors.torch import save_file

_DECODER = {
    "hidden_size": 2048,
    "intermediate_size": 6144,
    "num_hidden_layers": 28,
    "num_attention_heads": 16,
    "num_key_value_heads": 8,
    "vocab_size": 151_936,
}
_ENCODER = {
    "depth": 24,
    "hidden_size": 1024,
    "intermediate_size": 4096,
    "num_heads": 16,
    "out_hidden_size": 2048,
    "deepstack_visual_indexes": [5, 11, 17],
}


def write_checkpoint(folder: Path) -> None:
    """The tests' toy of this family lends its tokenizer and template."""
    unfinished = folder.with_name(f".{folder.name}")
    shutil.rmtree(unfinished, ignore_errors=True)
    import_module("tests.support.toy_families").write_checkpoint(unfinished, "qwen3-vl")
    config = json.loads((unfinished / "config.json").read_text())
    config["text_config"] |= _DECODER
    config["vision_config"] |= _ENCODER
    (unfinished / "config.json").write_text(json.dumps(config))
    pixels = json.loads((unfinished / "preprocessor_config.json").read_text())
    pixels["size"] = {"shortest_edge": 65_536, "longest_edge": 16_777_216}
    (unfinished / "preprocessor_config.json").write_text(json.dumps(pixels))
    with torch.device("meta"):
        model = transformers.AutoModelForImageTextToText.from_config(transformers.Qwen3VLConfig(**config))
    torch.manual_seed(0)
    tensors = {}
    for name, weight in model.named_parameters():
        mean = float(weight.ndim == 1 and not name.endswith("bias"))
        tensors[name] = torch.empty(weight.shape).normal_(mean, 0.02).bfloat16()
    save_file(tensors, unfinished / "model.safetensors", {"format": "pt"})
    unfinished.rename(folder)
