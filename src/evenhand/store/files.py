"""Writing safely: one writer to a folder, and each file either whole or absent."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import filelock

from evenhand.errors import ModelError

LOCK = ".lock"
PARTIAL = ".partial"


@contextmanager
def exclusive(folder: Path) -> Iterator[None]:
    """Hold `folder`'s lock, which the system releases if the process dies."""
    lock, existed = filelock.FileLock(folder / LOCK), folder.exists()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire(blocking=False)
    except filelock.Timeout:
        raise ModelError(
            f"Another process is writing to {folder}. Wait for it to finish, then try again."
        ) from None
    except OSError as error:
        raise _unwritable(folder, error) from error
    try:
        yield
    finally:
        lock.release()
        if not existed and {entry.name for entry in folder.iterdir()} <= {LOCK}:
            shutil.rmtree(folder)  # a refused command leaves nothing behind


@contextmanager
def patient(path: Path) -> Iterator[None]:
    """Hold the lock `path`, however long it takes to get."""
    lock = filelock.FileLock(path)
    try:
        lock.acquire()
    except OSError as error:
        raise _unwritable(path, error) from error
    try:
        yield
    finally:
        lock.release()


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
