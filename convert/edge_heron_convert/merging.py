"""A checkpoint with a LoRA adapter merged into it, in float32 and one tensor at a time."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

import torch

from edge_heron_convert.adapter_settings import HOW_TO_MERGE
from edge_heron_convert.checkpoint import Checkpoint
from edge_heron_convert.source import Adapter
from edge_heron_models.errors import EdgeHeronError

HEAD = "lm_head.weight"
_EMBEDDINGS = "embed_tokens.weight"
_LORA_PART = re.compile(r"(.+)\.lora_(A|B|embedding_A|embedding_B|magnitude_vector)(?:\.weight)?")
# Modules that only hold others. Each version of transformers and peft nests them in its own way.
_CONTAINERS = re.compile(r"((base|language|text|vision)_)?model|base_layer|transformer")


def match_names(names: Iterable[str], places: Iterable[str], origin: object) -> dict[str, str]:
    """For each name, the one of `places` that means the same."""
    by_core = defaultdict[str, list[str]](list)
    for place in places:
        by_core[_core(place)].append(place)
    matches = {}
    for name in names:
        found = by_core[_core(name)]
        found = found if len(found) == 1 else [place for place in found if name.endswith(place)]
        if len(found) != 1:
            raise EdgeHeronError(
                f"{origin}: {name} has no place in the base model; was the adapter trained from another? "
                "If so, give `base`"
            )
        matches[name] = found[0]
    return matches


def _core(name: str) -> str:
    return ".".join(word for word in name.split(".") if not _CONTAINERS.fullmatch(word))


def split_lora_name(name: str) -> tuple[str, str] | None:
    """The module, and the part of its update. None for a tensor that replaces the base's."""
    found = _LORA_PART.fullmatch(name)
    return (found[1], found[2]) if found else None


@dataclass(frozen=True)
class _Update:
    module: str
    """As adapter_config.json would name it."""
    parts: dict[str, str]
    """The adapter's tensors, by what they are."""

    @property
    def factors(self) -> tuple[str, str]:
        kind = "embedding_" if any(part.startswith("embedding") for part in self.parts) else ""
        return f"{kind}A", f"{kind}B"


class MergedCheckpoint(Checkpoint):
    """Every tensor of the adapter is used, or it is refused."""

    def __init__(self, base: Checkpoint, adapter: Adapter) -> None:
        super().__init__(base.folder, [shard.name for shard in base.shards])
        self.base = base
        self.adapter = adapter
        self.tensors = tensors = Checkpoint(adapter.file.parent, [adapter.file.name])
        if not tensors.shapes:
            raise EdgeHeronError(f"{adapter.file} holds no tensors; save the adapter again")
        modules = defaultdict[str, dict[str, str]](dict)
        whole = []
        for name in tensors.shapes:
            if split := split_lora_name(name):
                modules[split[0]][split[1]] = name
            elif ".lora_" in name:
                raise EdgeHeronError(
                    f"{adapter.file}: {name} is not named as peft saves it; save the adapter with "
                    "save_pretrained, not from state_dict"
                )
            else:
                whole.append(name)
        embeddings = next((name for name in base.shapes if _core(name) == _EMBEDDINGS), None)
        is_tied = embeddings is not None and all(_core(name) != HEAD for name in base.shapes)
        weights = [f"{module}.weight" for module in modules]
        places = match_names([*weights, *whole], [*base.shapes, *([HEAD] if is_tied else [])], adapter.file)
        self._replacements = {places[name]: name for name in whole}
        self._updates = {
            places[f"{module}.weight"]: _Update(module.removeprefix("base_model.model."), parts)
            for module, parts in modules.items()
        }
        # peft changes one of two tied tensors without the other, so the head becomes a tensor of its own.
        if embeddings and is_tied and {embeddings, HEAD} & set(places.values()):
            self.shapes[HEAD] = base.shapes[embeddings]
            self._homes[HEAD] = self._homes[embeddings]
            self._stored_names[HEAD] = self._stored_names[embeddings]
        self._require_shapes()

    @property
    def is_plain(self) -> bool:
        return False

    def stored(self, name: str) -> torch.Tensor:
        replacement = self._replacements.get(name)
        weight = self.tensors.stored(replacement) if replacement else super().stored(name)
        if (update := self._updates.get(name)) is None:
            return weight
        down, up = (self.tensors.read(update.parts[factor]) for factor in update.factors)
        change = up.flatten(1) @ down.flatten(1)  # a convolution's kernel is in `down`
        change = change.T if "embedding_A" in update.parts else change.view(weight.shape)
        merged = change.mul_(self.adapter.settings.scale(update.module)).add_(weight)
        if magnitudes := update.parts.get("magnitude_vector"):  # DoRA sets the length of each row
            lengths = self.tensors.read(magnitudes).flatten() / merged.flatten(1).norm(dim=1)
            merged *= lengths.view(-1, *[1] * (merged.ndim - 1))
        return merged

    def _require_shapes(self) -> None:
        file, settings, shapes = self.adapter.file, self.adapter.settings, self.tensors.shapes
        for place, name in self._replacements.items():
            if shapes[name] != self.shapes[place]:
                raise EdgeHeronError(
                    f"{file}: {name} has shape {list(shapes[name])}, and the base model's has "
                    f"{list(self.shapes[place])}. If the vocabulary was resized, {HOW_TO_MERGE}"
                )
        for place, update in self._updates.items():
            is_embedding = update.factors[0] != "A"
            if is_embedding and settings.use_dora:
                raise EdgeHeronError(f"{file}: DoRA of an embedding ({update.module}); {HOW_TO_MERGE}")
            needed = {*update.factors, *(["magnitude_vector"] if settings.use_dora else [])}
            if odd := sorted(needed ^ update.parts.keys()):
                fault = "is missing" if odd[0] in needed else "is not called for by adapter_config.json"
                raise EdgeHeronError(f"{file}: lora_{odd[0]} of {update.module} {fault}; save it again")
            rows, *columns = self.shapes[place][:: -1 if is_embedding else 1]
            down, up = (shapes[update.parts[factor]] for factor in update.factors)
            rank = settings.rank(update.module)
            if down[0] == up[1] != rank:
                raise EdgeHeronError(
                    f"{file}: the update of {update.module} has rank {down[0]}, and adapter_config.json says "
                    f"{rank}; use the config that was saved with it"
                )
            if down != (rank, *columns) or up[:2] != (rows, rank):
                raise EdgeHeronError(
                    f"{file}: the update of {update.module} has shapes {list(up)} and {list(down)}, which do "
                    f"not fit the base model's {list(self.shapes[place])} at rank {rank}; was the adapter "
                    "trained from another? If so, give `base`"
                )
