"""Other kernels for AMD's processors since Zen 4, where some of PyTorch's defaults are slow."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from evenhand.engine.hardware import Hardware

# Plain attention holds a score for each pair of tokens, and the fused kernel does not.
MOST_TOKENS = 600


def fastest_kernels(hardware: Hardware) -> AbstractContextManager[object]:
    """For a backbone's forward pass. Results change only by rounding."""
    suits = hardware.device.type == "cpu" and "AMD" in hardware.name
    suits = suits and torch.cpu.get_capabilities().get("avx512_bf16", False)
    return OneDnn() if suits and torch.backends.mkldnn.is_available() else nullcontext()


class OneDnn(TorchFunctionMode):
    """Sends matrix products to oneDNN, which uses AVX-512 whoever made the processor."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        return FASTER.get(func, func)(*args, **kwargs or {})


def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """In bf16 PyTorch chooses oneDNN by itself. In fp32 it chooses MKL, at half the rate."""
    plain = type(input) is Tensor and type(weight) in (Tensor, nn.Parameter)
    tokens = input.ndim > 2 and weight.ndim == 2 and input.dtype == torch.float32
    if plain and tokens and not torch.is_autocast_enabled("cpu") and not torch.is_grad_enabled():
        return F.linear(input.to_mkldnn(), weight, bias).to_dense()
    return F.linear(input, weight, bias)


def attention(query: Tensor, key: Tensor, value: Tensor, *args: Any, **options: Any) -> Tensor:
    """The fused kernel is no faster in bf16 than in fp32, and its backward pass is slower.

    Two plain products are the fastest. They round the scores to bf16, which does little to a
    feature but more than doubles the error of a gradient.
    """
    scale = options.get("scale")
    usual = not args and all(
        each is None or (isinstance(each, int | float) and not each)
        for name, each in options.items()
        if name != "scale"
    )
    if usual and value.dtype == torch.bfloat16:
        if torch.is_grad_enabled():
            with torch.autocast("cpu", enabled=False):
                inputs = query.float(), key.float(), value.float()
                return F.scaled_dot_product_attention(*inputs, scale=scale).bfloat16()
        if key.shape[-2] <= MOST_TOKENS:
            scale = query.shape[-1] ** -0.5 if scale is None else scale
            return ((query * scale) @ key.mT).softmax(-1) @ value
    return F.scaled_dot_product_attention(query, key, value, *args, **options)


FASTER: dict[Any, Callable[..., Any]] = {
    F.linear: linear,
    F.scaled_dot_product_attention: attention,
}
