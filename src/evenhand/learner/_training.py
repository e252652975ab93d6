"""One task, from a user's images to the next state, all in memory."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import torch

from evenhand.core import MODEL, State, Task
from evenhand.core.plan import trains_backbone
from evenhand.data.examples import Examples
from evenhand.data.holding_back import hold_back
from evenhand.data.ingest import Ingested
from evenhand.data.names import check_class_count
from evenhand.engine import Engine, Hardware
from evenhand.learner._tally import score
from evenhand.learner.conflicts import check_labels, check_names
from evenhand.learner.evaluation import Evaluation
from evenhand.learner.update import Update
from evenhand.nets.backbones import create_backbone
from evenhand.nets.network import Network
from evenhand.strategy import Strategy


def blank_state(strategy: Strategy, hardware: Hardware) -> State:
    """A model of no classes."""
    recipe = strategy.recipe
    with hardware.seeded(strategy.seed, "backbone"):
        backbone = create_backbone(recipe.backbone, strategy.method.style, recipe.image_size)
        head = strategy.method.head(backbone.width, recipe)
    backbone.preprocessing = recipe.normalising(backbone.preprocessing)
    return State({MODEL: Network(backbone, head)})


def with_new_classes(known: Sequence[str], labels: Sequence[str]) -> tuple[str, ...]:
    classes = (*known, *sorted(set(labels).difference(known)))
    check_class_count(classes)
    return classes


def labelled(images: Ingested, classes: Sequence[str]) -> Examples:
    index = {name: label for label, name in enumerate(classes)}
    labels = torch.tensor([index[name] for name in images.labels])
    return Examples(labels, images.ids, images.pixels)


def task_from_labels(strategy: Strategy, state: State, labels: Sequence[str]) -> Task:
    """The task as far as its labels tell, before any image is read."""
    classes, counts = with_new_classes(state.classes, labels), Counter(labels)
    exemplars = state.memory.counts(len(classes)).tolist()
    return strategy.task(state.boundaries, [counts[name] for name in classes], exemplars)


def withhold(strategy: Strategy, state: State, given: Examples, hardware: Hardware) -> Examples:
    """Move some of `given` to the state's held-back and calibration images, and return the rest."""
    with hardware.seeded(strategy.seed, len(state.boundaries), "hold back"):
        data, held = hold_back(given, state.held_back, strategy.recipe.hold_back)
        data, aside = hold_back(data, state.calibration, strategy.set_aside)
    calibration = state.calibration + aside
    firsts = (rows[: strategy.set_aside] for _, rows in calibration.rows_by_class())
    calibration = calibration[torch.cat([torch.arange(0), *firsts])]
    # An image that comes again under another label would no longer be unseen.
    state.held_back, state.calibration = (
        kept[~torch.isin(kept.ids, data.ids)] for kept in (state.held_back + held, calibration)
    )
    return data


def learn_task(strategy: Strategy, state: State, images: Ingested, engine: Engine) -> Update:
    """Change `state` by learning those of `images` that it has not had before."""
    old, classes = state.classes, with_new_classes(state.classes, images.labels)
    given = labelled(images, classes)
    fresh = given.without(seen := state.images.all())
    update = Update("unchanged", version=0, unreadable=tuple(images.skipped))
    update = replace(update, repeated=len(given) - len(fresh), new_classes=classes[len(old) :])
    if not len(fresh):
        return update
    check_labels(given, images.origins, seen, classes)
    check_names(old, update.new_classes)

    def task_of(examples: Examples) -> Task:
        return task_from_labels(
            strategy, state, [classes[label] for label in examples.labels.tolist()]
        )

    # Features stand in for pixels for as long as the backbone does not change.
    frozen = not trains_backbone(strategy.plan(task_of(fresh)))
    fresh, state.memory, state.held_back, state.calibration = (
        engine.with_features(state, examples) if frozen else replace(examples, features=None)
        for examples in (fresh, state.memory, state.held_back, state.calibration)
    )
    data = withhold(strategy, state, fresh, engine.hardware)
    before = _judge(state, engine)
    engine.run(strategy.plan(task := task_of(data)), task, state, data)
    state.readout = strategy.method.predicts_by
    state.class_table = state.class_table.add(update.new_classes).end_task()
    state.images = state.images.add(fresh)
    if not strategy.method.keeps_images:
        state.held_back, state.calibration = (
            replace(engine.with_features(state, kept), pixels=None)
            for kept in (state.held_back, state.calibration)
        )
    after = _judge(state, engine)
    return replace(update, status="learned", images=len(data)).scored(before, after, old)


def _judge(state: State, engine: Engine) -> Evaluation:
    """The model on the held-back images of the classes that it knows."""
    held = state.held_back[state.held_back.labels < len(state.classes)]
    if not len(held):
        return Evaluation({}, {})
    network = engine.hardware.place(state.model)
    labels = [state.classes[label] for label in held.labels.tolist()]
    features = engine.features(state, held)
    return score(network, features, labels, state.classes, state.readout)
