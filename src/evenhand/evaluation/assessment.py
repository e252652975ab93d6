"""How a model stands, for an update's report: on validation images, or else by an estimate."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import comb, sqrt
from typing import NamedTuple, Self

import torch

from evenhand.core import State
from evenhand.data.examples import Examples
from evenhand.data.similar import bursts
from evenhand.engine import Engine
from evenhand.evaluation.evaluation import Evaluation
from evenhand.evaluation.outcome import ClassLoss, ConfusedPair, Update
from evenhand.parts.cross_validation import Estimate

Z = 1.96  # for an interval of 95%
CHANCE = 0.05  # a fall that chance would give less often than this is real
LISTED = 5  # of the classes that lost most, and of the confused pairs
# A pair is named if this many of its images, and this percentage, are taken for each other,
# and the percentage rose by this much.
MISTAKES, CONFUSED, RISE = 2, 10.0, 5.0

Image = tuple[int, str]  # its id and its class


@dataclass(frozen=True)
class Answers:
    """What the model calls each of some images.

    `bursts` has the size of the burst that an image came in, and `grouped` says that the images are
    a sample of those that were learned.
    """

    of: Mapping[Image, str]
    grouped: bool = False
    bursts: Mapping[Image, int] = field(default_factory=dict)

    @cached_property
    def counts(self) -> Counter[tuple[str, str]]:
        return Counter((label, answer) for (_, label), answer in self.of.items())

    def where(self, keep: Callable[[Image], bool]) -> Self:
        return replace(self, of={image: said for image, said in self.of.items() if keep(image)})

    def evaluation(self) -> Evaluation:
        images = Counter(label for _, label in self.of)
        return Evaluation(dict(images), {name: self.counts[name, name] for name in images})

    def interval(self, classes: Sequence[str]) -> tuple[float, float] | None:
        """Wilson's, at Kish's effective size: a burst's images are right or wrong together."""
        found = self.evaluation()
        if (accuracy := found.accuracy_on(classes)) is None:
            return None
        named = set(classes)
        sizes = [self.bursts.get(image, 1) for image in self.of if image[1] in named]
        n, p = len(sizes) ** 2 / sum(sizes), accuracy / 100
        middle, half = n * p + Z**2 / 2, Z * sqrt(n * p * (1 - p) + Z**2 / 4)
        low, high = (100 * (middle + side * half) / (n + Z**2) for side in (-1, 1))
        return max(0, low), min(100, high)

    def mistakes_between(self, first: str, second: str) -> int:
        return self.counts[first, second] + self.counts[second, first]


class Assessment(NamedTuple):
    """The answers for the validation images, and for the training images that were held out."""

    validation: Answers
    estimate: Answers

    def renamed(self, becomes: Mapping[str, str]) -> "Assessment":
        """As it reads once some classes are merged."""

        def under(answers: Answers) -> Answers:
            pairs = answers.of.items()
            of = {(id_, becomes.get(own, own)): becomes.get(a, a) for (id_, own), a in pairs}
            return replace(answers, of=of)

        return Assessment(under(self.validation), under(self.estimate))

    @property
    def best(self) -> Answers:
        return self.validation if self.validation.of else self.estimate

    @property
    def unvalidated(self) -> Answers:
        """The estimate of the classes that have no validation images."""
        validated = {label for _, label in self.validation.of}
        return self.estimate.where(lambda image: image[1] not in validated)

    @property
    def of_every_class(self) -> Answers:
        return Answers({**self.unvalidated.of, **self.validation.of})


def can_assess(state: State) -> bool:
    estimate = state.statistics.get_module(Estimate)
    return bool(
        len(state.held_back) or len(state.validation) or (estimate and len(estimate.answers))
    )


def assess(state: State, engine: Engine) -> Assessment:
    """On the classes that the model knows."""
    validation = _on(state.validation, state, engine)
    if estimate := state.statistics.get_module(Estimate):
        names, rows = state.classes, estimate.answers.tolist()
        answers = {(id_, names[own]): names[said] for own, said, id_, *_ in rows}
        sizes = {(id_, names[own]): max(size, default=1) for own, _, id_, *size in rows}
        return Assessment(validation, Answers(answers, True, sizes))
    return Assessment(validation, _on(state.held_back, state, engine))


