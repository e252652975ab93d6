"""The device and precision that a run really gets."""

import ctypes
import hashlib
import os
import platform
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from functools import cache
from typing import Literal

import torch

from evenhand.config import Runtime
from evenhand.engine.tf32 import WITHOUT_TF32
from evenhand.errors import SettingsError, warn
from evenhand.nets.network import Network

Precision = Literal["fp32", "bf16"]


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    precision: Precision  # of the backbone in training; weights, head and losses are always fp32

    @classmethod
    def for_training(cls, runtime: Runtime) -> "Hardware":
        device = _device(runtime.device)
        if runtime.precision != "auto":
            return cls(device, runtime.precision)
        return cls(device, "bf16" if _has_native_bf16(device) else "fp32")

    @classmethod
    def for_prediction(cls, runtime: Runtime) -> "Hardware":
        """In fp32 unless told otherwise, so that every machine and the export agree."""
        return cls(_device(runtime.device), "bf16" if runtime.precision == "bf16" else "fp32")

    @property
    def name(self) -> str:
        if self.device.type == "cuda":
            return torch.cuda.get_device_name(self.device)
        return str(torch.cpu.get_capabilities().get("cpu_name", platform.machine()))

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.precision == "bf16")

    def without_tf32(self) -> AbstractContextManager[None]:
        return WITHOUT_TF32 if self.device.type == "cuda" else nullcontext()

    def place(self, network: Network) -> Network:
        if self.device.type == "cpu":
            _keep_freed_memory()
        return network.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def has_room_for(self, size: int) -> bool:
        """Whether a data set of `size` bytes should be held whole in the device's memory."""
        if self.device.type == "cuda":
            return size < torch.cuda.mem_get_info(self.device)[0] / 4
        return size < 2**27

    @contextmanager
    def seeded(self, *position: object) -> Iterator[None]:
        """Draw from a stream that depends on `position` alone, and leave the caller's as it was."""
        seed = int.from_bytes(hashlib.sha256(repr(position).encode()).digest()[:8])
        gpus = [self.device.index] if self.device.type == "cuda" else []
        with torch.random.fork_rng(gpus, device_type="cuda"):
            torch.default_generator.manual_seed(seed)
            for gpu in gpus:
                torch.cuda.default_generators[gpu].manual_seed(seed)
            yield


def _device(name: str) -> torch.device:
    if name == "cpu" or (name == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    gpu = _gpu("cuda" if name == "auto" else name)
    try:
        torch.ones(1, device=gpu).item()  # A GPU is listed even if torch has no kernels for it.
    except RuntimeError as error:
        reason = str(error).partition("\n")[0]
        problem = f"PyTorch cannot compute on {gpu} ({reason})"
        advice = "If the GPU is old, install a build of PyTorch for an older CUDA."
        if name != "auto":
            raise SettingsError(f"{problem}. Give --device cpu. {advice}") from error
        warn(f"{problem}, so the CPU is used. {advice}")
        return torch.device("cpu")
    return gpu


def _gpu(name: str) -> torch.device:
    gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    if name == "cuda" and gpus:
        if (local := os.environ.get("LOCAL_RANK")) is None:
            return torch.device("cuda", torch.cuda.current_device())
        name = f"cuda:{local}"  # under torchrun, each process takes a GPU of its own
    if name not in gpus:
        choices = ", ".join(["auto", "cpu", *gpus])
        mac = " Evenhand does not use a Mac's GPU." * name.startswith("mps")
        raise SettingsError(f"There is no device {name!r} here.{mac} Choose from: {choices}.")
    return torch.device(name)


def _has_native_bf16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    return any(torch.cpu.get_capabilities().get(flag) for flag in ("avx512_bf16", "amx_bf16"))


@cache
def _keep_freed_memory() -> None:
    """Stop glibc from returning each step's activations to the system, only to fault them back."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3  # from malloc.h
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(trim_threshold, 2**30)
        mallopt(mmap_threshold, 2**25)  # the most that it allows
