"""Images that look mislabelled, and pairs of classes that look like one.

Both go by how each image lies among the class means when it is itself left out of them. A model's
own scores would not do, since it has fitted the labels in question.
"""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor

from evenhand.data.examples import Examples
from evenhand.data.ids import shown_id
from evenhand.errors import EvenhandWarning, warn
from evenhand.evaluation.outcome import Suspect, Update
from evenhand.parts.cross_validation import among_first
from evenhand.parts.discriminant import AT_ONCE, Discriminant

FEWEST = 4  # images of a class, for it to be judged
# A label is suspect if it trails by this share of the usual lead, and lies this many standard
# deviations below that lead.
TRAILS, DEVIATIONS = 0.5, 3.0
COMPARED = 128  # images of each class of a pair
ALIKE = 0.6  # the share of a pair's images that must be taken for one of the two
APART = 0.65  # the AUROC between two classes, where two halves of one have 0.5 or less
NAMED = 5


class LabelWarning(EvenhandWarning):
    """A doubt about the labels, which only their owner can settle."""


class Doubts(NamedTuple):
    """For each image: its label's lead over the other class that it `looks_like` most, as a share
    of the usual lead, and whether that makes it `suspect`.
    """

    margin: Tensor
    looks_like: Tensor
    suspect: Tensor


def label_doubts(rows: Examples, fit: Discriminant, wanted: Tensor) -> Doubts:
    """For the `wanted` positions of `rows`, on which `fit` was made. It needs two classes."""
    labels, leads = rows.labels[wanted], torch.empty(len(wanted))
    looks_like = torch.empty_like(labels)
    for places, products in fit.held_out_by_parts(rows, torch.arange(len(rows)), wanted):
        distances, own = products.distances.where(fit.present, torch.inf), labels[places, None]
        rival, looks_like[places] = distances.scatter(1, own, torch.inf).min(dim=1)
        leads[places] = rival - distances.gather(1, own)[:, 0]
    margin = leads / leads.abs().median().clamp(min=1e-12)
    judged = fit.counts[labels] >= FEWEST
    if not judged.any():
        return Doubts(margin, looks_like, judged)
    low, middle = margin[judged].quantile(torch.tensor([0.25, 0.5]))
    deviation = (middle - low) / 0.6745  # a normal's quartile
    limit = min(-TRAILS, float(middle - DEVIATIONS * deviation))
    return Doubts(margin, looks_like, judged & (margin < limit))


def with_suspects(
    update: Update,
    fresh: Examples,
    rows: Examples,
    fit: Discriminant,
    classes: Sequence[str],
    origins: Mapping[int, str],
) -> Update:
    """The `fresh` ones of `rows` are judged. Those are sorted by class, and `fit` is theirs."""
    if fit.present.sum() < 2:
        return update
    pairs = set(_inseparable(rows, fit, fresh.labels.unique()))
    is_fresh, usual = rows.among(fresh), among_first(rows, max(1, AT_ONCE // len(classes)))
    wanted = (is_fresh | usual).nonzero()[:, 0]
    doubts, mislabelled = label_doubts(rows, fit, wanted), []
    order = doubts.margin.argsort(stable=True)
    for place in order[(doubts.suspect & is_fresh[wanted])[order]]:
        id_, label = int(rows.ids[wanted[place]]), int(rows.labels[wanted[place]])
        likely = int(doubts.looks_like[place])
        if frozenset((label, likely)) not in pairs:
            mislabelled.append(
                Suspect(origins[id_], classes[label], classes[likely], shown_id(id_))
            )
    named = ([classes[label] for label in pair] for pair in pairs)
    duplicates = tuple(sorted((min(pair), max(pair)) for pair in named))
    return replace(update, mislabelled=tuple(mislabelled), duplicates=duplicates)


def warn_of_suspects(update: Update) -> None:
    if found := update.mislabelled:
        lines = [f"\n  {s.path} is {s.label!r}, and looks like {s.looks_like!r}" for s in found]
        more = "\n  ... and more, which --json lists" * (len(found) > NAMED)
        warn(
            f"Images that may be mislabelled: {len(found):,}.{''.join(lines[:NAMED])}{more}\n"
            "Give any that are under the right label, with `evenhand learn MODEL DATA --relabel`.",
            LabelWarning,
        )
    for first, second in update.duplicates[:NAMED]:
        command = shlex.join(["evenhand", "merge", "MODEL", first, second, "--into", first])
        advice = f"{first!r} and {second!r} look like one class. If they are, run `{command}`."
        warn(advice, LabelWarning)


def _inseparable(rows: Examples, fit: Discriminant, labels: Tensor) -> Iterator[frozenset[int]]:
    """Those of `labels` that are told from the nearest class little better than by chance."""
    sizes, compared = rows.counts(len(fit.means)), among_first(rows, COMPARED)
    nearest = [
        torch.cdist(fit.means[some], fit.means)
        .where(fit.present, torch.inf)
        .scatter_(1, some[:, None], torch.inf)
        .argmin(dim=1)
        for some in labels.split(AT_ONCE)
    ]
    pairs = torch.stack([labels, torch.cat(nearest)], dim=1).sort().values.unique(dim=0)
    for pair in pairs[sizes[pairs].amin(dim=1) >= FEWEST]:
        wanted = (torch.isin(rows.labels, pair) & compared).nonzero()[:, 0]
        distances = fit.held_out(rows, torch.arange(len(rows)), wanted).distances
        leads, first = distances[:, pair[1]] - distances[:, pair[0]], rows.labels[wanted] == pair[0]
        auroc = (leads[first, None] > leads[~first]).float().mean()
        alike = torch.isin(distances.where(fit.present, torch.inf).argmin(dim=1), pair)
        if auroc < APART and alike.float().mean() >= ALIKE:
            yield frozenset(pair.tolist())
