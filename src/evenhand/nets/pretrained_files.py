"""The files of a pretrained network, in a folder or on the Hugging Face Hub."""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from safetensors.torch import load_file
from torch import Tensor

from evenhand.errors import SettingsError, warn

WEIGHTS = "model.safetensors", "model.safetensors.index.json"


@dataclass
class PretrainedFiles:
    """`location` is a folder, or a repository's OWNER/NAME.

    A repository's `revision` becomes the commit of the first file found, so the rest match it.
    """

    location: Path | str
    revision: str | None = None

    @property
    def origin(self) -> str | None:
        """OWNER/NAME@COMMIT, once a file has come from the Hub."""
        return f"{self.location}@{self.revision}" if self.revision else None

    def find(self, *names: str) -> Path | None:
        """The first of these files that exists."""
        if isinstance(self.location, str):
            if fetched := _fetch(self.location, self.revision, names):
                self.revision = fetched.parent.name  # The cache keeps it in snapshots/COMMIT.
            return fetched
        return next((file for name in names if (file := self.location / name).is_file()), None)

    def read_json(self, *names: str) -> dict[str, Any] | None:
        if (file := self.find(*names)) is None:
            return None
        with suppress(ValueError):
            if isinstance(content := json.loads(file.read_bytes()), dict):
                return content
        raise SettingsError(f"{file} is not a JSON object. Copy or save the model again.")

    def config(self) -> dict[str, Any]:
        if (config := self.read_json("config.json")) is None:
            raise SettingsError(
                f"{self.location} has no config.json. A backbone is what transformers' "
                "save_pretrained or timm's save_for_hf writes."
            )
        return config

    def weights(self) -> dict[str, Tensor]:
        file = self.find(*WEIGHTS)
        if file is None:
            raise SettingsError(
                f"{self.location} has no model.safetensors. Pickled weights are not read: load "
                "the model with its own library, and save it to a folder as safetensors."
            )
        if file.suffix == ".safetensors":
            return load_file(file)
        weights: dict[str, Tensor] = {}
        for name in sorted(set(json.loads(file.read_bytes())["weight_map"].values())):
            if (shard := self.find(Path(name).name)) is None:
                raise SettingsError(f"{self.location} lacks {name}. Copy or save the model again.")
            weights |= load_file(shard)
        return weights


def misfits(expected: Mapping[str, Tensor], given: Mapping[str, Tensor]) -> str:
    """The first few ways in which `given` fails to supply the `expected` tensors, if any."""
    # Older checkpoints lack batch norm's counter, on which no output depends.
    needed = [key for key in expected if not key.endswith("num_batches_tracked")]
    missing = [key for key in needed if key not in given]
    misshapen = [
        f"{key} is {list(given[key].shape)}, not {list(expected[key].shape)}"
        for key in needed
        if key in given and given[key].shape != expected[key].shape
    ]
    return " ".join(filter(None, [listed("Missing", missing), listed("Wrong shape", misshapen)]))


def listed(heading: str, items: list[str]) -> str:
    more = f"; and {len(items) - 3} more" if len(items) > 3 else ""
    return f"{heading}: {'; '.join(items[:3])}{more}." if items else ""


def cause(error: BaseException) -> str:
    """What a library's exception says, short enough for the middle of a sentence."""
    text = f"{error} is missing" if isinstance(error, KeyError) else " ".join(str(error).split())
    return text[:250].rstrip(".") or type(error).__name__


def _fetch(repository: str, revision: str | None, names: tuple[str, ...]) -> Path | None:
    import huggingface_hub as hub
    from huggingface_hub import errors

    def cached(name: str) -> object:
        """A path, a note that there is no such file, or None."""
        return hub.try_to_load_from_cache(repository, name, revision=revision)

    if paths := [path for path in map(cached, names) if isinstance(path, str)]:
        return Path(paths[0])
    for name in [name for name in names if cached(name) is None]:
        try:
            return Path(hub.hf_hub_download(repository, name, revision=revision))
        except errors.RemoteEntryNotFoundError:
            continue
        except Exception as error:
            unreachable = isinstance(error, errors.LocalEntryNotFoundError)
            failure = (unreachable and error.__cause__) or error
            has_weights = any(isinstance(cached(each), str) for each in WEIGHTS)
            if unreachable and has_weights and name == "preprocessor_config.json":
                problem = f"The Hub could not be asked for {name} of {repository}"
                warn(f"{problem}: {cause(failure)}.")
                return None
            raise SettingsError(_explain(repository, revision, name, failure)) from error
    return None


def _explain(repository: str, revision: str | None, name: str, error: BaseException) -> str:
    status = getattr(getattr(error, "response", None), "status_code", None)
    if status in (401, 403, 404):
        model = f"{repository}@{revision}" if revision else repository
        return (
            f"The Hugging Face Hub has no model {model} that you may read (HTTP {status} for "
            f"{name}). Check the name. If it is private or gated, run `hf auth login`."
        )
    return (
        f"Could not download {name} of {repository} from the Hugging Face Hub: {cause(error)}. "
        "Check the connection and the free disk space, or give a local folder as the backbone."
    )
