"""The source model in float32, with its weights left on disk and any adapter left unmerged.

Each weight is read when a layer uses it, so a model is checked in far less memory than it would fill.
"""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import peft
import torch
import transformers
from accelerate import init_empty_weights
from peft.tuners.tuners_utils import check_target_module_exists
from torch import nn
from torch.nn.utils import parametrize
from transformers.conversion_mapping import get_model_conversion_mapping
from transformers.core_model_loading import WeightConverter, rename_source_key

from edge_heron_convert.as_published import quiet
from edge_heron_convert.checkpoint import Checkpoint
from edge_heron_convert.merging import MergedCheckpoint, match_names, split_lora_name
from edge_heron_models.errors import EdgeHeronError, one_line

_ADAPTABLE = (nn.Linear, nn.Embedding, nn.Conv1d, nn.Conv2d, nn.Conv3d)


def empty_model(config: Any) -> Any:
    """With no weights. Its buffers, such as rotary frequencies, are real."""
    with quiet(), init_empty_weights(include_buffers=False):
        model = transformers.AutoModelForImageTextToText.from_config(
            config, dtype=torch.float32, attn_implementation="sdpa", trust_remote_code=False
        )
    model.tie_weights()
    return model


def stored_names(model: nn.Module, checkpoint: Checkpoint) -> dict[str, str]:
    """For each of the model's tensors, its name in the checkpoint: transformers renames some as it loads."""
    state = model.state_dict(keep_vars=True)
    is_transformers = isinstance(model, transformers.PreTrainedModel)
    rules = get_model_conversion_mapping(model) if is_transformers else []
    reshapings = [rule for rule in rules if isinstance(rule, WeightConverter)]
    renamings = [rule for rule in rules if not isinstance(rule, WeightConverter)]
    prefix = getattr(model, "base_model_prefix", None)
    found = {}
    for stored in checkpoint.shapes:
        name, reshaped = rename_source_key(stored, renamings, reshapings, prefix, state)
        if reshaped:
            raise EdgeHeronError(
                f"{checkpoint.folder}: transformers reshapes {stored} as it loads, as it does in a mixture "
                "of experts, and edge-heron cannot check such a model; run published GGUF files of it"
            )
        found[name if name in state else stored] = stored
    tied = {id(tensor): found[name] for name, tensor in state.items() if name in found}
    for name, tensor in state.items():
        if name not in found and id(tensor) not in tied:
            raise EdgeHeronError(f"{checkpoint.folder}: the tensor {name} is missing")
    return {name: found.get(name) or tied[id(tensor)] for name, tensor in state.items()}


def load_lazily(model: Any, checkpoint: Checkpoint, unmerged: bool = True) -> Any:
    """Give an empty model its weights. With `unmerged`, peft applies the checkpoint's adapter."""
    merged = checkpoint if unmerged and isinstance(checkpoint, MergedCheckpoint) else None
    checkpoint = merged.base if merged else checkpoint
    waiting = []
    for name, stored in stored_names(model, checkpoint).items():
        owner, _, attribute = name.rpartition(".")
        module = model.get_submodule(owner)
        if isinstance(getattr(module, attribute), nn.Parameter):
            blank = nn.Parameter(torch.tensor(math.nan).expand(checkpoint.shapes[stored]), False)
            setattr(module, attribute, blank)
            waiting.append((module, attribute, blank, stored))
        else:
            setattr(module, attribute, checkpoint.read(stored))
    if merged:
        _apply_adapter(model, merged)
    for module, attribute, blank, stored in waiting:
        if getattr(module, attribute) is blank:  # or the adapter has replaced it
            reader = _Reader(checkpoint, stored)
            parametrize.register_parametrization(module, attribute, reader, unsafe=True)
            if isinstance(module, nn.Embedding):
                reader.read_only_rows_of(module)
    return model.eval().requires_grad_(False)


class _Reader(nn.Module):
    def __init__(self, checkpoint: Checkpoint, name: str) -> None:
        super().__init__()
        self._checkpoint = checkpoint
        self._name = name
        self._rows: torch.Tensor | None = None

    def forward(self, _: torch.Tensor) -> torch.Tensor:
        return self._checkpoint.read(self._name, self._rows)

    def read_only_rows_of(self, table: nn.Embedding) -> None:
        """One of Gemma 4's tables takes 11 GB in float32."""

        def before(_: nn.Module, given: tuple[Any, ...]) -> tuple[Any, ...]:
            self._rows, places = given[0].unique(return_inverse=True)
            return (places, *given[1:])

        def after(*_: object) -> None:
            self._rows = None

        table.padding_idx = None  # which only training uses
        table.register_forward_pre_hook(before)
        table.register_forward_hook(after)


