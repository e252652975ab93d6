"""Unfinished work, filed under a digest of all that determines it."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from evenhand.errors import ModelError
from evenhand.store.files import half_written, locked, named, write_atomically
from evenhand.store.tensors import decode, encode

_NAME = r"[0-9a-f]{64}\.safetensors"
_ELSEWHERE = ".caches.json"  # in a model's folder


@dataclass(frozen=True)
class Checkpoint:
    epochs: int
    seconds: float
    tensors: Mapping[str, Tensor]


def fingerprint(facts: object, tensors: Iterable[Tensor]) -> str:
    """Two pieces of work with one fingerprint end alike, so they can share a checkpoint."""
    digest = hashlib.sha256(repr(facts).encode())
    for tensor in tensors:
        digest.update(tensor.cpu().contiguous().view(-1).view(torch.uint8).numpy().data)
    return digest.hexdigest()


@dataclass(frozen=True)
class Checkpoints:
    folder: Path

    def claim(self, key: str) -> AbstractContextManager[None]:
        """Wait for any other process that is doing the same work, and then find it done."""
        return locked(self.folder / f"{key}.lock", wait=True)

    def save(self, key: str, checkpoint: Checkpoint) -> None:
        progress = torch.tensor([checkpoint.epochs, checkpoint.seconds], dtype=torch.float64)
        # They are encoded twice, and each copy from a GPU waits for it.
        tensors = {"progress": progress} | {k: v.cpu() for k, v in checkpoint.tensors.items()}
        write_atomically(self._path(key), encode({**tensors, "checksum": _checksum(tensors)}))

    def load(self, key: str) -> Checkpoint | None:
        path = self._path(key)
        if not path.exists():
            return None
        content = path.read_bytes()
        try:
            tensors = decode(content)
            if not tensors.pop("checksum").equal(_checksum(tensors)):
                raise ValueError("its checksum is wrong")
        except Exception as error:  # whatever a damaged file makes the reader raise
            raise ModelError(
                f"The checkpoint {path} is damaged: {error}. Delete it to train that stage again."
            ) from error
        epochs, seconds = tensors.pop("progress").tolist()
        return Checkpoint(round(epochs), seconds, tensors)

    def files(self) -> list[Path]:
        """Only ours, since the folder may be one that holds other things too."""
        whole = (path for path in named(self.folder, _NAME) if _is_checkpoint(path))
        return [*whole, *half_written(self.folder, _NAME)]

    def _path(self, key: str) -> Path:
        return self.folder / f"{key}.safetensors"


def caches_of(model: Path) -> list[Checkpoints]:
    """The folders elsewhere in which `model` has left checkpoints or features."""
    path = model / _ELSEWHERE
    names = json.loads(path.read_bytes()) if path.exists() else []
    return [Checkpoints(Path(name)) for name in names]


def note_caches(model: Path, caches: Iterable[Checkpoints]) -> None:
    """Record such folders, so that `erase` finds them."""
    known = {str(each.folder) for each in caches_of(model)}
    if new := {str(each.folder.resolve()) for each in caches} - known:
        write_atomically(model / _ELSEWHERE, json.dumps(sorted(known | new)).encode())


def _is_checkpoint(path: Path) -> bool:
    try:
        with safe_open(path, "pt", backend="pread") as file:
            return {"progress", "checksum"} <= set(file.keys())
    except (OSError, SafetensorError):
        return False


def _checksum(tensors: Mapping[str, Tensor]) -> Tensor:
    return torch.tensor(list(hashlib.sha256(encode(tensors)).digest()), dtype=torch.uint8)
