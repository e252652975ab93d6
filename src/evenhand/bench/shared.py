"""The folder of work that several runs need: first tasks, and a frozen backbone's features."""

import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import filelock

from evenhand.bench.results import UNFINISHED
from evenhand.store.files import locked

SHARED = ".shared"


@contextmanager
def sharing(out: Path) -> Iterator[None]:
    """Use the folder. The last process to finish deletes it, unless a run has yet to resume."""
    with locked(out / SHARED / f"{secrets.token_hex(4)}.user", wait=True):
        yield
    users = (out / SHARED).glob("*.user")
    if not any(map(_is_held, users)) and not any(out.glob(f"**/{UNFINISHED}")):
        shutil.rmtree(out / SHARED, ignore_errors=True)


def _is_held(path: Path) -> bool:
    try:
        with filelock.FileLock(path, blocking=False):
            return False
    except filelock.Timeout:
        return True
