"""Writing safely: one writer to a folder, and each file either whole or absent."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import filelock

from evenhand.errors import ModelError

LOCK = ".lock"
PARTIAL = ".partial"


@contextmanager
def locked(path: Path, wait: bool) -> Iterator[None]:
    """Hold the lock `path`, which the system releases if the process dies."""
    lock = filelock.FileLock(path)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        lock.acquire(blocking=wait)
    except filelock.Timeout:
        raise ModelError(
            f"Another process is writing to {path.parent}. Wait for it to finish, then try again."
        ) from None
    except OSError as error:
        raise _unwritable(path.parent, error) from error
    try:
        yield
    finally:
        lock.release()


@contextmanager
def exclusive(folder: Path) -> Iterator[None]:
    """Be `folder`'s only writer, or be refused."""
    existed = folder.exists()
    with ExitStack() as lock:
        lock.enter_context(locked(folder / LOCK, wait=False))
        try:
            yield
        finally:
            lock.close()
            if not existed and {entry.name for entry in folder.iterdir()} <= {LOCK}:
                shutil.rmtree(folder)  # a refused command leaves nothing behind


def write_atomically(path: Path, content: bytes) -> None:
    partial = path.with_name(f".{path.name}.{secrets.token_hex(4)}{PARTIAL}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
        _sync_folder(path.parent)
    except OSError as error:
        raise _unwritable(path, error) from error


def _unwritable(path: Path, error: OSError) -> ModelError:
    return ModelError(
        f"Cannot write {path}: {error.strerror}. What was saved before is intact. "
        "Free some space or choose another place, and run the same command again."
    )


def _sync_folder(folder: Path) -> None:
    """Make the rename outlast a power cut. Windows cannot open a folder to do so."""
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
