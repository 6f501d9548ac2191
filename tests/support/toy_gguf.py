"""Toy GGUF models with mmproj files, one for each way in which llama.cpp reads an image."""

import gguf
import numpy as np

WIDTH, VISION, HEADS, PATCH, SIDE = 64, 32, 2, 8, 64
CONTROL = [
    "<s>", "</s>", "<fake_token_around_image>", "<global-img>", "<start_of_image>", "<end_of_image>",
    "<|vision_start|>", "<|vision_end|>", "<|image_start|>", "<|image_end|>", "<|img_thumbnail|>",
    *(f"<row_{row}_col_{column}>" for row in (1, 2) for column in (1, 2)), "\n\n",
]  # fmt: skip
TEMPLATE = (
    "<s>{% for m in messages %}{% if m.content is string %}{{ m.content }}{% else %}"
    "{% for part in m.content %}{{ part.text }}{% endfor %}{% endif %}</s>{% endfor %}<s>"
)
KINDS = {
    "tiles": ("llama", "idefics3"),
    "two-way attention": ("llama", "gemma3"),
    "2-D positions": ("qwen2vl", "qwen2vl_merger"),
    "recurrent layers": ("lfm2", "lfm2"),
}


def write_pair(
    folder,
    kind="tiles",
    name="toy-Q8_0",
    template=TEMPLATE,
    seed=0,
    suppressed=(),
    conv_length=3,
    dtype=np.float32,
):
    folder.mkdir(exist_ok=True)
    architecture, projector = KINDS[kind]
    _write_model(folder / f"{name}.gguf", architecture, template, seed, suppressed, conv_length, dtype)
    _write_mmproj(folder / "mmproj-toy-f16.gguf", projector)
    return folder / f"{name}.gguf"


