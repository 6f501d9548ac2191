"""Toy checkpoints of the families that llama.cpp converts, with random weights, saved as a fine-tune is.

The converter accepts only byte-level vocabularies that it knows, so Qwen's is the real one, from llama.cpp's
source archive, as are three of the chat templates.
"""

import ctypes
import functools
import json
import os
import tarfile
import tempfile
from pathlib import Path

import filelock
import platformdirs
import tokenizers
import torch
import transformers
from safetensors.torch import load_file, save_file

from edge_heron.events import ignore
from edge_heron.runtime.llama.native import GgufInitParams, ggml
from edge_heron_convert.gguf_models import converter

FAMILIES = ("qwen3-vl", "qwen3.5", "gemma-3", "gemma-4", "lfm2-vl")
DECODER = {"hidden_size": 64, "intermediate_size": 96, "num_attention_heads": 2, "num_key_value_heads": 1}
ENCODER = {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 3, "num_attention_heads": 1}
CENTRED = {"image_mean": [0.5] * 3, "image_std": [0.5] * 3}
CHATML = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{% for part in m.content %}"
    "{{ part.text if part.type == 'text' else '<|vision_start|><|image_pad|><|vision_end|>' }}"
    "{% endfor %}<|im_end|>\n{% endfor %}<|im_start|>assistant\n"
)
GEMMA_3 = (
    "{{ bos_token }}{% for m in messages %}<start_of_turn>"
    "{{ 'model' if m.role == 'assistant' else 'user' }}\n"
    "{% for part in m.content %}{{ part.text | trim if part.type == 'text' else '<start_of_image>' }}"
    "{% endfor %}<end_of_turn>\n{% endfor %}<start_of_turn>model\n"
)
_NEEDED = ("ggml-vocab-qwen2.gguf", "Qwen3.5-4B.jinja", "google-gemma-4-31B-it.jinja", "LFM2.5-VL.jinja")


@functools.cache
def llama_cpp_files():
    folder = platformdirs.user_cache_path("edge-heron") / f"test-files-{converter.VERSION}"
    folder.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(folder / "lock"), tempfile.TemporaryDirectory() as scratch:
        if not (folder / "done").exists():
            with tarfile.open(converter.download_archive(Path(scratch), ignore)) as archive:
                for member in archive:
                    if Path(member.name).name in _NEEDED:
                        (folder / Path(member.name).name).write_bytes(archive.extractfile(member).read())
            (folder / "done").touch()
        converter.find_converter()
    return folder


def _template(name):
    return (llama_cpp_files() / name).read_text(encoding="utf-8")


def _strings(path, key):
    """gguf's own reader takes many seconds over a vocabulary."""
    library = ggml()
    header = library.gguf_init_from_file(os.fsencode(path), GgufInitParams(True, ctypes.c_void_p()))
    keys = [library.gguf_get_key(header, index) for index in range(library.gguf_get_n_kv(header))]
    index, read = keys.index(key.encode()), library.gguf_get_arr_str
    read.restype, read.argtypes = ctypes.c_char_p, [ctypes.c_void_p, ctypes.c_int64, ctypes.c_size_t]
    return [read(header, index, n).decode() for n in range(library.gguf_get_arr_n(header, index))]


def _byte_level(special, **named):
    path = llama_cpp_files() / "ggml-vocab-qwen2.gguf"
    vocabulary = {text: n for n, text in enumerate(_strings(path, "tokenizer.ggml.tokens")[:151_644])}
    merges = [tuple(pair.split(" ")) for pair in _strings(path, "tokenizer.ggml.merges")]
    tokenizer = transformers.Qwen2Tokenizer(vocabulary, merges)
    tokenizer.add_special_tokens({"eos_token": "<|im_end|>", **named})
    tokenizer.add_tokens(["<|im_start|>", *special], special_tokens=True)
    tokenizer.add_tokens(["<think>", "</think>"])
    return tokenizer


def _gemmas(special, **named):
    letters = "▁abcdefghijklmnopqrstuvwxyzのはこれですか。"
    merges = [("\n", "\n"), ("\n\n", "\n"), ("で", "す"), ("です", "か"), ("e", "r"), ("▁", "t"), ("s", "er")]
    pieces = ["<pad>", "<eos>", "<bos>", "<unk>", "<mask>", *special, *named.values()]
    pieces += [*(f"<0x{byte:02X}>" for byte in range(256)), "\n", *letters, *map("".join, merges)]
    vocabulary = {text: n for n, text in enumerate(pieces)}
    tokenizer = transformers.GemmaTokenizer(vocabulary, merges, extra_special_tokens=named)
    tokenizer.add_tokens(special, special_tokens=True)
    tokenizer.backend_tokenizer.post_processor = tokenizers.processors.TemplateProcessing(
        "<bos> $A", special_tokens=[("<bos>", 2)]
    )
    return tokenizer


