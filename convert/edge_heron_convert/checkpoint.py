"""Reading a checkpoint's tensors one at a time. No code from the checkpoint is ever run."""

import pickle
import re
import zipfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from torch.torch_version import TorchVersion

from edge_heron_convert.weight_files import HOW_TO_MERGE
from edge_heron_models.errors import EdgeHeronError, one_line

Shape = tuple[int, ...]
_SAFE_PICKLES_FROM = "2.10"  # before it, a crafted file gets past `weights_only` (CVE-2026-24747)


def require_safe_loader(shards: Iterable[str]) -> None:
    """By their names alone, so that it can be asked before a download."""
    pickles = [name for name in shards if Path(name).suffix != ".safetensors"]
    if pickles and TorchVersion(torch.__version__) < _SAFE_PICKLES_FROM:
        raise EdgeHeronError(
            f"{pickles[0]} is a pickle, which could run code under torch {torch.__version__}; run "
            f'pip install "torch>={_SAFE_PICKLES_FROM}", or convert a checkpoint that is saved as safetensors'
        )


class Checkpoint:
    def __init__(self, folder: Path, shards: Sequence[str]) -> None:
        self.folder, self.shards = folder, [folder / name for name in shards]
        self.shapes: dict[str, Shape] = {}
        self._homes: dict[str, Path] = {}
        for shard in self.shards:
            if not shard.is_file():
                raise EdgeHeronError(f"the shard {shard} is missing; download or copy the checkpoint again")
            shapes = _read_shapes(shard)
            self.shapes |= shapes
            self._homes |= dict.fromkeys(shapes, shard)

    def read(self, name: str) -> torch.Tensor:
        """As float32. The shard is opened afresh each time, so that its pages do not stay resident."""
        shard = self._homes[name]
        if shard.suffix == ".safetensors":
            with safe_open(shard, "pt") as file:
                stored: torch.Tensor = file.get_tensor(name)
        else:
            stored = _map_pickle(shard)[name]
        if not stored.is_floating_point():
            raise EdgeHeronError(f"{shard}: {name} is {stored.dtype}; convert an unquantized checkpoint")
        tensor = stored.detach().to(torch.float32, copy=True)
        if not tensor.sum().isfinite():
            raise EdgeHeronError(f"{shard}: {name} holds NaN or infinity; the checkpoint is damaged")
        return tensor

    def require(self, expected: Mapping[str, Shape], unused: re.Pattern[str]) -> None:
        """Every expected tensor is there in its shape, and every other one is known to carry nothing."""
        for name, shard in self._homes.items():
            if "lora" in name.lower():
                raise EdgeHeronError(
                    f"{shard}: {name} has no place here, and is a LoRA adapter's; {HOW_TO_MERGE}"
                )
        for name, shape in expected.items():
            if name not in self.shapes:
                raise EdgeHeronError(f"{self.folder}: the tensor {name} is missing")
            if self.shapes[name] != shape:
                raise EdgeHeronError(
                    f"{self._homes[name]}: {name} has shape {list(self.shapes[name])}, "
                    f"but config.json implies {list(shape)}"
                )
        for name, shard in self._homes.items():
            if name not in expected and not unused.search(name):
                raise EdgeHeronError(f"{shard}: the tensor {name} has no place in this architecture")


def _read_shapes(shard: Path) -> dict[str, Shape]:
    with shard.open("rb") as head:
        if head.read(23) == b"version https://git-lfs":
            raise EdgeHeronError(f"{shard} is a Git LFS pointer, not weights; run git lfs pull")
    if shard.suffix != ".safetensors":
        return {name: tuple(tensor.shape) for name, tensor in _map_pickle(shard).items()}
    try:
        with safe_open(shard, "pt") as file:
            names = file.keys()
            return {name: tuple(file.get_slice(name).get_shape()) for name in names}
    except SafetensorError as error:
        raise EdgeHeronError(f"{shard} is truncated or damaged ({one_line(error)}); copy it again") from None


def _map_pickle(shard: Path) -> dict[str, torch.Tensor]:
    require_safe_loader([str(shard)])
    if not zipfile.is_zipfile(shard):
        raise EdgeHeronError(
            f"{shard} is truncated, or was saved by PyTorch before 1.6; copy or save it again"
        )
    try:
        tensors = torch.load(shard, map_location="cpu", weights_only=True, mmap=True)
    except pickle.UnpicklingError:
        raise EdgeHeronError(f"{shard} holds more than weights, and loading it would run code") from None
    except RuntimeError as error:
        raise EdgeHeronError(f"{shard} is damaged ({one_line(error)}); copy it again") from None
    if not isinstance(tensors, dict) or not all(isinstance(t, torch.Tensor) for t in tensors.values()):
        raise EdgeHeronError(f"{shard} is not a table of tensors")
    return tensors
