"""Step 2 of an update: which images are new, and which contradict what the model has learned."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from evenhand.data.examples import Examples
from evenhand.data.lookalikes import warn_of_lookalikes
from evenhand.errors import DataError, warn
from evenhand.evaluation.outcome import Update
from evenhand.update.draft import Draft, trains_nothing, with_new_classes
from evenhand.update.given import Given
from evenhand.update.moves import Moves, take_back
from evenhand.update.request import Request

NAMED = 5  # images in a warning


@dataclass(frozen=True)
class Admitted:
    """What an update has to learn.

    Attributes:
        given: With the labels that the classes will have: the `old` ones come first.
        fresh: Those of its training images that the model has not had.
        unlearned: Whether images that it had learned were taken out of its table.
        update: The report so far.
    """

    given: Given
    old: Sequence[str]
    fresh: Examples
    moves: Moves
    unlearned: bool
    update: Update


def admit(draft: Draft, given: Given, request: Request) -> Admitted:
    """The validation images join the state, and relabelled ones leave their former classes."""
    state, labels = draft.state, given.names_of(given.training)
    moves = take_back(draft, given) if request.relabel else Moves()
    order = request.class_table.names if request.class_table else ()
    old, classes = state.classes, with_new_classes([*state.classes, *order], labels)
    given = given.under(classes)  # a class whose training images were all unreadable is left out
    moves.restore_validation(state, classes)
    require_exemplars(draft, labels)
    seen = state.images.all()
    _check_labels(given, seen)
    warn_of_lookalikes(old, classes[len(old) :])
    added, unlearned = _remember_validation(draft, given)
    training = _without_validation(draft, given)
    fresh = training.without(seen)
    extracted_again = len(given.validation) - added if request.validate is None else 0
    update = Update(
        "learned" if len(fresh) or added or moves.left else "unchanged",
        version=0,
        new_classes=classes[len(old) :],
        repeated=len(training) - len(fresh) + extracted_again,
        unreadable=given.skipped,
        measured_on="validation" if len(state.validation) else "estimate",
        validation_added=added,
        relabelled=len(moves.left),
    )
    given = replace(given, training=training)
    return Admitted(given, old, fresh, moves, unlearned or bool(moves.left), update)


def require_exemplars(draft: Draft, labels: Sequence[str]) -> None:
    """`erase` and `--relabel` can leave a class with none, and training would then forget it."""
    state, given = draft.state, set(labels)
    counts = zip(state.classes, state.memory.counts(len(state.classes)).tolist(), strict=True)
    bare = [name for name, count in counts if not count and name not in given]
    if bare and len(state.memory) and not trains_nothing(draft.plan):
        raise DataError(
            f"The class {bare[0]!r} has no exemplar left, so training would forget it. Give "
            "some images of it too, or drop it with `evenhand remove`."
        )


def _check_labels(given: Given, seen: Examples) -> None:
    """Refuse a known class under a new name, and warn of single images under two.

    Public data sets have a few of the latter, so those cannot be refused.
    """
    images, classes = given.training, given.names
    seen = seen[torch.isin(seen.ids, images.ids)]
    first: dict[int, int] = dict(zip(seen.ids.tolist(), seen.labels.tolist(), strict=True))
    known, news, sizes = set(first), images.without(seen), images.counts(len(classes))
    clashes, renamed = [], Counter[tuple[int, int]]()
    for id_, label in zip(news.ids.tolist(), news.labels.tolist(), strict=True):
        if (other := first.setdefault(id_, label)) != label:
            clashes.append((given.origins[id_], classes[label], classes[other]))
            renamed[label, other] += id_ in known
    for (label, other), count in renamed.items():
        if count > sizes[label] / 2:
            raise DataError(
                f"{count:,} of the {sizes[label]:,} images of {classes[label]!r} were learned "
                f"before as {classes[other]!r}. Give them that name again, or change the class's "
                "name with `evenhand rename`, or move these images with --relabel."
            )
    if clashes:
        origin, now, before = clashes[0]
        warn(
            f"Images under two labels: {len(clashes):,}, such as {origin}, which is {now!r} and "
            f"also {before!r}. Both labels count; --relabel keeps only the ones given now."
        )


def _remember_validation(draft: Draft, given: Given) -> tuple[int, bool]:
    """Returns how many the state did not have, and whether a solved head must unlearn any."""
    state, new = draft.state, given.validation.without(draft.state.validation)
    judged = torch.cat([state.held_back.ids, state.calibration.ids])
    learned = torch.isin(new.ids, state.images.for_training().ids) & ~torch.isin(new.ids, judged)
    if unlearns := bool(learned.any()) and draft.is_solved:
        _warn_of(given, new, learned, "Validation images that were learned before, and are no more")
        draft.take_out(lambda rows: torch.isin(rows.ids, new.ids[learned]), new)
    else:
        _warn_of(given, new, learned, "Validation images that were trained on, and so flatter it")
    state.validation += draft.engine.with_features(state, new)
    return len(new), unlearns


def _without_validation(draft: Draft, given: Given) -> Examples:
    """The training images that are not also validation images."""
    state, images = draft.state, given.training
    shared = torch.isin(images.ids, state.validation.ids)
    taught = state.images.for_training() + Examples(images.labels, images.ids)[~shared]
    if lost := set(range(len(given.names))) - set(taught.labels.tolist()):
        raise DataError(
            f"Every training image of {given.names[min(lost)]!r} is also a validation image, which "
            "leaves none to learn from. Give --validate other images than the training ones."
        )
    _warn_of(given, images, shared, "Training images that are also validation images, and left out")
    return images[~shared]


def _warn_of(given: Given, images: Examples, which: Tensor, what: str) -> None:
    if ids := images.ids[which].tolist():
        named = ", ".join(given.origins[id_] for id_ in ids[:NAMED]) + ", ..." * (len(ids) > NAMED)
        warn(f"{what}: {len(ids):,} ({named}).")
