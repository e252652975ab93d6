"""What a model is, read from its manifests alone."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from evenhand.errors import EvenhandWarning, ModelError
from evenhand.store.folder import ModelFolder
from evenhand.store.manifest import Manifest


@dataclass(frozen=True)
class Version:
    version: int
    parent: int | None
    created: str
    classes: int
    report: dict[str, Any] | None


@dataclass(frozen=True)
class Info:
    """What a model is. `evenhand info --json` prints these fields.

    Attributes:
        classes: Their names, in order of arrival.
        exemplars: The number of images that it trains on again.
        held_back: The number that it set aside to estimate its accuracy.
        calibration: The number that `balance` is fitted on.
        holds_images: Whether any version holds pixels.
        format: Of the current version's files.
        settings: Under the names that `--set` takes.
        history: Each version, with its parent, its time and its update's report.
        validation: The number of images that it remembers from `--validate`.
        features_only: The number of training images of which it keeps just the features.

    Examples:
        >>> from evenhand import Learner
        >>> Learner("shop").info().version
        1
    """

    version: int
    classes: list[str]
    method: str
    backbone: str
    image_size: int | None
    exemplars: int
    held_back: int
    calibration: int
    holds_images: bool
    format: int
    settings: dict[str, Any]
    history: list[Version]
    validation: int = 0
    features_only: int = 0

    @classmethod
    def of(cls, folder: ModelFolder) -> "Info":
        current = folder.manifest()
        manifests = list(_readable(folder))
        return cls(
            version=current.version,
            classes=list(current.contents.classes),
            method=current.settings["spec"],
            backbone=current.settings["recipe"]["backbone"],
            image_size=current.settings["recipe"]["image_size"],
            exemplars=current.contents.memory.count,
            held_back=current.contents.held_back.count,
            calibration=current.contents.calibration.count,
            holds_images=any(kept.has_pixels for m in manifests for kept in m.contents.examples()),
            validation=current.contents.validation.count,
            features_only=current.contents.features_only.count,
            format=current.format,
            settings=current.settings,
            history=[
                Version(m.version, m.parent, m.created, len(m.contents.classes), m.report)
                for m in manifests
            ],
        )


def _readable(folder: ModelFolder) -> Iterator[Manifest]:
    """A damaged version that is not the current one must not hide the rest."""
    for version in filter(None, folder.versions()):
        try:
            yield folder.manifest(version)
        except ModelError as error:
            warnings.warn(str(error), EvenhandWarning, stacklevel=2)
