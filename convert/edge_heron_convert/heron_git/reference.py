"""Heron-GIT as a plain float32 forward pass, which reads the original tensors one layer at a time."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch
import torch.nn.functional as F
from PIL import Image
from sentencepiece import SentencePieceProcessor
from torch import nn
from torch.nn.utils import parametrize
from transformers import CLIPImageProcessorPil, CLIPVisionConfig
from transformers.activations import ACT2FN

from edge_heron.events import Listener, Progress
from edge_heron.records.messages import Conversation, Message
from edge_heron.runtime.arrays import Floats
from edge_heron.runtime.vision.vision import IMAGE_TOKEN
from edge_heron_convert.as_published import plain, published_pixel_settings
from edge_heron_convert.checkpoint import Shape
from edge_heron_convert.family import Case
from edge_heron_convert.heron_git.tensors import CLIP, PROJECTION
from edge_heron_convert.onnx_family import Packed, pack
from edge_heron_convert.source import CONFIG, Source
from edge_heron_models.heron_git import PROMPT
from edge_heron_models.jsonfile import read_object


def empty_modules(shapes: dict[str, Shape]) -> nn.Module:
    """A module for each tensor, under its own name, which is what peft needs to apply an adapter."""
    root = nn.Module()
    with torch.device("meta"):
        for name, shape in shapes.items():
            *path, last = name.removesuffix(".weight").split(".")
            parent = root
            for word in path[: -1 if last == "bias" else None]:
                if not hasattr(parent, word):
                    parent.add_module(word, nn.Module())
                parent = parent.get_submodule(word)
            if name.endswith(".weight"):
                parent.add_module(last, _module_for(last, shape, name.replace(".weight", ".bias") in shapes))
            elif last != "bias":
                parent.register_parameter(last, nn.Parameter(torch.empty(shape)))
    return root


def _module_for(name: str, shape: Shape, has_bias: bool) -> nn.Module:
    if len(shape) == 1:
        return nn.LayerNorm(shape[0])
    if len(shape) == 4:
        return nn.Conv2d(shape[1], shape[0], shape[2], stride=shape[2], bias=False)
    if name in ("embed_in", "position_embedding"):
        return nn.Embedding(shape[0], shape[1])
    return nn.Linear(shape[1], shape[0], has_bias)


class HeronGitReference:
    def __init__(self, source: Source, modules: nn.Module, tokenizer: Path, layers: int) -> None:
        self._module: Callable[[str], Any] = modules.get_submodule
        config = read_object(source.folder / CONFIG)
        rope = config | (config.get("rope_parameters") or {})
        renamed = {"rotary_emb_base": rope.get("rope_theta"), "rotary_pct": rope.get("partial_rotary_factor")}
        self._config = SimpleNamespace(**config | {name: value for name, value in renamed.items() if value})
        self._head_size = self._config.hidden_size // self._config.num_attention_heads
        self._vision = CLIPVisionConfig(**plain(config["vision_config"]))
        self._layers = layers
        self._pieces = SentencePieceProcessor(model_proto=tokenizer.read_bytes())
        self._processor = CLIPImageProcessorPil(**published_pixel_settings(source))

    def token_ids(self, conversation: Conversation) -> list[int] | None:
        match conversation:
            case (Message("user", (Image.Image(), str(question))),):
                patches = (self._vision.image_size // self._vision.patch_size) ** 2
                return [IMAGE_TOKEN] * (patches + 1) + self._prompt_ids(question)
        return None

    def embed(self, image: Image.Image) -> Floats:
        vision = self._vision
        pixels = self._processor(image, return_tensors="pt").pixel_values
        # [1, 3, size, size] -> [patches, vision_dim]
        patches = self._module(CLIP + "embeddings.patch_embedding")(pixels)[0].flatten(1).T
        x = torch.cat([self._module(CLIP + "embeddings").class_embedding[None], patches])
        x = x + self._module(CLIP + "embeddings.position_embedding")(torch.arange(len(x)))
        x = self._norm(x, CLIP + "pre_layrnorm")
        for index in range(vision.num_hidden_layers):
            layer = f"{CLIP}encoder.layers.{index}."
            n = self._norm(x, layer + "layer_norm1")
            q, k, v = (
                self._linear(n, f"{layer}self_attn.{part}_proj")
                .view(len(x), vision.num_attention_heads, -1)
                .transpose(0, 1)
                for part in "qkv"
            )
            attended = F.scaled_dot_product_attention(q, k, v).transpose(0, 1).flatten(1)
            x = x + self._linear(attended, layer + "self_attn.out_proj")
            wide = self._linear(self._norm(x, layer + "layer_norm2"), layer + "mlp.fc1")
            x = x + self._linear(ACT2FN[vision.hidden_act](wide), layer + "mlp.fc2")
        embeddings: Floats = self._norm(self._linear(x, PROJECTION + "0"), PROJECTION + "1")[None].numpy()
        return embeddings

    def logits(self, cases: Sequence[Case], on_event: Listener) -> Iterator[Floats]:
        packs = []
        for case in cases:
            image, prompts = torch.from_numpy(case.embeddings[0]), list(map(self._prompt_ids, case.questions))
            packs.append(pack(image, prompts, case.answers, self._module("transformer.embed_in")))
        for index in range(self._layers):
            on_event(Progress("Running the source model", index, self._layers))
            with parametrize.cached():  # a layer's weights are read once for all the cases
                for packed in packs:
                    self._decoder_layer(packed, f"transformer.layers.{index}.")
        on_event(Progress("Running the source model", self._layers, self._layers))
        for hidden in (packed.hidden[rows] for packed in packs for rows in packed.answer_rows):
            n = self._norm(hidden, "transformer.final_layer_norm", self._config.layer_norm_eps)
            yield self._linear(n, "embed_out").numpy()

    def _prompt_ids(self, question: str) -> list[int]:
        return list(self._pieces.encode(PROMPT.format(question=question), add_bos=True))

    def _decoder_layer(self, packed: Packed, layer: str) -> None:
        config, x = self._config, packed.hidden
        n = F.layer_norm(x, (config.hidden_size,), eps=config.layer_norm_eps)
        fused = self._linear(n, layer + "attention.query_key_value")
        # [tokens, hidden] -> 3 x [heads, tokens, head_size]
        q, k, v = fused.view(len(x), -1, 3, self._head_size).permute(2, 1, 0, 3)
        q, k = self._rotate(q, packed.positions, +1), self._rotate(k, packed.positions, -1)
        attended = F.scaled_dot_product_attention(q, k, v, packed.mask).transpose(0, 1).flatten(1)
        n = self._norm(x, layer + "post_attention_layernorm", config.layer_norm_eps)
        up, gate = self._linear(n, layer + "mlp.packed_input_proj").chunk(2, dim=1)
        wide = up * ACT2FN[getattr(config, "hidden_act", "silu")](gate)
        packed.hidden = (
            x + self._linear(attended, layer + "attention.dense") + self._linear(wide, layer + "mlp.out_proj")
        )

    def _rotate(self, x: torch.Tensor, positions: torch.Tensor, sign: int) -> torch.Tensor:
        """Rotary embedding with xPos, which scales queries (+1) and keys (-1) inversely."""
        config, dims = self._config, int(self._head_size * self._config.rotary_pct)
        even = torch.arange(0, dims, 2, dtype=torch.float64)
        p = positions[:, None].double()
        angle = p / config.rotary_emb_base ** (even / dims)
        power = sign * (p - config.max_position_embeddings // 2) / config.rotary_scale_base
        scale = ((even + 0.4 * dims) / (1.4 * dims)) ** power
        cos, sin = (scale * angle.cos()).float(), (scale * angle.sin()).float()
        first, second, rest = x[..., : dims // 2], x[..., dims // 2 : dims], x[..., dims:]
        return torch.cat([first * cos - second * sin, second * cos + first * sin, rest], dim=-1)

    def _linear(self, x: torch.Tensor, name: str) -> torch.Tensor:
        result: torch.Tensor = self._module(name)(x)
        return result

    def _norm(self, x: torch.Tensor, name: str, eps: float | None = None) -> torch.Tensor:
        norm = self._module(name)
        return F.layer_norm(x, x.shape[-1:], norm.weight, norm.bias, eps or self._vision.layer_norm_eps)
