"""`rename`, `merge` and `remove`: changes of the classes, each saved as a new version."""

import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from evenhand.data.examples import Examples, first_of_each
from evenhand.data.lookalikes import warn_of_lookalikes
from evenhand.engine import World
from evenhand.errors import DataError, warn
from evenhand.evaluation.assessment import assess, reported
from evenhand.evaluation.outcome import Update
from evenhand.parts.accumulator import Accumulator
from evenhand.store.manifest import Cause
from evenhand.store.states import with_classes
from evenhand.update.draft import Draft
from evenhand.update.head_fitting import fit_rows
from evenhand.update.workspace import Workspace


def rename(workspace: Workspace, old: str, new: str) -> Update:
    cause = Cause(verb="rename", classes=(old,), into=new)

    def change() -> Update:
        table, manifest = workspace.classes, workspace.folder.manifest()
        table.require([old])
        if old == new:
            return Update("unchanged", manifest.version)
        if new in table.names:
            raise DataError(
                f"There is already a class {new!r}. Choose another name, or make the two one "
                "with `evenhand merge`."
            )
        warn_of_lookalikes([name for name in table.names if name != old], [new])
        contents = with_classes(manifest.contents, table.rename(old, new))
        commit = partial(workspace.folder.commit, manifest.settings, contents, None, cause)
        return Update("changed", World.current().once(commit))

    return _unless_done(workspace, cause, change)


def merge(workspace: Workspace, names: tuple[str, ...], into: str) -> Update:
    cause = Cause(verb="merge", classes=names, into=into)

    def change() -> Update:
        (table := workspace.classes).require(names)
        if len(parts := {*names, into}.intersection(table.names)) < 2:
            raise DataError(
                "A merge takes two classes or more. To give one another name, use "
                "`evenhand rename`."
            )
        warn_of_lookalikes([name for name in table.names if name not in parts], [into])
        return refitted(workspace, cause, partial(_merge, names=parts, into=into))

    return _unless_done(workspace, cause, change)


def remove(workspace: Workspace, names: tuple[str, ...]) -> Update:
    cause = Cause(verb="remove", classes=names)

    def change() -> Update:
        (table := workspace.classes).require(names)
        if not 0 < len(names) < len(table.names):
            raise DataError(
                "Name at least one class to remove, and leave at least one. To start again, "
                "use a new folder."
            )
        return refitted(workspace, cause, partial(_remove, names=names))

    return _unless_done(workspace, cause, change)


@torch.no_grad()
def refitted(workspace: Workspace, cause: Cause, change: Callable[[Draft], None]) -> Update:
    """Change the current version's tables, refit, report on the classes that remain, and save."""
    started, draft = time.monotonic(), workspace.draft(workspace.folder.manifest())
    old = draft.state.classes
    with draft.features_at_hand():
        before = assess(draft.state, draft.engine).renamed(cause.becomes)
        change(draft)
        draft.refit()
        after = assess(draft.state, draft.engine)
    new = tuple(set(draft.state.classes).difference(old, cause.becomes.values()))
    update = Update("changed", 0, new, seconds=time.monotonic() - started)
    update = reported(update, before, after, [it for it in draft.state.classes if it not in new])
    version = workspace.commit(draft.strategy, draft.state, update.record(), cause)
    return replace(update, version=version)


def _unless_done(workspace: Workspace, cause: Cause, change: Callable[[], Update]) -> Update:
    """The same command again, perhaps after a kill, finds its work done."""
    workspace.require_learned()
    with workspace.writing():
        started, manifest = time.monotonic(), workspace.folder.manifest()
        update = Update("unchanged", manifest.version) if manifest.cause == cause else change()
        World.current().once(partial(workspace.folder.tidy, keep_pending=True))
        return replace(update, change=str(cause), seconds=time.monotonic() - started)


def _remove(draft: Draft, names: Collection[str]) -> None:
    labels, before = _labels(draft.state.classes, names), draft.state.left_in_sums
    draft.take_out(lambda rows: torch.isin(rows.labels, labels))
    if (staying := draft.state.left_in_sums - before) > 0:
        warn(
            f"Of {staying:,} removed images the model had kept no features, so how they varied "
            "stays in its running sums. `evenhand rebuild` makes a model without that."
        )
    draft.state.remove_classes(names)


def _merge(draft: Draft, names: Collection[str], into: str) -> None:
    state, labels = draft.state, _labels(draft.state.classes, names)
    twins = state.memory + state.images["features only"]
    draft.take_out(partial(_are_copies, state.images.all(), labels), twins)
    for stage in draft.plan:
        if isinstance(stage, Accumulator):
            stage.before_merging(draft.context(), labels)
    memory, trained = state.memory, not draft.is_solved
    logits = state.model.head(draft.features(memory)) if trained and len(memory) else None
    state.merge_classes(names, into)
    state.calibration = first_of_each(state.calibration, draft.strategy.set_aside)
    if not trained or len(state.classes) == 1:
        return
    if logits is None:
        warn(
            f"{draft.strategy.spec} keeps no exemplars to fit {into!r} on, so it has the mean of "
            "its parts' weights. If they looked different, it is now predicted too seldom; teach "
            "it some images with `learn`."
        )
        return
    # The class should win where one of its parts did. A mean of rows would lose to the rest.
    logits[:, labels[0]] = logits[:, labels].amax(dim=1)
    remaining = [label for label in range(logits.shape[1]) if label not in labels[1:]]
    fit_rows(state.model.head, labels[:1], draft.features(memory), logits[:, remaining])


def _are_copies(every: Examples, labels: Tensor, rows: Examples) -> Tensor:
    """Whether each row is of one of `labels`, and its image is under an earlier one of them too."""
    found = torch.zeros(len(rows), dtype=torch.bool)
    for number, label in enumerate(labels):
        earlier = every.ids[torch.isin(every.labels, labels[:number])]
        found |= (rows.labels == label) & torch.isin(rows.ids, earlier)
    return found


def _labels(classes: Sequence[str], names: Collection[str]) -> Tensor:
    return torch.tensor(sorted(map(classes.index, names)))
