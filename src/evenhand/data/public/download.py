"""The user's cache, and filling it. A file gets its name only once its checksum is right."""

import hashlib
import os
import urllib.request
from collections.abc import Iterator
from http.client import HTTPException
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_dir

from evenhand.data.public.catalog import Dataset
from evenhand.data.public.locate import Copy, cached_copies, locate
from evenhand.errors import DataError
from evenhand.progress import Progress

TIMEOUT_SECONDS = 5.0

_CHUNK_BYTES = 1 << 16


class _MirrorError(Exception):
    """The fault lies with the network or the server, and not with the cache."""


def cache_folder() -> Path:
    return Path(os.environ.get("EVENHAND_CACHE") or user_cache_dir("evenhand")).expanduser()


def cached_copy(name: str, dataset: Dataset, progress: Progress) -> Copy:
    """The copy in the cache, whoever put it there, or else a download."""
    folder = cache_folder() / name
    official = {folder / file for file in dataset.md5s}
    try:
        for copy in cached_copies(dataset, folder.parent):
            # Some of the official files, and no others, are a download that was interrupted.
            if not set(copy.files) < official:
                return copy
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / ".lock"):
            for file in _absent(dataset, folder):
                _download(dataset, folder / file, progress)
    except OSError as error:
        raise DataError(
            f"{dataset.title} cannot be saved in {folder}: {error.strerror}. Set EVENHAND_CACHE "
            "to a folder that you can write to, or point --data at a copy of the data set."
        ) from error
    return locate(dataset, folder)


def _absent(dataset: Dataset, folder: Path) -> list[str]:
    return [file for file in dataset.md5s if not (folder / file).exists()]


def _download(dataset: Dataset, target: Path, progress: Progress) -> None:
    failures = []
    for mirror in dataset.mirrors:
        try:
            return _save(mirror + target.name, target, dataset.md5s[target.name], progress)
        except _MirrorError as error:
            failures.append(str(error))
    urls = "".join(f"  {dataset.mirrors[0]}{file}\n" for file in _absent(dataset, target.parent))
    raise DataError(
        f"{dataset.title} could not be downloaded: {failures[0]}. Fetch\n{urls}"
        f"into {target.parent}, or point --data at a copy of the data set."
    )


def _save(url: str, target: Path, md5: str, progress: Progress) -> None:
    partial = target.with_name(f"{target.name}.part")
    digest = hashlib.md5(usedforsecurity=False)
    try:
        with partial.open("wb") as sink:
            for chunk in _chunks(url, f"Downloading {target.name}", progress):
                sink.write(chunk)
                digest.update(chunk)
            sink.flush()
            os.fsync(sink.fileno())
        if digest.hexdigest() != md5:
            raise _MirrorError(f"{target.name} arrived with the wrong checksum")
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def _chunks(url: str, description: str, progress: Progress) -> Iterator[bytes]:
    try:
        with (
            urllib.request.urlopen(url, timeout=TIMEOUT_SECONDS) as response,
            progress.track(description, size := response.length or 0) as advance,
        ):
            while chunk := response.read(_CHUNK_BYTES):
                advance(len(chunk) if size else 0)
                yield chunk
    except (OSError, HTTPException) as error:
        raise _MirrorError(str(getattr(error, "reason", error))) from error
