"""A first version made of a classifier that was trained elsewhere."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import torch

from evenhand.adoption.check import check_on_exemplars
from evenhand.adoption.classifier import load_classifier
from evenhand.config import Preprocessing, Recipe
from evenhand.config.options import Options, layers
from evenhand.config.overrides import Overrides
from evenhand.core import MODEL, Replay, State
from evenhand.core.class_table import ClassTable
from evenhand.data.class_lists import ClassNames, class_list
from evenhand.data.examples import Examples
from evenhand.data.ingest import labelled
from evenhand.data.lookalikes import warn_of_lookalikes
from evenhand.engine import Engine
from evenhand.errors import DataError, SettingsError, unknown, warn
from evenhand.nets.network import Network
from evenhand.nets.pretrained_files import listed
from evenhand.parts.memory import Remember
from evenhand.sources import Data
from evenhand.strategy import Strategy
from evenhand.strategy.defaults import SPEC, backbone_lr_scale, recipe_for
from evenhand.update.calibration import calibrate
from evenhand.update.draft import task_from_labels
from evenhand.update.split import withhold
from evenhand.update.workspace import PathLike, Workspace

_AS_TRAINED = {"spec": SPEC, "recipe.feature_norm": None, "recipe.whole_picture": False}


@dataclass(frozen=True)
class Adoption:
    """The arguments of `Learner.adopt`."""

    weights: PathLike
    class_names: ClassNames
    exemplars: Data
    image_root: PathLike | None = None
    resize: int | None = None
    squash: bool | None = None
    skip_unreadable: bool = False


def adopt(workspace: Workspace, request: Adoption, options: Options) -> None:
    settings = [_AS_TRAINED, *layers(options)]
    strategy = Strategy.create(*settings)
    _require_suited(strategy)
    with workspace.writing():
        workspace.require_unlearned()
        reader = workspace.reader(request.skip_unreadable, request.image_root)
        source = reader.open(request.exemplars)
        classes = class_list(request.class_names, among=set(source.labels))
        _require_every_class(classes, source.labels)
        strategy.recipe.quota(len(classes))  # refuses too small a memory
        warn_of_lookalikes([], classes)

        network = _network(strategy, request, len(classes))
        view = network.backbone.preprocessing = reader.fitted(source, network.preprocessing)
        images = reader.for_training(source, view)
        _require_every_class(classes, images.labels)  # some may have been unreadable
        state = State({MODEL: network}, class_table=ClassTable().add(classes))
        engine = workspace.engine(strategy)
        given = engine.with_features(state, labelled(images, classes))
        any_size = strategy.recipe.image_size is None
        check_on_exemplars(state, given, images.origins, source, engine, any_size)
        _remember(strategy, state, given, engine)

        strategy = Strategy.create(_suited_defaults(strategy, state), *settings)
        workspace.commit(strategy.with_backbone_defaults(network.backbone), state)


def _require_suited(strategy: Strategy) -> None:
    method, recipe = strategy.method, strategy.recipe
    head = method.head(1, recipe)
    if not (isinstance(method, Replay) and method.predicts_by == "cnn" and head.has_bias):
        raise SettingsError(
            f"{method.name} cannot go on from a classifier: that takes a method with exemplars "
            "that predicts by a linear head. Use one such as neca, wa or er."
        )
    for name, changed in (
        ("feature_norm", recipe.feature_norm),
        ("features", recipe.features != "last"),
    ):
        if changed:
            raise SettingsError(f"recipe.{name} would change the predictions. Leave it out.")


def _require_every_class(classes: Sequence[str], labels: Sequence[str]) -> None:
    if strangers := set(labels).difference(classes):
        raise DataError(
            f"{unknown('class', min(strangers), classes)} The exemplars must be of the "
            "classifier's own classes; teach it others with `learn` afterwards."
        )
    if missing := sorted(set(classes).difference(labels)):
        raise DataError(
            f"{listed('Classes without exemplars', missing)} The next update would forget them. "
            "Add a few images of each."
        )


def _network(strategy: Strategy, request: Adoption, n_classes: int) -> Network:
    """The user's classifier under the method's head."""
    recipe, file = strategy.recipe, Path(request.weights)
    with torch.random.fork_rng([]):
        backbone, weight, bias = load_classifier(
            recipe.backbone, file, recipe.image_size, n_classes
        )
        backbone.preprocessing = _view(recipe, backbone.preprocessing, request)
        network = Network(backbone, strategy.method.head(backbone.width, recipe))
        network.grow(n_classes)
    if len(weight) == 1 and n_classes == 2:  # softmax(-z/2, z/2) = (1 - σ(z), σ(z))
        weight, bias = torch.cat([-weight, weight]) / 2, torch.cat([-bias, bias]) / 2
    if len(weight) != n_classes:
        raise DataError(
            f"{file} has {len(weight)} outputs, and there are {n_classes} class names. "
            "Give one name for each output, in their order."
        )
    network.head.set_rows(torch.arange(n_classes), weight)
    network.head.add_to_logits(bias)
    return network


def _view(recipe: Recipe, own: Preprocessing, request: Adoption) -> Preprocessing:
    view, resize, squash = recipe.preprocessing(own), request.resize, request.squash
    if recipe.crop_pct and resize is not None:
        raise SettingsError("--resize and recipe.crop_pct each set the crop. Give only one.")
    if resize is not None and not view.size <= resize <= 2 * view.size:
        raise SettingsError(
            f"Bad --resize {resize}. Give the side that images were scaled to before the crop, "
            f"from the --image-size of {view.size} to twice that."
        )
    usual = view.size if squash and not recipe.crop_pct else view.resize
    return view.but(resize=resize or usual, squash=view.squash if squash is None else squash)


def _remember(strategy: Strategy, state: State, given: Examples, engine: Engine) -> None:
    """Fill the memory and hold some images back. No temperature changes the probabilities."""
    assert isinstance(strategy.method, Replay)
    if strategy.set_aside:
        warn(
            "balance will be fitted on some of these exemplars. If the classifier was trained on "
            "them, it will correct too little; give images that it has never seen."
        )
    data = withhold(strategy, state, given, engine.hardware, partial(engine.features, state))
    task = task_from_labels(strategy, state, [state.classes[each] for each in data.labels.tolist()])
    engine.run([Remember(strategy.method.selection, task.quota)], task, state, data)
    state.class_table, state.images = state.class_table.end_task(), state.images.add(given)
    calibrate(state, engine, strategy.recipe.reject_rate, temperatures=False)


def _suited_defaults(strategy: Strategy, state: State) -> Overrides:
    """A pretrained backbone's defaults are for features of one length, and these keep their own."""
    usual = recipe_for(strategy.recipe.backbone, keeps_exemplars=True)
    if usual.feature_norm is None or not strategy.recipe.decouples_decay:
        return {}
    assert state.memory.features is not None
    longer = max(state.memory.features.float().norm(dim=1).mean().item() / usual.feature_norm, 1e-3)
    return {
        "recipe.lr": usual.lr / longer,
        "recipe.weight_decay": usual.weight_decay * longer,
        "recipe.backbone_lr_scale": backbone_lr_scale(state.model.backbone) * longer,
    }