def _qwen(kind, template, text, vision, patch=16):
    marks = {"vision_start": "", "vision_end": "", "image": "_pad", "video": "_pad"}
    tokens = {f"{name}_token_id": f"<|{name}{ending}|>" for name, ending in marks.items()}
    tokenizer = _byte_level(tokens.values())
    config = kind(
        text_config=DECODER | {"num_hidden_layers": 4, "vocab_size": 151_680} | text,
        vision_config={"depth": 3, "hidden_size": 32, "intermediate_size": 48, "num_heads": 1}
        | {"out_hidden_size": 64, **vision},
        tie_word_embeddings=True,
        **{name: tokenizer.convert_tokens_to_ids(token) for name, token in tokens.items()},
    )
    # A fine-tune's own budget, which is not mtmd's.
    areas = {"shortest_edge": 24 * (2 * patch) ** 2, "longest_edge": 200 * (2 * patch) ** 2}
    pixels = CENTRED | {"patch_size": patch, "size": areas, "image_processor_type": "Qwen2VLImageProcessor"}
    return config, tokenizer, template, pixels


def _qwen3_vl():
    rope = {
        "rope_type": "default",
        "rope_theta": 5e6,
        "mrope_section": [24, 20, 20],
        "mrope_interleaved": True,
    }
    text = {"head_dim": 128, "rope_parameters": rope}
    return _qwen(transformers.Qwen3VLConfig, CHATML, text, {"deepstack_visual_indexes": [0, 1]})


def _qwen3_5():
    rope = {
        "rope_type": "default",
        "rope_theta": 1e7,
        "mrope_section": [11, 11, 10],
        "mrope_interleaved": True,
    }
    text = {"head_dim": 256, "rope_parameters": rope | {"partial_rotary_factor": 0.25}}
    text |= {"linear_key_head_dim": 32, "linear_value_head_dim": 32, "mtp_num_hidden_layers": 1}
    text |= {"linear_num_key_heads": 2, "linear_num_value_heads": 4}
    return _qwen(transformers.Qwen3_5Config, _template("Qwen3.5-4B.jinja"), text, {})


def _qwen2_5_vl():
    """No family of edge-heron's list, but known to both the converter and transformers."""
    text = {"rope_parameters": {"rope_type": "default", "rope_theta": 1e6, "mrope_section": [4, 6, 6]}}
    return _qwen(transformers.Qwen2_5_VLConfig, CHATML, text, {"fullatt_block_indexes": [2]}, patch=14)


def _gemma_3():
    images = {"boi_token": "<start_of_image>", "eoi_token": "<end_of_image>"}
    images["image_token"] = "<image_soft_token>"
    tokenizer = _gemmas(["<start_of_turn>", "<end_of_turn>"], **images)
    rope = {"full_attention": {"rope_type": "linear", "factor": 8.0, "rope_theta": 1e6}}
    rope["sliding_attention"] = {"rope_type": "default", "rope_theta": 1e4}
    text = {"num_hidden_layers": 6, "head_dim": 32, "query_pre_attn_scalar": 32, "sliding_window": 1024}
    config = transformers.Gemma3Config(
        text_config=DECODER | text | {"vocab_size": len(tokenizer), "rope_parameters": rope},
        vision_config=ENCODER | {"image_size": 448, "patch_size": 14, "vision_use_head": False},
        **{f"{name}_index": tokenizer.convert_tokens_to_ids(token) for name, token in images.items()},
    )
    pixels = {"size": {"height": 448, "width": 448}, "image_processor_type": "Gemma3ImageProcessor"}
    return config, tokenizer, GEMMA_3, CENTRED | pixels


