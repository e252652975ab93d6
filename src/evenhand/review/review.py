"""A pile of images, labelled a group at a time and then learned."""

import csv
import io
import os
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self, cast

import torch
from PIL import Image

from evenhand.config.options import Options
from evenhand.data.decode import decode_whole
from evenhand.data.ids import parse_id, shown_id
from evenhand.data.names import canonical, spreadsheet_safe
from evenhand.errors import DataError, warn
from evenhand.evaluation.outcome import Update
from evenhand.review.asking import FIRST, candidates, choose
from evenhand.review.pile import Pile
from evenhand.sources import Inputs, Listed
from evenhand.store.reviews import Decision, Verdict
from evenhand.update.request import Request
from evenhand.update.update import learn
from evenhand.update.workspace import Workspace

ALTERNATIVES = 3


@dataclass(frozen=True)
class PileImage:
    id: str
    path: str


@dataclass(frozen=True)
class Group:
    """Images that are probably of one class.

    Attributes:
        images: At most 24, the surest first, each with its `id` and `path`.
        suggestion: The class's name, or None if they look like something new.
        alternatives: The next likeliest names.

    Examples:
        >>> from evenhand import Learner
        >>> with Learner("shop").review("photos/april") as review:
        ...     files = [image.path for image in review.next().images]
    """

    images: tuple[PileImage, ...]
    suggestion: str | None
    alternatives: tuple[str, ...]


@dataclass(frozen=True)
class Status:
    """Where the `files` stand. Each is counted once, from `unread` to `unreadable`."""

    files: int
    unread: int
    left: int
    labelled: int
    skipped: int
    learned: int
    copies: int
    unreadable: tuple[str, ...]  # "path: reason"
    missing: int  # labelled, not learned, and in no file of the pile that has been read
    ready: bool  # whether `next(wait=False)` answers at once
    can_undo: bool


@dataclass(frozen=True)
class Undone:
    verdict: Verdict
    ids: tuple[str, ...]
    name: str | None


