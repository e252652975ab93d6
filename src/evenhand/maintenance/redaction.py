"""A model's versions, made again without some of their images and classes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import torch

from evenhand.core import MODEL
from evenhand.core.class_table import Alias
from evenhand.data.examples import Examples
from evenhand.evaluation.assessment import Assessment, assess, reported
from evenhand.evaluation.outcome import Update
from evenhand.maintenance.targets import labels_of
from evenhand.parts.closed_form import ClosedFormFit
from evenhand.parts.nearest_mean import NearestMean
from evenhand.store.listing import Row
from evenhand.store.manifest import FORMAT, Manifest
from evenhand.store.states import load_images, save_state
from evenhand.strategy import Strategy
from evenhand.update.draft import Draft
from evenhand.update.workspace import Workspace

_FIGURES = ("old_", "new_", "lost_most", "confused", "measured_on")  # of a version's report


@dataclass(frozen=True)
class Cut:
    """What one version loses: the images `ids`, and its `classes`, which is `images` in all."""

    ids: set[int]
    classes: list[str]
    images: set[int]
    everything: bool = False

    @classmethod
    def of(
        cls, manifest: Manifest, rows: Sequence[Row], ids: set[int], aliases: set[Alias]
    ) -> Self:
        """A class goes with its last image. `aliases` are of one that was erased by name."""
        names, labels = manifest.contents.classes, labels_of(manifest, aliases)
        learned = [row for row in rows if not row.validation]
        labels |= {row.label for row in learned} - {r.label for r in learned if r.id not in ids}
        images = {row.id for row in rows if row.id in ids or row.label in labels}
        return cls(ids, [names[each] for each in labels], images, len(labels) == len(names))

    def leaves(self, manifest: Manifest, rows: Sequence[Row]) -> set[int]:
        """The images that the version still has afterwards."""
        names, gone = manifest.contents.classes, set(self.classes)
        return {row.id for row in rows if row.id not in self.ids and names[row.label] not in gone}


class Redacted(NamedTuple):
    """A version that still shares files which hold what was cut, until those are compacted.

    Attributes:
        solved: Whether its head is solved, and so has nothing left of the images that had rows.
        summed: The images that stay in its running sums, from now or earlier.
        bare: The classes that need exemplars, and have lost their last.
        uncalibrated: Whether it has lost the last image that it could be judged on.
    """

    manifest: Manifest
    solved: bool
    summed: int = 0
    bare: Sequence[str] = ()
    uncalibrated: bool = False


@torch.no_grad()
def redacted(
    workspace: Workspace,
    manifests: Sequence[Manifest],
    cuts: Mapping[int, Cut],
    pictures: Examples,
    dry_run: bool,
) -> dict[int, Redacted]:
    """Each of `manifests`, by version. `pictures` are of images that may be in sums alone."""
    found, assessed = dict[int, Redacted](), dict[int | None, Assessment]()
    parents = {each.parent for each in manifests if cuts[each.version].images}
    for manifest in manifests:
        cut, result = (
            cuts[manifest.version],
            Redacted(manifest, _is_solved(manifest), manifest.contents.left_in_sums),
        )
        if cut.images or (manifest.version in parents and not dry_run):
            draft = workspace.draft(manifest)
            with draft.features_at_hand():
                if cut.images:
                    at_hand = _at_hand(workspace, draft, manifests, cut, pictures)
                    result = _take_out(draft, cut, at_hand, result)
                if cut.images and not dry_run:
                    draft.refit()
                assessed[manifest.version] = assess(draft.state, draft.engine)
        if cut.images and not dry_run:
            changes = {
                "format": FORMAT,
                "settings": draft.strategy.settings(),
                "contents": save_state(workspace.folder, draft.state, instead_of=manifest),
                "report": _report(manifest, draft.state.classes, assessed),
                "cause": manifest.cause and manifest.cause.model_copy(update={"source": None}),
            }
            manifest = manifest.model_copy(update=changes)
        found[manifest.version] = result._replace(manifest=manifest)
    return found


def _is_solved(manifest: Manifest) -> bool:
    strategy = Strategy.restore(manifest.settings)
    plan = strategy.plan(strategy.trial_tasks()[-1])
    return any(isinstance(stage, ClosedFormFit) for stage in plan)


def _take_out(draft: Draft, cut: Cut, at_hand: Examples, result: Redacted) -> Redacted:
    state, ids = draft.state, torch.tensor([*cut.ids], dtype=torch.int64)
    labels = torch.tensor([state.classes.index(name) for name in cut.classes], dtype=torch.int64)
    held_back = len(state.held_back)
    had = {state.classes[label] for label in state.memory.labels.tolist()}
    draft.take_out(
        lambda rows: torch.isin(rows.ids, ids) | torch.isin(rows.labels, labels), at_hand
    )
    has = {state.classes[label] for label in state.memory.labels.tolist()}
    if cut.classes:
        state.remove_classes(cut.classes)
    for name, network in state.networks.items():
        if name != MODEL:  # one that is kept beside it has the means of an earlier task
            network.remove(NearestMean)
    bare = () if result.solved else sorted(had - has - set(cut.classes))
    uncalibrated = held_back > 0 and not len(state.held_back)
    return result._replace(summed=state.left_in_sums, bare=bare, uncalibrated=uncalibrated)


def _at_hand(
    workspace: Workspace, draft: Draft, manifests: Sequence[Manifest], cut: Cut, pictures: Examples
) -> Examples:
    """The features of images that `draft` has in sums alone: from `pictures`, or other versions."""
    seen = draft.state.images["seen"].ids
    wanted = seen[torch.isin(seen, torch.tensor([*cut.images]))]
    found = [pictures[torch.isin(pictures.ids, wanted)]]
    for manifest in manifests if len(wanted) and draft.is_solved else ():
        table = load_images(workspace.folder, manifest.contents)
        found += [
            it[torch.isin(it.ids, wanted)] for it in (table["exemplar"], table["features only"])
        ]
    return Examples.join(
        [Examples(it.labels, it.ids, None, draft.features(it).cpu()) for it in found if len(it)]
    )


def _report(
    manifest: Manifest, classes: Sequence[str], assessed: Mapping[int | None, Assessment]
) -> dict[str, Any] | None:
    """With the figures that the version and its parent have now."""
    if manifest.report is None:
        return None
    after = assessed[manifest.version]
    before = assessed.get(manifest.parent, after)
    before = before.renamed(manifest.cause.becomes if manifest.cause else {})
    new = tuple(name for name in manifest.report.get("new_classes", ()) if name in classes)
    old = [name for name in classes if name not in new]
    figures = reported(Update("learned", 0, new), before, after, old).record()
    if manifest.parent not in assessed:  # it was pruned, or went with the images
        figures |= {"old_before": None, "confused": ()}
    return manifest.report | {key: figures[key] for key in figures if key.startswith(_FIGURES)}
