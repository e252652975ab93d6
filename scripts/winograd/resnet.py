"""The CIFAR ResNets' forward and backward passes, on the kernels of `kernels.cpp`."""

import ctypes
import subprocess
import tempfile
from functools import cache
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from evenhand.nets.resnet import ConvNorm, ResNet

POINTERS = (
    *("weight", "gamma", "beta", "shortcut", "raw", "output", "norm"),
    *("grad", "skipped", "grad_weight", "grad_gamma", "grad_beta"),
)
FLAGS = (
    *("-O2", "-march=native", "-std=c++17", "-fopenmp"),
    *("-ffp-contract=fast", "-fno-strict-aliasing"),
)
eager = ResNet.forward


@cache
def kernels() -> ctypes.CDLL:
    with tempfile.TemporaryDirectory() as folder:
        source, built = Path(__file__).with_name("kernels.cpp"), f"{folder}/kernels.so"
        subprocess.run(["g++", *FLAGS, "-shared", "-fPIC", source, "-o", built], check=True)
        return ctypes.CDLL(built)


class Fields(ctypes.Structure):
    _fields_ = [*((name, ctypes.c_void_p) for name in POINTERS), ("eps", ctypes.c_float)]


class Layer(dict[str, Tensor]):
    """The tensors of the kernels' `Layer`. Maps are N×H×W×C."""

    eps = 0.0

    def fields(self) -> Any:
        pointers = {name: tensor.data_ptr() for name, tensor in self.items()}
        return ctypes.byref(Fields(**pointers, eps=self.eps))


def forward(self: ResNet, images: Tensor) -> tuple[Tensor, tuple[Tensor, ...]]:
    """`ResNet.forward` for a network that trains whole, or a folded one. PyTorch runs the rest."""
    units = [self.stem, *(u for stage in self.stages for b in stage for u in (b.first, b.second))]
    suits = (
        (self.widths, self.pooled, self.style.shortcut) == ((16, 32, 64), False, "pad")
        and images.shape[1:] == (3, 32, 32)
        and len(images) % 8 == 0
        and (images.device.type, images.dtype) == ("cpu", torch.float32)
        and not images.requires_grad
        and not torch.is_autocast_enabled("cpu")
    )
    norms = [unit.norm for unit in units]
    if suits and all(isinstance(norm, nn.BatchNorm2d) and norm.training for norm in norms):
        weights = [w for u in units for w in (u.conv.weight, u.norm.weight, u.norm.bias)]
        *maps, total = Training.apply(images, units, *weights)
    elif suits and all(isinstance(n, nn.Identity) for n in norms) and not torch.is_grad_enabled():
        *maps, total = run(images, units, training=False)[1]
    else:
        return eager(self, images)
    maps.append(total if self.style.signed else total.relu())
    maps = [each.permute(0, 3, 1, 2) for each in maps]
    return F.avg_pool2d(maps[-1], 8).flatten(1), tuple(maps)


def run(images: Tensor, units: list[ConvNorm], training: bool) -> tuple[list[Layer], list[Tensor]]:
    """The images' layer and each unit's, and each stage's map: the last before its ReLU.

    Zeros bring the images' 3 channels to 16. A map's side times its width is always 512.
    """
    count, maps = len(images), []
    layers = [Layer(output=F.pad(images.permute(0, 2, 3, 1), (0, 13)).contiguous())]
    for position, unit in enumerate(units):
        weight, norm = unit.conv.weight.permute(0, 2, 3, 1), unit.norm
        weight = (weight if position else F.pad(weight, (0, 13))).contiguous()
        width, inputs = len(weight), weight.shape[-1]
        layer = Layer(weight=weight, raw=torch.empty(count, 512 // width, 512 // width, width))
        if training:
            layer.update(gamma=norm.weight, beta=norm.bias, norm=torch.empty(4, width))
            layer.eps = norm.eps
        else:
            layer["norm"] = torch.stack([torch.ones(width), unit.conv.bias])
        if position % 2 == 0:  # the stem, or the end of a block
            layer["output"] = torch.empty_like(layer["raw"])
        if position and position % 2 == 0:
            shortcut = layers[-2]["output"]
            if shortcut.shape[-1] < width:
                maps.append(shortcut)
                shortcut = F.pad(shortcut[:, ::2, ::2], (0, width // 2))
            layer["shortcut"] = shortcut
        kernels().forward(layers[-1].fields(), layer.fields(), inputs, width, count, training)
        layers.append(layer)
        if not training:
            del layers[:-2]  # so that the next maps take memory that is still in the cache
    scale, shift = layer["norm"][:2]
    return layers, [*maps, torch.addcmul(shift, layer["raw"], scale).add_(layer["shortcut"])]


class Training(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, images: Tensor, units: list[ConvNorm], *_: Tensor) -> tuple[Tensor, ...]:
        ctx.set_materialize_grads(False)
        ctx.layers, maps = run(images, units, training=True)
        for unit, layer in zip(units, ctx.layers[1:], strict=True):
            norm, (mean, variance) = unit.norm, layer["norm"][2:]
            n = layer["raw"].numel() // len(mean)
            norm.running_mean.lerp_(mean, norm.momentum)
            norm.running_var.lerp_(variance * (n / (n - 1)), norm.momentum)
            norm.num_batches_tracked.add_(1)
        return tuple(each.detach() for each in maps)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        layers, (*of_maps, grad) = ctx.layers, grads
        del ctx.layers
        last, found = layers[-1], []
        if grad is None:  # The loss read only an earlier map.
            grad = torch.zeros_like(last["raw"])
        mean, variance = last["norm"][2:]
        moment = ((last["raw"] - mean) * grad).sum((0, 1, 2))
        last.update(grad=grad.contiguous(), grad_beta=grad.sum((0, 1, 2)))
        last["grad_gamma"] = moment * (variance + last.eps).rsqrt()
        while len(layers) > 1:
            layer, before = layers.pop(), layers[-1]
            width, *_, inputs = layer["weight"].shape
            layer["grad_weight"] = torch.empty_like(layer["weight"])
            if "raw" in before:
                before["grad"] = torch.empty_like(before["raw"])
                before["grad_gamma"], before["grad_beta"] = torch.empty(inputs), torch.empty(inputs)
            if "shortcut" in layer:
                start, skipped = layers[-2], layer["grad"]
                if start["raw"].shape[-1] < width:
                    given, skipped = of_maps.pop(), torch.zeros_like(start["raw"])
                    skipped[:, ::2, ::2] = layer["grad"][..., : width // 2]
                    if given is not None:
                        skipped += given
                start["skipped"] = skipped
            kernels().backward(before.fields(), layer.fields(), inputs, width, len(grad))
            of_weight = layer["grad_weight"][..., : inputs if "raw" in before else 3]
            found += [layer["grad_beta"], layer["grad_gamma"], of_weight.permute(0, 3, 1, 2)]
        return None, None, *reversed(found)
