"""transformers' processors, without torchvision.

torchvision must match PyTorch's build exactly, which is hard to arrange on a Jetson. Most image processors
have a form that runs on Pillow, and LFM2-VL's uses only three functions that are each one call into PyTorch.
"""

import sys
from importlib import import_module
from typing import Any
from unittest import mock

import numpy as np
import torch
import torch.nn.functional as F
import transformers
from PIL import Image
from transformers.image_processing_backends import TorchvisionBackend
from transformers.models.auto.image_processing_auto import IMAGE_PROCESSOR_MAPPING_NAMES

_MODES = {Image.Resampling.BILINEAR: "bilinear", Image.Resampling.BICUBIC: "bicubic"}
_TORCHVISION = ("torchvision", "torchvision.transforms", "torchvision.transforms.v2")


class _OnPyTorch(TorchvisionBackend):  # type: ignore[misc]
    def process_image(self, image: Image.Image, **_: object) -> torch.Tensor:
        return torch.from_numpy(np.array(image.convert("RGB"))).permute(2, 0, 1)

    def resize(self, image: torch.Tensor, size: Any, resample: int, **_: object) -> torch.Tensor:
        mode = _MODES[Image.Resampling(resample)]
        return F.interpolate(image, (size.height, size.width), mode=mode, align_corners=False, antialias=True)

    def normalize(self, image: torch.Tensor, mean: Any, std: Any, **_: object) -> torch.Tensor:
        return (image - torch.as_tensor(mean).view(-1, 1, 1)) / torch.as_tensor(std).view(-1, 1, 1)


def transformers_class(name: str) -> Any:
    """Some modules import torchvision for parts that are not used here, so it is faked while they load."""
    absent = () if transformers.utils.is_torchvision_available() else _TORCHVISION
    sys.modules.update(dict.fromkeys(absent, mock.Mock()))
    try:
        return getattr(import_module(f"transformers.{transformers._class_to_module[name]}"), name)
    finally:
        for module in absent:
            del sys.modules[module]


def image_processor_class(model_type: str) -> Any:
    """The same whether torchvision is installed or not, unless it has no other form."""
    forms = IMAGE_PROCESSOR_MAPPING_NAMES[model_type]
    if name := forms.get("pil"):
        return transformers_class(name)
    name = forms["torchvision"]
    if model_type == "lfm2_vl":  # it finds `_OnPyTorch` where it looks for its own base class
        return type(name, (transformers_class(name), _OnPyTorch), {})
    return getattr(transformers, name)
