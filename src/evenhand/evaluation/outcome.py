"""What `learn`, `rename`, `merge` and `remove` return: an update's report on itself."""

from dataclasses import asdict, dataclass
from typing import Any, Literal


@dataclass(frozen=True)
class ClassLoss:
    name: str
    before: float
    after: float
    images: int

    @property
    def points(self) -> float:
        return round(self.before - self.after, 9)


@dataclass(frozen=True)
class ConfusedPair:
    classes: tuple[str, str]
    before: float | None
    after: float
    images: int


@dataclass(frozen=True)
class Suspect:
    path: str
    label: str
    looks_like: str
    id: str = ""


@dataclass(frozen=True)
class Update:
    """An update's report on itself. Accuracies are percentages, and None without images for them.

    Attributes:
        status: "unchanged" if every image was learned before, and "rejected" if the old classes,
            or one of them, fell by more than `max_drop`. In both cases the model stays as it was.
            Otherwise it is "learned", or "changed" after `rename`, `merge` or `remove`.
        version: The current one, after the update.
        new_classes: Those that it brought.
        images: How many it trained on, exemplars aside.
        repeated: How many it left out, since an earlier update had them.
        unreadable: Those that it skipped, each with the reason.
        old_before: The old classes' accuracy before the update.
        old_after: The same after it.
        old_images: The images behind those two figures.
        old_unmeasured: The old classes that have no such image.
        new_accuracy: The new classes' accuracy.
        new_images: The images behind that.
        lost_most: The old classes that lost most, with their accuracy before and after.
        seconds: How long it took.
        measured_on: "validation" if the figures are from the images given to `validate`, and
            "estimate" if they are from training images that were held out.
        old_interval: A 95% interval for `old_after`.
        new_interval: The same for `new_accuracy`.
        confused: The pairs of `classes` that it made easy to confuse, with the percentage of
            their `images` taken for each other `before` and `after`.
        validation_added: The validation images that it brought.
        relabelled: The images that it moved from another class.
        mislabelled: Its images that look as if they were: each `path` and `id`, its `label`, and
            the class that it `looks_like`.
        duplicates: The pairs of classes that look like one.
        change: What `rename`, `merge` or `remove` was asked, like "rename a to b".
        fell: The classes for whose sake `max_drop` turned it down, as in `lost_most`.

    Examples:
        >>> from evenhand import Learner
        >>> update = Learner("shop").learn("photos/april")
        >>> worrying = update.drop > 5
    """

    status: Literal["learned", "unchanged", "rejected", "changed"]
    version: int
    new_classes: tuple[str, ...] = ()
    images: int = 0
    repeated: int = 0
    unreadable: tuple[str, ...] = ()
    old_before: float | None = None
    old_after: float | None = None
    old_images: int = 0
    old_unmeasured: int = 0
    new_accuracy: float | None = None
    new_images: int = 0
    lost_most: tuple[ClassLoss, ...] = ()
    seconds: float = 0.0
    measured_on: Literal["validation", "estimate"] = "estimate"
    old_interval: tuple[float, float] | None = None
    new_interval: tuple[float, float] | None = None
    confused: tuple[ConfusedPair, ...] = ()
    validation_added: int = 0
    relabelled: int = 0
    mislabelled: tuple[Suspect, ...] = ()
    duplicates: tuple[tuple[str, str], ...] = ()
    change: str | None = None
    fell: tuple[ClassLoss, ...] = ()

    @property
    def drop(self) -> float:
        """The points of accuracy that the old classes lost."""
        if self.old_before is None or self.old_after is None:
            return 0.0
        return round(self.old_before - self.old_after, 9)

    def record(self) -> dict[str, Any]:
        """What a version's manifest keeps: no path of the user's, and not its own number."""
        counts = {"unreadable": len(self.unreadable), "mislabelled": len(self.mislabelled)}
        fields = asdict(self) | counts
        return {key: fields[key] for key in fields if key not in ("version", "change", "fell")}
