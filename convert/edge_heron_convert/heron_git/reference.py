"""Heron-GIT as a plain float32 forward pass, which reads the original tensors one layer at a time."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from types import SimpleNamespace

import torch
import torch.nn.functional as F
from PIL import Image
from sentencepiece import SentencePieceProcessor
from transformers import CLIPImageProcessor, CLIPVisionConfig
from transformers.activations import ACT2FN

from edge_heron.events import Listener, Progress
from edge_heron.runtime.arrays import Floats
from edge_heron_convert.as_published import from_settings, published_config, published_processor
from edge_heron_convert.checkpoint import Checkpoint
from edge_heron_convert.family import Case, Packed, pack
from edge_heron_convert.heron_git.tensors import CLIP, PROJECTION
from edge_heron_models.heron_git import PROMPT


class HeronGitReference:
    def __init__(self, checkpoint: Checkpoint, tokenizer: Path, layers: int) -> None:
        self._read = checkpoint.read
        config = published_config(checkpoint.folder)
        renamed = {
            "rotary_emb_base": config.get("rope_theta"),
            "rotary_pct": config.get("partial_rotary_factor"),
        }
        self._config = SimpleNamespace(**config | {name: value for name, value in renamed.items() if value})
        self._head_size = self._config.hidden_size // self._config.num_attention_heads
        self._vision = from_settings(CLIPVisionConfig, config["vision_config"])
        self._layers = layers
        self._pieces = SentencePieceProcessor(model_proto=tokenizer.read_bytes())
        pixels = published_processor(checkpoint.folder)["image_processor"]
        self._processor = from_settings(CLIPImageProcessor, pixels)

    def prefix_ids(self, image_size: tuple[int, int]) -> list[int]:
        return []

    def prompt_ids(self, question: str) -> list[int]:
        return list(self._pieces.encode(PROMPT.format(question=question), add_bos=True))

    def embed(self, image: Image.Image) -> Floats:
        vision = self._vision
        pixels = self._processor(image, return_tensors="pt", input_data_format="channels_last").pixel_values
        kernel = self._read(CLIP + "embeddings.patch_embedding.weight")
        # [1, 3, size, size] -> [patches, vision_dim]
        patches = F.conv2d(pixels, kernel, stride=vision.patch_size)[0].flatten(1).T
        x = torch.cat([self._read(CLIP + "embeddings.class_embedding")[None], patches])
        x = self._norm(x + self._read(CLIP + "embeddings.position_embedding.weight"), CLIP + "pre_layrnorm")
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
        table = self._read("transformer.embed_in.weight")
        packs = [pack(torch.from_numpy(case.embeddings[0]), case, table) for case in cases]
        del table
        for index in range(self._layers):
            on_event(Progress("Running the source model", index, self._layers))
            self._decoder_layer(packs, f"transformer.layers.{index}.")
        on_event(Progress("Running the source model", self._layers, self._layers))
        head = self._read("embed_out.weight")
        for packed in packs:
            for rows in packed.answer_rows:
                n = self._norm(
                    packed.hidden[rows], "transformer.final_layer_norm", self._config.layer_norm_eps
                )
                yield F.linear(n, head).numpy()

    def _decoder_layer(self, packs: list[Packed], layer: str) -> None:
        config = self._config
        gamma, beta, qkv, dense, mlp_in, mlp_out = (
            self._read(layer + name)
            for name in (
                "post_attention_layernorm.weight",
                "post_attention_layernorm.bias",
                "attention.query_key_value.weight",
                "attention.dense.weight",
                "mlp.packed_input_proj.weight",
                "mlp.out_proj.weight",
            )
        )
        for packed in packs:
            x = packed.hidden
            n = F.layer_norm(x, (config.hidden_size,), eps=config.layer_norm_eps)
            # [tokens, hidden] -> 3 x [heads, tokens, head_size]
            q, k, v = F.linear(n, qkv).view(len(x), -1, 3, self._head_size).permute(2, 1, 0, 3)
            q, k = self._rotate(q, packed.positions, +1), self._rotate(k, packed.positions, -1)
            attended = F.scaled_dot_product_attention(q, k, v, packed.mask).transpose(0, 1).flatten(1)
            up, gate = F.linear(gamma * n + beta, mlp_in).chunk(2, dim=1)
            packed.hidden = (
                x
                + F.linear(attended, dense)
                + F.linear(up * ACT2FN[getattr(config, "hidden_act", "silu")](gate), mlp_out)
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
        return F.linear(x, self._read(name + ".weight"), self._read(name + ".bias"))

    def _norm(self, x: torch.Tensor, name: str, eps: float | None = None) -> torch.Tensor:
        eps = eps or self._vision.layer_norm_eps
        return F.layer_norm(x, x.shape[-1:], self._read(name + ".weight"), self._read(name + ".bias"), eps)
