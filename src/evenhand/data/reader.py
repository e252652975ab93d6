"""A user's data, opened and decoded for one model."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from evenhand.config import Preprocessing
from evenhand.data.batches import decoded
from evenhand.data.decode import load
from evenhand.data.depth import Deep, Window, shared_window
from evenhand.data.ingest import Ingested, ingest
from evenhand.data.lookalikes import difference, lookalikes
from evenhand.errors import DataError, warn
from evenhand.machine.torch_threads import most_threads
from evenhand.progress import Progress
from evenhand.sources import Data, Source, open_labelled
from evenhand.sources.source import Picture, Selection

_GLANCE = 16  # images among which deep ones are looked for
_SAMPLE = 256  # images from which they are then scaled


@dataclass(frozen=True)
class Reader:
    model: Path
    progress: Progress
    skip_unreadable: bool = False
    image_root: str | os.PathLike[str] | None = None
    scratch: Path | None = None  # where training images wait, if not in the temporary folder

    def open(
        self, data: Data, classes: Sequence[str] | None = None, *, skip_empty: bool = False
    ) -> Source:
        """`skip_empty` is for data to judge on, where a class without images costs nothing."""
        named = isinstance(data, str | os.PathLike) and os.fspath(data)
        if named and Path(named).resolve() in self.model.resolve().parents:
            raise DataError(
                f"The model {self.model} is inside the data {named}, where it would be taken for a "
                "class. Keep it somewhere else."
            )
        return open_labelled(data, classes, image_root=self.image_root, skip_empty=skip_empty)

    def fitted(self, source: Source, view: Preprocessing) -> Preprocessing:
        """`view`, with a window for the 16-bit or 32-bit frames of `source` if it has none yet."""
        undecided = view.window == "auto" and view.stretch_16_bit
        if not (found := undecided and _spans(source, _GLANCE) and _spans(source, _SAMPLE)):
            return view
        spans, floats = zip(*found, strict=True)
        return view.but(window=tuple(map(float, shared_window(spans, all(floats)))))

    def for_training(self, source: Source, view: Preprocessing) -> Ingested:
        return self.read(source, view.uncropped(), self.scratch)

    def read(self, source: Source, view: Preprocessing, scratch: Path | None = None) -> Ingested:
        images = ingest(
            source,
            view,
            scratch=scratch,
            skip_unreadable=self.skip_unreadable,
            progress=self.progress,
        )
        for line in images.skipped:
            warn(f"Skipped {line}")
        return images


def _spans(source: Source, count: int) -> list[tuple[Window, bool]]:
    """Of the deep frames among about `count` of all classes, each with whether it holds floats."""

    def span(picture: Picture) -> tuple[Window, bool] | None:
        frame = load(picture, enough=1).picture
        if not isinstance(frame, Deep) or frame.white or frame.was_8_bit():
            return None
        return frame.span(), frame.is_float

    one_of_each = {label: row for row, label in enumerate(source.labels)}
    rows = {*range(0, len(source), len(source) // count + 1), *list(one_of_each.values())[:count]}
    found = decoded(source, span, [], most_threads(), source.read(sorted(rows)))
    return [each for _, each in found if each]


def only_known(source: Source, classes: Sequence[str]) -> Source:
    strangers = sorted(set(source.labels).difference(classes))
    if not strangers:
        return source
    named = ", ".join(strangers[:10]) + (", ..." if len(strangers) > 10 else "")
    twins = [pair for pair in lookalikes(classes, strangers) if pair[1] in classes]
    hint = f" {difference(*twins[0])}." if twins else ""
    if not (known := set(source.labels).intersection(classes)):
        raise DataError(
            f"The model knows none of the data's classes: {named}.{hint} Test data needs a label "
            "for each image, under the names that `evenhand info` lists; `predict` needs none."
        )
    warn(f"Left out classes not yet learned: {named}.{hint}")
    return Selection(source, [row for row, name in enumerate(source.labels) if name in known])
