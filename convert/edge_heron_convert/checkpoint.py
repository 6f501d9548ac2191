"""Reading a checkpoint's tensors one at a time. No code from the checkpoint is ever run."""

import pickle
import re
import zipfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from torch.torch_version import TorchVersion

from edge_heron_convert.adapter_settings import HOW_TO_MERGE
from edge_heron_models.errors import EdgeHeronError, one_line

Shape = tuple[int, ...]
_SAFE_PICKLES_FROM = "2.10"  # before it, a crafted file gets past `weights_only` (CVE-2026-24747)
# What torch.compile and DistributedDataParallel add to a name.
_TRAINING_WRAPPERS = re.compile(r"^(module\.)+|_orig_mod\.")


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
        self._stored_names: dict[str, str] = {}
        for shard in self.shards:
            if not shard.is_file():
                raise EdgeHeronError(f"the shard {shard} is missing; download or copy the checkpoint again")
            for stored_name, shape in _read_shapes(shard).items():
                name = _TRAINING_WRAPPERS.sub("", stored_name)
                self.shapes[name] = shape
                self._homes[name] = shard
                self._stored_names[name] = stored_name

    @property
    def is_plain(self) -> bool:
        """Whether its files are safetensors that hold exactly these tensors, under these names."""
        is_renamed = any(name != stored for name, stored in self._stored_names.items())
        return not is_renamed and all(shard.suffix == ".safetensors" for shard in self.shards)

    def shard_of(self, name: str) -> Path:
        return self._homes[name]

    def stored(self, name: str) -> torch.Tensor:
        """In its own type. The shard is opened afresh each time, so that its pages do not stay resident."""
        shard = self._homes[name]
        if shard.suffix != ".safetensors":
            return _map_pickle(shard)[self._stored_names[name]].detach()
        with safe_open(shard, "pt") as file:
            tensor: torch.Tensor = file.get_tensor(self._stored_names[name])
        return tensor

    def read(self, name: str, rows: torch.Tensor | None = None) -> torch.Tensor:
        """As float32."""
        shard, stored = self._homes[name], self.stored(name)
        if not stored.is_floating_point() or stored.dtype.itemsize < 2:
            raise EdgeHeronError(f"{shard}: {name} is {stored.dtype}; convert an unquantized checkpoint")
        tensor = (stored if rows is None else stored[rows]).to(torch.float32, copy=True)
        if tensor.ndim and not tensor.sum().isfinite():  # a lone number may be a limit that is not set
            raise EdgeHeronError(f"{shard}: {name} holds NaN or infinity; the checkpoint is damaged")
        return tensor

    def refuse_lora_tensors(self) -> None:
        for name, shard in self._homes.items():
            if "lora_" in name.lower():
                raise EdgeHeronError(
                    f"{shard}: {name} has no place here, and is a LoRA adapter's; {HOW_TO_MERGE}"
                )

    def require(self, expected: Mapping[str, Shape], unused: re.Pattern[str] | None) -> None:
        """Every expected tensor is there in its shape and, given `unused`, every other one matches that."""
        for name, shape in expected.items():
            if name not in self.shapes:
                raise EdgeHeronError(f"{self.folder}: the tensor {name} is missing")
            if self.shapes[name] != shape:
                raise EdgeHeronError(
                    f"{self._homes[name]}: {name} has shape {list(self.shapes[name])}, "
                    f"but config.json implies {list(shape)}"
                )
        for name, shard in self._homes.items():
            if unused and name not in expected and not unused.search(name):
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