def _write_model(path, architecture, template, seed, suppressed, conv_length, dtype):
    writer = gguf.GGUFWriter(path, architecture)
    letters = [chr(code) for code in range(ord("a"), ord("z") + 1)]
    tokens = ["<unk>", *CONTROL, *(f"<0x{byte:02X}>" for byte in range(256)), "▁", *letters]
    writer.add_tokenizer_model("llama")
    writer.add_token_list(tokens)
    writer.add_token_scores([0.0] * len(tokens))
    writer.add_token_types([2] + [3] * len(CONTROL) + [6] * 256 + [1] * 27)
    writer.add_bos_token_id(1)
    writer.add_eos_token_id(2)
    writer.add_add_bos_token(False)
    writer.add_add_space_prefix(False)
    if template:
        writer.add_chat_template(template)
    if suppressed:
        writer.add_array("tokenizer.ggml.suppress_tokens", list(suppressed))
    writer.add_context_length(2048)
    writer.add_embedding_length(WIDTH)
    writer.add_feed_forward_length(WIDTH)
    writer.add_block_count(2)
    writer.add_head_count(HEADS)
    writer.add_head_count_kv([0, HEADS] if architecture == "lfm2" else HEADS)
    writer.add_layer_norm_rms_eps(1e-5)
    if architecture == "qwen2vl":
        writer.add_rope_dimension_sections([4, 6, 6, 0])
    if architecture == "lfm2":
        writer.add_shortconv_l_cache(conv_length)
    square = (WIDTH, WIDTH)
    final_norm = "token_embd_norm" if architecture == "lfm2" else "output_norm"
    shapes = {"token_embd": (len(tokens), WIDTH), "output": (len(tokens), WIDTH), final_norm: (WIDTH,)}
    for layer in range(2):
        parts = dict.fromkeys(("attn_norm", "ffn_norm"), (WIDTH,))
        parts |= dict.fromkeys(("ffn_gate", "ffn_up", "ffn_down"), square)
        if architecture == "lfm2" and layer == 0:
            parts |= {"shortconv.conv": (WIDTH, conv_length), "shortconv.in_proj": (3 * WIDTH, WIDTH)}
            parts |= {"shortconv.out_proj": square}
        else:
            parts |= dict.fromkeys(("attn_q", "attn_k", "attn_v", "attn_output"), square)
            if architecture == "lfm2":
                parts |= dict.fromkeys(("attn_q_norm", "attn_k_norm"), (WIDTH // HEADS,))
        shapes |= {f"blk.{layer}.{part}": shape for part, shape in parts.items()}
    tensors = _draw({f"{part}.weight": shape for part, shape in shapes.items()}, seed)
    tensors["token_embd.weight"] *= 8
    for name in ("blk.1.attn_q_norm.weight", "blk.1.attn_output.weight") if architecture == "lfm2" else ():
        tensors[name] *= 3  # or its one attention layer would barely tell the questions apart
    tensors["output.weight"][: -len(letters)] = 0  # so that it writes letters, and never stops by itself
    matrices = [name for name, tensor in tensors.items() if tensor.shape[1:] == (WIDTH,)]
    _finish(writer, tensors | {name: tensors[name].astype(dtype) for name in matrices})


def _write_mmproj(path, projector):
    writer = gguf.GGUFWriter(path, "clip")
    writer.add_bool("clip.has_vision_encoder", True)
    writer.add_bool("clip.use_gelu", True)
    writer.add_string("clip.projector_type", projector)
    sizes = {
        "projection_dim": WIDTH,
        "image_size": SIDE,
        "preproc_image_size": 2 * SIDE,
        "patch_size": PATCH,
        "embedding_length": VISION,
        "feed_forward_length": 2 * VISION,
        "block_count": 1,
        "attention.head_count": HEADS,
        "projector.scale_factor": 2,
    }
    for key, size in sizes.items():
        writer.add_uint32(f"clip.vision.{key}", size)
    writer.add_float32("clip.vision.attention.layer_norm_epsilon", 1e-6)
    writer.add_array("clip.vision.image_mean", [0.5] * 3)
    writer.add_array("clip.vision.image_std", [0.5] * 3)
    modules = dict.fromkeys(("v.blk.0.ln1", "v.blk.0.ln2", "v.post_ln"), (VISION,))
    modules |= {f"v.blk.0.attn_{part}": (VISION, VISION) for part in ("q", "k", "v", "out")}
    modules |= {"v.blk.0.ffn_up": (2 * VISION, VISION), "v.blk.0.ffn_down": (VISION, 2 * VISION)}
    kernel = (VISION, 3, PATCH, PATCH)
    shapes = {"v.patch_embd.weight": kernel, "v.position_embd.weight": ((SIDE // PATCH) ** 2, VISION)}
    if projector == "idefics3":
        shapes["mm.model.fc.weight"] = (WIDTH, 4 * VISION)
    elif projector == "gemma3":
        shapes |= {"mm.input_projection.weight": (VISION, WIDTH), "mm.soft_emb_norm.weight": (VISION,)}
    elif projector == "lfm2":
        modules |= {"mm.1": (WIDTH, 4 * VISION), "mm.2": (WIDTH, WIDTH)}
    else:
        shapes["v.patch_embd.weight.1"] = kernel
        modules |= {"mm.0": (WIDTH, 4 * VISION), "mm.2": (WIDTH, WIDTH)}
    for module, shape in modules.items():
        shapes |= {f"{module}.weight": shape, f"{module}.bias": shape[:1]}
    _finish(writer, _draw(shapes, 0))


def _draw(shapes, seed):
    generator = np.random.default_rng(seed)
    tensors = {}
    for name, shape in shapes.items():
        noise = generator.standard_normal(shape, np.float32)
        scale = np.float32(np.prod(shape[1:]) ** -0.5)
        tensors[name] = noise * scale if len(shape) > 1 else noise / 10 + name.endswith("weight")
    return tensors


def _finish(writer, tensors):
    for name, tensor in tensors.items():
        writer.add_tensor(name, tensor)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
