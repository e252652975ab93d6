"""A second device for a machine that has none: `cpu:1`.

Its tensors lie in ordinary memory that bears a mark. Like CUDA's, they refuse to meet the host's
in one operation, and to become arrays.
"""

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map_only

DEVICE = torch.device("cpu", 1)
MAY_MIX = {"copy_", "_has_compatible_shallow_copy_type", "view_as", "expand_as", "reshape_as"}


class StandInGpu(TorchFunctionMode):
    def __torch_function__(self, func, types, args=(), kwargs=None):
        name, kwargs = func.__name__, kwargs or {}
        if name == "__get__" and func.__self__.__name__ == "device" and is_there(args[0]):
            return DEVICE
        tensors = [each for each in tree_leaves((args, kwargs)) if isinstance(each, Tensor)]
        there = any(map(is_there, tensors))
        if (goal := _destination(name, args, kwargs)) is not None:
            result = func(*args, **kwargs)
            if not isinstance(result, Tensor):
                return result
            if any(_memory(result) is _memory(t) and is_there(t) != goal for t in tensors):
                result = result.clone()
            if goal and kwargs.get("generator"):
                raise RuntimeError(f"{name} was given the host's generator")
            return _marked(result) if goal else result
        if there and name not in MAY_MIX and name != "__set__":
            self._check(name, args, kwargs, tensors)
        result = func(*args, **kwargs)
        if there and name not in MAY_MIX:
            tree_map_only(
                Tensor, lambda t: any(t is each for each in tensors) or _marked(t), result
            )
        return result

    def _check(self, name, args, kwargs, tensors):
        if name in ("numpy", "__array__") and not kwargs.get("force"):
            raise RuntimeError("a tensor on the device cannot become an array")
        if name == "__setitem__" and not any(map(torch.is_tensor, tree_leaves(args[1]))):
            return  # a copy into a slice
        if name in ("__getitem__", "__setitem__") and is_there(args[0]):
            tensors = [each for each in args[2:] if isinstance(each, Tensor)]  # any indices do
        if any(each.ndim and not is_there(each) for each in tensors):
            raise RuntimeError(f"{name} was given tensors on two devices")


def _destination(name, args, kwargs):
    """Whether the call sends its result to the device. It is None if the call does not say."""
    if name == "cpu":
        return False
    given = [kwargs.get("device"), *(args[1:2] if name in ("to", "type_as") else ())]
    for each in given:
        if isinstance(each, Tensor):
            return is_there(each)
        if isinstance(each, str | torch.device):
            return torch.device(each) == DEVICE
    if name.startswith("new_") or name.endswith("_like"):
        return is_there(args[0])
    return None


def _memory(tensor):
    return tensor.untyped_storage() if tensor.layout == torch.strided else tensor


def is_there(tensor):
    return getattr(_memory(tensor), "there", False)


def _marked(tensor):
    _memory(tensor).there = True
    return tensor