def _gemma_4(attention="vision"):
    media = {"boi_token": "<|image>", "eoi_token": "<image|>", "image_token": "<|image|>"}
    media |= {"boa_token": "<|audio>", "eoa_token": "<audio|>", "audio_token": "<|audio|>"}
    tokenizer = _gemmas(["<|turn>", "<turn|>", "<|channel>", "<channel|>", "<|video|>"], **media)
    text = {"num_hidden_layers": 4, "head_dim": 32, "global_head_dim": 64, "hidden_size_per_layer_input": 8}
    text |= {"num_kv_shared_layers": 2, "layer_types": ["sliding_attention", "full_attention"] * 2}
    text |= {"final_logit_softcapping": 30.0, "use_bidirectional_attention": attention}
    text |= dict.fromkeys(("vocab_size", "vocab_size_per_layer_input"), len(tokenizer))
    ids = media | {"video_token": "<|video|>"}
    config = transformers.Gemma4Config(
        text_config=DECODER | text,
        vision_config=ENCODER | {"num_key_value_heads": 1, "head_dim": 32},
        **{f"{name}_id": tokenizer.convert_tokens_to_ids(token) for name, token in ids.items()},
    )
    pixels = {"max_soft_tokens": 140, "image_processor_type": "Gemma4ImageProcessor"}
    return config, tokenizer, _template("google-gemma-4-31B-it.jinja"), pixels


def _lfm2_vl():
    tiles = [f"<|img_row_{row}_col_{column}|>" for row in range(1, 11) for column in range(1, 11)]
    marks = ["<image>", "<|image_start|>", "<|image_end|>", "<|img_thumbnail|>", *tiles]
    tokenizer = _byte_level(marks, bos_token="<|startoftext|>")
    tokenizer.backend_tokenizer.normalizer = None
    text = {"num_hidden_layers": 4, "layer_types": ["conv", "full_attention"] * 2, "vocab_size": 151_808}
    config = transformers.Lfm2VlConfig(
        text_config=DECODER
        | text
        | {"block_auto_adjust_ff_dim": False, "architectures": ["Lfm2ForCausalLM"]},
        vision_config=ENCODER | {"num_patches": 256, "patch_size": 16, "vision_use_head": False},
        projector_hidden_size=64,
        image_token_id=tokenizer.convert_tokens_to_ids("<image>"),
    )
    pixels = {"max_tiles": 4, "min_image_tokens": 32, "image_processor_type": "Lfm2VlImageProcessor"}
    return config, tokenizer, _template("LFM2.5-VL.jinja"), CENTRED | pixels


RECIPES = dict(zip(FAMILIES, (_qwen3_vl, _qwen3_5, _gemma_3, _gemma_4, _lfm2_vl), strict=True))
RECIPES |= {"gemma-4-causal": functools.partial(_gemma_4, None), "qwen2.5-vl": _qwen2_5_vl}


def write_checkpoint(folder, family):
    config, tokenizer, template, pixels = RECIPES[family]()
    with torch.random.fork_rng(), torch.no_grad():
        torch.manual_seed(0)
        model = transformers.AutoModelForImageTextToText.from_config(config)
        # A fresh model's norms of 1, biases of 0 and flat attention would hide mistakes.
        for name, weight in model.named_parameters():
            if name.endswith("A_log"):  # a recurrent layer that forgets at once magnifies any rounding
                weight.uniform_(-5, -3)
            elif weight.ndim == 1:
                weight += torch.randn_like(weight) / 5
            else:
                is_table = "embed_tokens" in name or "pos_embed" in name or "position_embed" in name
                weight.normal_(0, 0.3 if is_table else weight[0].numel() ** -0.5)
    model.generation_config.eos_token_id = tokenizer.eos_token_id
    model.bfloat16().save_pretrained(folder)
    if family in ("gemma-3", "lfm2-vl"):  # as they are published, and saved after being loaded
        path = folder / "model.safetensors"
        tensors = {name: tensor.clone() for name, tensor in load_file(path).items()}
        renamed = {
            name.replace("vision_tower.", "vision_tower.vision_model."): t for name, t in tensors.items()
        }
        save_file(renamed, path, {"format": "pt"})
    tokenizer.save_pretrained(folder)
    (folder / "chat_template.jinja").write_text(template, encoding="utf-8")
    (folder / "preprocessor_config.json").write_text(json.dumps(pixels))
    return folder


def load(folder):
    return transformers.AutoModelForImageTextToText.from_pretrained(folder, dtype=torch.float32).eval()


def write_adapter(folder, base, model=None, **options):
    """As if trained: every tensor of it differs from where it started."""
    import peft

    with torch.random.fork_rng(), torch.no_grad():
        torch.manual_seed(1)
        config = peft.LoraConfig(**{"r": 4, "lora_alpha": 6} | options)
        adapted = peft.get_peft_model(model or load(base), config)
        for weight in adapted.parameters():
            if weight.requires_grad:
                weight += torch.randn_like(weight) / 25
    adapted.peft_config["default"].base_model_name_or_path = str(base)
    adapted.save_pretrained(folder, save_embedding_layers="embed_tokens" in str(options))
    return folder