def reported(
    update: Update,
    before: Assessment,
    after: Assessment,
    old: Sequence[str],
    max_drop: float | None = None,
) -> Update:
    """`update` with its figures, and turned down if the `old` classes fell by over `max_drop`."""
    if after.estimate.grouped:  # more photos of a class change its sample, and may be harder ones
        shared, new = before.estimate.of.keys() & after.estimate.of.keys(), set(update.new_classes)
        before, after = (
            each._replace(estimate=each.estimate.where(lambda it: it in shared or it[1] in new))
            for each in (before, after)
        )
    earlier = before.validation if after.validation.of else before.estimate
    then, now = earlier.evaluation(), after.best.evaluation()
    losses = _losses(before.of_every_class, after.of_every_class)
    update = replace(
        update,
        measured_on="validation" if after.validation.of else "estimate",
        old_before=then.accuracy_on(old),
        old_after=now.accuracy_on(old),
        old_images=now.images_of(old),
        old_unmeasured=len(set(old).difference(now.images)),
        old_interval=after.best.interval(old),
        new_accuracy=now.accuracy_on(update.new_classes),
        new_images=now.images_of(update.new_classes),
        new_interval=after.best.interval(update.new_classes),
        lost_most=tuple(losses[:LISTED]),
        confused=_confused(earlier, after.best, old),
    )
    if max_drop is None:
        return update
    worst: dict[str, ClassLoss] = {}
    for was, is_ in zip(before, after, strict=True):  # a few validation images cannot clear a class
        real = _beyond_chance(was, is_)
        found = [it for it in _losses(was, is_) if it.points > max_drop and it.name in real]
        worst = {loss.name: loss for loss in found} | worst
    fell = sorted(worst.values(), key=lambda loss: (-loss.points, loss.name))
    rest = [each.unvalidated.evaluation().accuracy_on(old) for each in (before, after)]
    if not fell and after.validation.of and round((rest[0] or 0) - (rest[1] or 0), 9) > max_drop:
        unvalidated = after.unvalidated.evaluation().images  # they fell together, by little each
        fell = [loss for loss in losses if loss.points > max_drop and loss.name in unvalidated]
    if fell or update.drop > max_drop:
        return replace(update, status="rejected", fell=tuple(fell))
    return update


def _losses(before: Answers, after: Answers) -> list[ClassLoss]:
    """Of the classes that lost anything, the worst first."""
    then, now = before.evaluation(), after.evaluation().per_class
    losses = [
        ClassLoss(name, earlier, now[name], then.images[name])
        for name, earlier in then.per_class.items()
        if now.get(name, earlier) < earlier
    ]
    return sorted(losses, key=lambda loss: (-loss.points, loss.name))


def _beyond_chance(before: Answers, after: Answers) -> set[str]:
    """The classes that lost more images than they gained, by McNemar's test with a mid-p value."""
    lost, gained = Counter[str](), Counter[str]()
    for image in before.of.keys() & after.of.keys():
        was, is_ = (each.of[image] == image[1] for each in (before, after))
        lost[image[1]] += was and not is_
        gained[image[1]] += is_ and not was

    def chance(n: int, k: int) -> float:
        return (2 * sum(comb(n, fewer) for fewer in range(k)) + comb(n, k)) / 2 ** (n + 1)

    return {name for name in lost if chance(lost[name] + gained[name], gained[name]) < CHANCE}


def _confused(before: Answers, after: Answers, old: Collection[str]) -> tuple[ConfusedPair, ...]:
    then, now, known, pairs = before.evaluation(), after.evaluation(), set(old), []
    for pair in {(min(pair), max(pair)) for pair in after.counts if pair[0] != pair[1]}:
        count, images = after.mistakes_between(*pair), now.images_of(pair)
        measured = known.issuperset(pair) and then.images_of(pair)
        earlier = 100 * before.mistakes_between(*pair) / measured if measured else None
        if count >= MISTAKES and 100 * count / images >= max(CONFUSED, (earlier or 0) + RISE):
            pairs.append(ConfusedPair(pair, earlier, 100 * count / images, images))
    return tuple(sorted(pairs, key=lambda pair: (-pair.after, pair.classes))[:LISTED])


@torch.no_grad()
def _on(examples: Examples, state: State, engine: Engine) -> Answers:
    known, names = examples[examples.labels < len(state.classes)], state.classes
    if not len(known):
        return Answers({})
    network = engine.hardware.place(state.model)
    features = engine.features(state, known)
    answers = [names[said] for said in network.scores(features, state.readout).argmax(1).tolist()]
    images = list(zip(known.ids.tolist(), (names[own] for own in known.labels), strict=True))
    found = bursts(replace(known, features=features.cpu()))
    sizes = dict(zip(images, found.bincount()[found].tolist(), strict=True))
    return Answers(dict(zip(images, answers, strict=True)), bursts=sizes)