def _apply_adapter(model: nn.Module, merged: MergedCheckpoint) -> None:
    file, settings = merged.adapter.file, merged.adapter.settings
    splits = {name: split_lora_name(name) for name in merged.tensors.shapes}
    owners = {name: split[0] if split else name.rpartition(".")[0] for name, split in splits.items()}
    holders = [name for name, module in model.named_modules() if list(module.parameters(recurse=False))]
    places = match_names(owners.values(), holders, file)
    adapted = {places[split[0]] for split in splits.values() if split}
    options = settings.model_dump(exclude={"base_model_name_or_path", "revision"}, exclude_none=True)
    # Under the names that this version of transformers gives the modules.
    renamed = {old.removeprefix("base_model.model."): new for old, new in places.items()}
    for key in ("rank_pattern", "alpha_pattern"):
        options[key] = {renamed.get(name, name): value for name, value in options.get(key, {}).items()}
    state = {}
    for name, owner in owners.items():
        wrapped = ".base_layer" if not splits[name] and places[owner] in adapted else ""
        state[places[owner] + wrapped + name.removeprefix(owner)] = merged.tensors.read(name)
    try:
        with quiet():
            as_saved = peft.LoraConfig(**options)
            if as_saved.target_modules:
                saved_as = {new: old for old, new in renamed.items()}
                _require_same_targets(file, model, as_saved, {name: saved_as[name] for name in adapted})
            whole_model = dict.fromkeys(("exclude_modules", "layers_to_transform", "layers_pattern"))
            exact = peft.LoraConfig(**options | whole_model | {"target_modules": sorted(adapted)})
            peft.inject_adapter_in_model(exact, model)
            result = peft.set_peft_model_state_dict(model, state, low_cpu_mem_usage=True)
    except (ValueError, KeyError, TypeError, RuntimeError) as error:
        raise EdgeHeronError(f"peft cannot load {file}: {one_line(error)}") from None
    if unused := result.unexpected_keys:
        raise EdgeHeronError(f"peft cannot load {file}: it has no place for {unused[0]}")


def _require_same_targets(file: Path, model: nn.Module, config: Any, adapted: Mapping[str, str]) -> None:
    """peft adapts what the config names, whatever tensors there are. `adapted` has each one's saved name."""
    for name, module in model.named_modules():
        is_target = isinstance(module, _ADAPTABLE) and check_target_module_exists(config, name)
        if is_target and name not in adapted:
            raise EdgeHeronError(
                f"{file} has no tensors for {name}, which its adapter_config.json adapts; save the "
                "adapter again or, if that module was not trained, add it to exclude_modules there"
            )
    for name, saved in adapted.items():
        is_named = any(check_target_module_exists(config, each) for each in (name, saved))
        if not is_named and config.target_modules != "all-linear":
            raise EdgeHeronError(
                f"{file} has tensors for {saved}, which its adapter_config.json does not adapt, so peft "
                "would ignore them; correct target_modules there, or save the adapter again"
            )


def merging_errors(unmerged: nn.Module, merged: nn.Module) -> Mapping[str, float]:
    """For each module that peft changed, how far the merged one's output is from its own.

    That is as a share of the output. Rounding in float32 gives about 1e-6.
    """
    errors = {}
    chance = torch.Generator().manual_seed(0)
    for name, wrapper in unmerged.named_modules():
        if not isinstance(wrapper, peft.tuners.lora.LoraLayer | peft.utils.ModulesToSaveWrapper):
            continue
        ours: Any = merged.get_submodule(name)
        if isinstance(wrapper, peft.utils.ModulesToSaveWrapper):
            pairs = []
            for part, expected in wrapper.modules_to_save["default"].named_parameters():
                owner, _, attribute = part.rpartition(".")
                pairs.append((expected, getattr(ours.get_submodule(owner), attribute)))
        else:
            if isinstance(ours, nn.Embedding):
                given = torch.randint(ours.num_embeddings, (256,), generator=chance)
            else:
                shape = (
                    (ours.in_features,)
                    if isinstance(ours, nn.Linear)
                    else (ours.in_channels, *ours.kernel_size)
                )
                given = torch.randn(2, *shape, generator=chance)
            pairs = [(wrapper(given), ours(given))]
        errors[name] = max(float((b - a).norm() / a.norm().clamp(min=1e-30)) for a, b in pairs)
    return errors
