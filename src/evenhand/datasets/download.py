"""The user's cache, and filling it. A file gets its name only once its checksum is right."""

import os
from http.client import IncompleteRead
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_dir

from evenhand.datasets.catalog import Dataset
from evenhand.datasets.locate import Copy, called, copies, locate
from evenhand.errors import DataError
from evenhand.progress import Progress

TIMEOUT_SECONDS = 5.0

_RETRIES = 2


def cached_copy(name: str, dataset: Dataset, progress: Progress) -> Copy:
    """The copy in the cache, whoever put it there, or else a download."""
    cache = Path(os.environ.get("EVENHAND_CACHE") or user_cache_dir("evenhand")).expanduser()
    folder = cache / name
    official = {folder / file for file in dataset.md5s}
    try:
        # All data sets share the cache, so only folders named after this one count.
        named = called(dataset.folder_names, cache)
        for copy in (copy for each in named for copy in copies(dataset, each)):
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
    import pooch
    import requests

    def save(url: str, temporary: str, _: object) -> None:
        Path(temporary).unlink()  # It was made for its owner alone, and a cache may be shared.
        plain = {"Accept-Encoding": "identity"}
        with requests.get(url, headers=plain, stream=True, timeout=TIMEOUT_SECONDS) as response:
            response.raise_for_status()
            size = int(response.headers.get("Content-Length", 0))
            with (
                Path(temporary).open("xb") as file,
                progress.track(f"Downloading {target.name}", size or 1) as advance,
            ):
                for chunk in response.iter_content(2**16):
                    advance(file.write(chunk))
                os.fsync(file.fileno())

    failures, registry = [], {target.name: f"md5:{dataset.md5s[target.name]}"}
    pooch.get_logger().setLevel("WARNING")  # It would print past `progress`.
    for mirror in dataset.mirrors:
        try:
            files = pooch.Pooch(target.parent, mirror, registry, retry_if_failed=_RETRIES)
            files.fetch(target.name, downloader=save)
        except requests.RequestException as error:
            failures.append(_first_cause(error))
        except ValueError:
            failures.append(f"{target.name} arrived with the wrong checksum")
        else:
            return
    urls = "".join(f"  {dataset.mirrors[0]}{file}\n" for file in _absent(dataset, target.parent))
    raise DataError(
        f"{dataset.title} could not be downloaded: {failures[0]}. Fetch\n{urls}"
        f"into {target.parent}, or point --data at a copy of the data set."
    )


def _first_cause(error: BaseException) -> str:
    """Such as "timed out", which requests wraps in three layers of its own."""
    while inner := error.__cause__ or error.__context__:
        error = inner
    return f"the connection was cut, {error}" if isinstance(error, IncompleteRead) else str(error)
