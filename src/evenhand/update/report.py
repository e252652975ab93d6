"""Step 6 of an update: what it did to each class, and what looks wrong in its labels."""

from dataclasses import replace

import torch
from scipy.special import bdtrc

from evenhand.data.examples import Examples, first_of_each
from evenhand.errors import SettingsError, warn
from evenhand.evaluation.assessment import Assessment, assess, reported
from evenhand.evaluation.outcome import Update
from evenhand.evaluation.suspects import warn_of_suspects, with_suspects
from evenhand.parts.cross_validation import Estimate, by_digest
from evenhand.parts.discriminant import Discriminant
from evenhand.parts.novelty import novelty_of
from evenhand.update.admit import Admitted
from evenhand.update.draft import Draft
from evenhand.update.split import Split

NOTHING_TO_JUDGE_BY = (
    "--max-drop compares accuracy on unseen images of the old classes, and this model has none. "
    "Give some with --validate, or leave it out; recipe.hold_back sets how many later classes get."
)
SAMPLE = 64  # of a known class's new images, that are compared with it
USUAL_MISSES, CHANCE = 0.2, 0.01


def report(
    draft: Draft, admitted: Admitted, images: Split, before: Assessment, max_drop: float | None
) -> Update:
    after = assess(draft.state, draft.engine)
    update = replace(admitted.update, images=len(images.data))
    update = reported(update, before, after, admitted.old, max_drop)
    judged = before.of_every_class.of.keys() & after.of_every_class.of.keys()
    if max_drop is not None and admitted.old and not judged:
        raise SettingsError(NOTHING_TO_JUDGE_BY)
    # Where the backbone trains, this costs a pass. The papers' protocols hold nothing back.
    if len(images.fresh) and (images.frozen or draft.strategy.recipe.hold_back):
        names, origins = admitted.given.names, admitted.given.origins
        update = with_suspects(update, images.fresh, *_fitted(draft, images.fresh), names, origins)
        warn_of_suspects(update)
    if estimate := draft.state.statistics.get_module(Estimate):
        estimate.held_out = None  # with its copy of every row
    return update


def _fitted(draft: Draft, fresh: Examples) -> tuple[Examples, Discriminant]:
    """The images at hand as rows, with their discriminant. The default head has made both."""
    state, estimate = draft.state, draft.state.statistics.get_module(Estimate)
    held = estimate.held_out if estimate else None
    if held and held.discriminant and fresh.among(held.sample).all():
        return held.sample, held.discriminant
    rows = Examples.join(
        [
            Examples(each.labels, each.ids, features=draft.features(each).cpu())
            for each in (fresh, state.memory, state.images["features only"])
            if len(each)
        ]
    )
    rows = rows[by_digest(rows)]
    return rows, Discriminant.of(rows, len(state.classes))


@torch.no_grad()
def warn_of_strangers(draft: Draft, admitted: Admitted, images: Split, before: Assessment) -> None:
    """Of new images that are unlike the known class whose name they bear. Call it before `run`."""
    state, fresh, moved = draft.state, images.fresh, torch.tensor([*admitted.moves.left])
    known = (fresh.labels < len(admitted.old)) & ~torch.isin(fresh.ids, moved.long())
    if not len(sample := first_of_each(fresh[known], SAMPLE)):
        return
    features = draft.features(sample)
    scores = state.model.scores(features, state.readout)
    unknown = novelty_of(state.model, features, scores)[1].cpu()
    missed = unknown | (scores.argmax(dim=1).cpu() != sample.labels)
    accuracies, unlike = before.of_every_class.evaluation().per_class, []
    for label, rows in sample.rows_by_class():
        name, count = state.classes[label], int(missed[rows].sum())
        usual = 1 - accuracies.get(name, 100) / 100 * (1 - draft.strategy.recipe.reject_rate)
        if count > len(rows) / 2 and bdtrc(count - 1, len(rows), max(usual, USUAL_MISSES)) < CHANCE:
            unlike.append(f"{name!r} ({count} of {len(rows)})")
    if unlike:
        warn(
            f"New images that are unlike the known class whose name they bear: {', '.join(unlike)}."
            " If they are a new class, roll back and give them a name of their own."
        )