class Review:
    """The labelling of a pile, which `Learner.review` begins or takes up again.

    Each decision is saved in the model's folder as it is made, and is about a picture, wherever its
    file lies. Threads may share a review, and processes may each have one of the same pile.

    Examples:
        >>> from evenhand import Learner
        >>> with Learner("shop").review("photos/april") as review:
        ...     while (group := review.next()) is not None:
        ...         review.label([image.id for image in group.images], "lemon")
        ...     review.learn().new_classes
        ('lemon',)
    """

    def __init__(self, workspace: Workspace, pile: Inputs) -> None:
        self._workspace, self._pile = workspace, Pile(workspace, pile)
        self._shown: list[int] = []
        self._told: set[str] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Stop reading the pile. Nothing is lost without this."""
        self._pile.close()

    def next(self, *, wait: bool = True) -> Group | None:
        """The group to ask about, or None once every image has a label or was skipped.

        Args:
            wait: Draw the first group from 128 images, and from twice as many after each decision,
                so that the groups do not depend on the machine's speed. Otherwise go by whatever
                has been read.
        """
        pile = self._pile
        while True:
            with pile.current():
                if (images := candidates(pile, wait)) is None:
                    pile.wait()
                    continue
                self._tell_of_unreadable()
                group = self._group(images) if images else None
                if not any(pile.images[image].has_changed() for image in self._shown if group):
                    return group
            pile.refresh()

    def label(
        self,
        ids: Iterable[str],
        name: str,
        *,
        shown: Iterable[str] | None = None,
        replace: bool = False,
    ) -> None:
        """Give images a class, which may be new. The rest of their group is not of that class.

        Args:
            ids: Some of the group. With none, it says that no image of the group is `name`.
            name: The class.
            shown: The group's ids, if it is not the last that `next` gave.
            replace: Overrule an earlier label or skip, which is refused otherwise.
        """
        pile, name = self._pile, canonical(name)
        with pile.changing():
            if name in pile.version.classes.renamed:
                pile.version.classes.require([name])
            images = self._parsed(ids)
            group = self._shown if shown is None else _parsed(shown)
            rest = [each for each in group if each not in images and pile.is_open(each)]
            is_of_group = not images or not set(images).isdisjoint(group)
            learned = pile.version.labels.keys() & images
            changed = self._undecided(learned if replace else images, f"labelled {name!r}")
            changed += [each for each in images if replace and each not in learned]
            verdicts: dict[int, Verdict] = dict.fromkeys(changed, "label")
            self._decide(verdicts | dict.fromkeys(rest if is_of_group else (), "take out"), name)

    def skip(self, ids: Iterable[str]) -> None:
        """These are not to be learned, nor shown again."""
        with self._pile.changing():
            self._decide(dict.fromkeys(self._undecided(self._parsed(ids), "skipped"), "skip"))

    def put_back(self, ids: Iterable[str]) -> None:
        """Take their label or their skip off images that have not been learned."""
        pile = self._pile
        with pile.changing():
            images = self._parsed(ids)
            self._undecided([each for each in images if each in pile.version.labels], "put back")
            self._decide({each: "put back" for each in images if not pile.is_open(each)})

    def undo(self) -> Undone | None:
        """Take back the last decision about this pile, unless it has been learned."""
        with self._pile.changing():
            if not (step := self._last_step()):
                return None
            self._pile.store.undo(step[0].step)
        ids = (shown_id(each.image) for each in step if each.verdict == step[0].verdict)
        return Undone(step[0].verdict, tuple(ids), step[0].name)

    def confirm(self, ids: Iterable[str]) -> None:
        """These learned images have the right label, so an audit is to stop doubting it."""
        pile = self._pile
        with pile.changing():
            images, step, labels = _parsed(ids), pile.ledger.next_step, pile.version.labels
            if strangers := [each for each in images if each not in labels]:
                raise DataError(f"The model has not learned an image {shown_id(strangers[0])}.")
            pile.store.decide(self._decision(step, i, "confirm", labels[i]) for i in images)

    def refresh(self) -> int:
        """List the pile's folders again, and return how many files are new or have changed."""
        return self._pile.refresh()

    def labels(self) -> dict[str, str]:
        """The class of each image that has been labelled and not yet learned, by its id."""
        with self._pile.current():
            return {shown_id(image): name for image, name in self._pile.pending().items()}

    def names(self) -> list[str]:
        """The model's classes, and then the new names that have been given."""
        with self._pile.current():
            given = self._pile.pending().values()
            return list(dict.fromkeys([*self._pile.version.classes.names, *given]))

    def skipped(self) -> list[str]:
        """The ids of the images that have been skipped."""
        pile = self._pile
        with pile.current():
            return [shown_id(image) for image in pile.images if image in pile.ledger.skipped]

    def paths(self) -> dict[str, str]:
        """The first file of each image that has been read, learned or not, by its id."""
        with self._pile.current():
            return {shown_id(image): entry.path for image, entry in self._pile.images.items()}

    def status(self) -> Status:
        """How far the reading and the labelling have come."""
        pile = self._pile
        with pile.current():
            pile.raise_failure()
            images, unreadable = pile.images.keys(), self._unreadable()
            left, labelled = sum(map(pile.is_open, images)), len(pile.pending())
            learned = len(images & pile.version.labels.keys())
            return Status(
                files=len(pile.entries),
                unread=len(pile.unread),
                left=left,
                labelled=labelled,
                skipped=len(images) - left - labelled - learned,
                learned=learned,
                copies=len(pile.entries) - len(pile.unread) - len(unreadable) - len(images),
                unreadable=tuple(unreadable),
                missing=self._missing(),
                ready=left >= FIRST or not pile.unread,
                can_undo=bool(self._last_step()),
            )

    def thumbnail(self, id: str, size: int) -> Image.Image:
        """The whole of one of the pile's images, upright, with no side longer than `size`."""
        with self._pile.current():
            entry = self._pile.images[self._parsed([id])[0]]
        if entry.has_changed():
            raise DataError(f"{entry.path} has changed or gone since it was read.")
        image = Image.fromarray(decode_whole(entry.picture, enough=size))
        image.thumbnail((size, size))
        return image

    def export(self, path: str | os.PathLike[str]) -> None:
        """Write a CSV table of each labelled file's absolute path and class, for `learn`."""
        pile = self._pile
        if Path(path).suffix.lower() != ".csv":
            raise DataError(f"The table is CSV, so give {path} a name that ends in .csv.")
        self._find_labelled()
        with pile.current():
            labels = {i: pile.version.labels.get(i, name) for i, name in pile.ledger.labels.items()}
            rows = [(e.picture, labels[e.image]) for e in pile.entries if e.image in labels]
        if not all(isinstance(picture, Path) for picture, _ in rows):
            raise DataError("A table names files, and this pile has images that are not in one.")
        writer = csv.writer(text := io.StringIO(), lineterminator="\n", quoting=csv.QUOTE_ALL)
        writer.writerow(["path", "label"])
        writer.writerows(sorted((str(file), spreadsheet_safe(name)) for file, name in rows))
        encoding = "utf-8" if text.getvalue().isascii() else "utf-8-sig"  # which Excel must be told
        try:
            Path(path).write_text(text.getvalue(), encoding, "surrogateescape", newline="")
        except OSError as error:
            raise DataError(f"Cannot write {path}: {error.strerror}.") from error

    def learn(self, **keywords: Any) -> Update:
        """Learn what has been labelled so far. The rest of the pile stays to be reviewed.

        Args:
            **keywords: Those of `Learner.learn`.
        """
        pile = self._pile
        self._find_labelled()
        with pile.paused():
            with pile.current():
                pending, view = pile.pending(), pile.version.view
                data = [pile.images[image].picture for image in pending], [*pending.values()]
                features = {image: torch.tensor(pile.features[image]) for image in pending}
            if not pending:
                return Update("unchanged", self._workspace.version)
            options = {key: keywords.pop(key) for key in Options.__annotations__ & keywords.keys()}
            # Options may choose another network, and the first 16-bit frames set their scale.
            if options or self._workspace.reader().fitted(Listed(*data), view) != view:
                features = {}
            request = Request(data, features=features, **keywords)
            update = learn(self._workspace, request, cast(Options, options))
            with pile.changing():
                pile.store.drop_features(pile.store.images() - pile.features.keys())
        return update

    def _group(self, images: list[int]) -> Group:
        self._shown, suggestion, others = choose(self._pile, images)
        shown = (PileImage(shown_id(i), self._pile.images[i].path) for i in self._shown)
        return Group(tuple(shown), suggestion, tuple(others[:ALTERNATIVES]))

    def _missing(self) -> int:
        pile = self._pile
        return len(pile.ledger.labels.keys() - pile.version.labels.keys() - pile.features.keys())

    def _find_labelled(self) -> None:
        """Read on for as long as a file that has moved or changed may turn out to have a label."""
        pile, progress = self._pile, self._workspace.progress
        pile.refresh()
        with pile.current(), progress.track("Reading the pile", len(pile.unread)) as advance:
            while (missing := self._missing()) and (unread := len(pile.unread)):
                pile.wait()
                advance(unread - len(pile.unread))
        if missing:
            warn(
                f"Left out {missing:,} labelled images that are not in this pile: their files have "
                "gone or changed, or are in another. Their labels are kept in case they come back."
            )

    def _last_step(self) -> list[Decision]:
        step = next(self._pile.steps(), [])
        learned = self._pile.version.labels
        return [] if any(e.verdict == "label" and e.image in learned for e in step) else step

    def _parsed(self, ids: Iterable[str]) -> list[int]:
        for image in (images := _parsed(ids)):
            if image not in self._pile.images or image in self._pile.erased:
                raise DataError(
                    f"The pile has no image {shown_id(image)}. Its file may have gone or changed."
                )
        return images

    def _undecided(self, images: Collection[int], wanted: str) -> list[int]:
        """Those that lack the decision. One that has another refuses them all."""
        pile = self._pile
        for image in images:
            name = pile.version.labels.get(image) or pile.ledger.labels.get(image)
            has = "skipped" if name is None else f"labelled {name!r}"
            if not pile.is_open(image) and has != wanted:
                mend = "Relabel it" if image in pile.version.labels else "Undo that or put it back"
                raise DataError(f"{pile.images[image].path} is already {has}. {mend} first.")
        return list(filter(pile.is_open, images))

    def _decide(self, verdicts: dict[int, Verdict], name: str | None = None) -> None:
        ledger = self._pile.ledger
        self._pile.store.decide(
            self._decision(ledger.next_step, image, verdict, name)
            for image, verdict in verdicts.items()
            if verdict != "take out" or name not in ledger.taken_out.get(image, ())
        )

    def _decision(self, step: int, image: int, verdict: Verdict, name: str | None) -> Decision:
        classes = self._pile.version.classes
        class_id = classes.ids[classes.names.index(name)] if name in classes.names else None
        return Decision(step, image, verdict, name, class_id)

    def _unreadable(self) -> list[str]:
        return sorted(f"{e.path}: {e.fault}" for e in self._pile.entries if e.fault)

    def _tell_of_unreadable(self) -> None:
        for line in self._unreadable():
            if line not in self._told:
                self._told.add(line)
                warn(f"Skipped {line}")


def _parsed(ids: Iterable[str]) -> list[int]:
    images = []
    for text in [ids] if isinstance(ids, str) else ids:
        if not isinstance(text, str) or (image := parse_id(text)) is None:
            raise DataError(f"{text!r:.60} is not an id. Give the `id` of each image of a group.")
        images.append(image)
    return list(dict.fromkeys(images))
