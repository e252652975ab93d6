"""Tensors as the bytes of a safetensors file, which holds no code."""

from collections.abc import Mapping

import safetensors.torch
import torch
from torch import Tensor


def encode(tensors: Mapping[str, Tensor]) -> bytes:
    """The same bytes for the same values, whatever their device or memory layout."""
    return safetensors.torch.save(
        {
            name: tensor.detach().to("cpu", memory_format=torch.contiguous_format, copy=True)
            for name, tensor in tensors.items()
        }
    )


def decode(content: bytes) -> dict[str, Tensor]:
    return safetensors.torch.load(content)
