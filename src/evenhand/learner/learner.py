"""A model on disk, and the verbs that use it."""

import os
import time
import warnings
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Self, Unpack

from evenhand.config import Runtime
from evenhand.config.options import Options, layers
from evenhand.core import MODEL, State
from evenhand.core.describe import describe
from evenhand.data.names import class_list
from evenhand.data.sources import Data, Inputs
from evenhand.engine import Engine, Hardware, World
from evenhand.errors import EvenhandWarning, ModelError, SettingsError
from evenhand.export import export
from evenhand.learner.adoption import adopted_state, remember, require_every_class, suited_defaults
from evenhand.learner.evaluation import Evaluation
from evenhand.learner.lesson import blank_state, foresee, teach
from evenhand.learner.prediction import Prediction
from evenhand.learner.predictor import Predictor
from evenhand.learner.reading import Reader
from evenhand.learner.update import Update
from evenhand.progress import Progress
from evenhand.store.checkpoints import Checkpoints
from evenhand.store.folder import ModelFolder
from evenhand.store.info import Info
from evenhand.store.manifest import Contents
from evenhand.store.states import load_network, load_state, sample_images, save_state
from evenhand.strategy import Strategy

PathLike = str | os.PathLike[str]


class Learner:
    """A classifier that learns classes task by task, kept in the folder `path`.

    The folder is the truth: each verb works on its current version, and each update is saved as it
    ends. The constructor touches nothing, so `learn` on a vacant path starts a model there. Models
    that are given one `feature_cache` folder compute a frozen backbone's features only once.
    """

    def __init__(
        self,
        path: PathLike,
        *,
        device: str = "auto",
        precision: str = "auto",
        progress: bool | Progress = True,
        feature_cache: PathLike | None = None,
    ) -> None:
        self.path = Path(path)
        self.runtime = Runtime.parse({"device": device, "precision": precision}, "runtime")
        self.progress = progress if isinstance(progress, Progress) else Progress(progress)
        self._folder = ModelFolder(self.path)
        self._training = Hardware.for_training(self.runtime)
        self._predicting = Hardware.for_prediction(self.runtime)
        self._cache = None if feature_cache is None else Checkpoints(Path(feature_cache))
        self._loaded: Predictor | None = None

    @classmethod
    def create(
        cls,
        path: PathLike,
        *,
        device: str = "auto",
        precision: str = "auto",
        progress: bool | Progress = True,
        **options: Unpack[Options],
    ) -> Self:
        """Start a model that knows no classes yet."""
        learner = cls(path, device=device, precision=precision, progress=progress)
        strategy = Strategy.create(*layers(options))
        with learner._writing():
            learner._require_unlearned()
            learner._commit(strategy, None)
        return learner

    @classmethod
    def load(
        cls,
        path: PathLike,
        *,
        device: str = "auto",
        precision: str = "auto",
        progress: bool | Progress = True,
    ) -> Self:
        """Open a saved model, and check its network's files."""
        learner = cls(path, device=device, precision=precision, progress=progress)
        if learner._folder.manifest().version:
            learner._predictor()
        return learner

    @classmethod
    def adopt(
        cls,
        path: PathLike,
        *,
        weights: PathLike,
        class_names: PathLike | Sequence[str],
        exemplars: Data,
        skip_unreadable: bool = False,
        device: str = "auto",
        precision: str = "auto",
        progress: bool | Progress = True,
        **options: Unpack[Options],
    ) -> Self:
        """Start from a classifier trained elsewhere, whose architecture is the option `backbone`.

        `weights` is a file of its state dict, `class_names` are those of its outputs in order, and
        `exemplars` holds some images of each. It predicts as before until it learns more.
        """
        learner = cls(path, device=device, precision=precision, progress=progress)
        given = [{"recipe.feature_norm": None}, *layers(options)]
        strategy = Strategy.create(*given)
        with learner._writing():
            learner._require_unlearned()
            reader = learner._reader(skip_unreadable)
            classes, source = class_list(class_names), reader.open(exemplars)
            require_every_class(classes, source.labels)
            strategy.recipe.quota(len(classes))  # refuses too small a memory
            state = adopted_state(strategy, Path(weights), classes)
            images = reader.for_training(source, state.model.preprocessing)
            remember(strategy, state, images, learner._engine(strategy))
            strategy = Strategy.create(suited_defaults(strategy, state), *given)
            strategy = strategy.seeing(state.model.backbone)
            learner._commit(strategy, state)
        return learner

    @property
    def version(self) -> int:
        """The number of the current version, or 0 before the first task."""
        return self._folder.manifest().version if self._folder.exists() else 0

    @property
    def classes(self) -> list[str]:
        """The class names, in order of arrival."""
        return list(self._folder.manifest().contents.classes) if self._folder.exists() else []

    def info(self) -> Info:
        return Info.of(self._folder)

    def learn(
        self,
        data: Data,
        *,
        classes: Sequence[str] | None = None,
        max_drop: float | None = None,
        skip_unreadable: bool = False,
        checkpoints: PathLike | None = None,
        **options: Unpack[Options],
    ) -> Update:
        """Learn a path, a `Dataset` or `(images, labels)`, and save the result as a new version.

        `classes` picks some of the data's classes. With `max_drop`, the update is not kept if the
        old classes lose more points than that. `options` change settings from now on. Models that
        are given one `checkpoints` folder share any work that is the same for both.
        """
        if max_drop is not None and not max_drop >= 0:
            raise SettingsError(f"Bad --max-drop {max_drop}. Give a number of points, 0 or more.")
        with self._writing():
            started = time.monotonic()
            strategy, reader = self._strategy(options), self._reader(skip_unreadable)
            source = reader.open(data, classes)
            state = self._state(strategy)
            strategy = strategy.seeing(state.model.backbone)
            strategy.plan(foresee(strategy, state, source.labels))  # refuse before any work
            if max_drop is not None and state.classes and not len(state.held_back):
                raise SettingsError(
                    "--max-drop compares accuracy on held-back images, and this model has none. "
                    "Leave it out; recipe.hold_back sets how many later classes get."
                )
            images = reader.for_training(source, state.model.preprocessing)
            engine = self._engine(strategy, checkpoints)
            update = teach(strategy, state, images, engine)
            seconds = time.monotonic() - started + engine.seconds_resumed
            update = replace(update, version=self.version, seconds=seconds)
            if max_drop is not None and World.current().once(lambda: update.drop) > max_drop:
                return replace(update, status="rejected")
            if update.status == "learned":
                return replace(update, version=self._commit(strategy, state, update.record()))
            if strategy != self._strategy({}):
                warnings.warn(
                    "The new settings were not applied, since there was nothing to learn. To learn "
                    "these images again, roll back first, or start a new model.",
                    EvenhandWarning,
                    stacklevel=2,
                )
            World.current().once(partial(self._folder.tidy, keep_pending=True))
            return update

    def plan(
        self, data: Data, *, classes: Sequence[str] | None = None, **options: Unpack[Options]
    ) -> list[str]:
        """The stages that `learn` would run, as lines of text. No image is read."""
        strategy = self._strategy(options)
        self._folder.require_own_or_vacant()
        labels = self._reader().open(data, classes).labels
        state = self._state(strategy) if self.version else State({})
        return list(describe(strategy.plan(foresee(strategy, state, labels))))

    def predict(
        self, images: Inputs, *, top: int = 1, skip_unreadable: bool = False
    ) -> list[Prediction]:
        """Classify files, folders to any depth, PIL images or arrays."""
        if top < 1:
            raise SettingsError(f"Bad --top {top}. Give 1 or more.")
        return self._predictor().predict(images, top, self._reader(skip_unreadable))

    def evaluate(
        self,
        data: Data,
        *,
        skip_unreadable: bool = False,
        every_network: bool = False,
        diagnose: bool = False,
    ) -> Evaluation:
        """Accuracy on labelled images. Classes that the model has not learned are left out.

        With `every_network`, those kept beside the model, like FOSTER's boosted one, are read-outs.
        With `diagnose`, the result's `diagnosis` holds the papers' measures of bias.
        """
        reader = self._reader(skip_unreadable)
        return self._predictor().evaluate(data, reader, every_network, diagnose)

    def rollback(self, to: int | None = None) -> int:
        """Make version `to` current, or else the one that the current version grew from.

        Later versions stay on disk, and `to` can name them. Returns the version's number.
        """
        return self._folder.rollback(to)

    def export(self, path: PathLike) -> float:
        """Write the current version as an ONNX file, which holds no images.

        Returns the most that ONNX Runtime's probabilities differed from the model's in the check.
        """
        contents = self._predictor().contents
        network = load_network(self._folder, contents, MODEL)  # on the CPU, in the usual layout
        samples = sample_images(self._folder, contents)
        return export(network, contents.readout, contents.classes, Path(path), samples)

    def _writing(self) -> AbstractContextManager[None]:
        return World.current().holding(self._folder.writing())

    def _commit(
        self, strategy: Strategy, state: State | None, report: dict[str, Any] | None = None
    ) -> int:
        def write() -> int:
            contents = Contents() if state is None else save_state(self._folder, state)
            version = self._folder.commit(strategy.settings(), contents, report)
            self._folder.tidy()
            return version

        return World.current().once(write)

    def _require_unlearned(self) -> None:
        if self.version:
            raise ModelError(
                f"There is already a model at {self.path}. Open it with Learner.load or go on with "
                "`evenhand learn`, or name another folder."
            )

    def _strategy(self, options: Options) -> Strategy:
        if not self._folder.exists():
            return Strategy.create(*layers(options))
        saved = Strategy.restore(self._folder.manifest().settings)
        return saved.updated(*layers(options), learned=self.version > 0)

    def _state(self, strategy: Strategy) -> State:
        if not self.version:
            return blank_state(strategy, self._training)
        return load_state(self._folder, self._folder.manifest().contents)

    def _engine(self, strategy: Strategy, checkpoints: PathLike | None = None) -> Engine:
        pending = Checkpoints(Path(checkpoints or self._folder.pending))
        return Engine(
            self._training, strategy.seed, pending, self.progress, self._cache, World.current()
        )

    def _predictor(self) -> Predictor:
        manifest = self._folder.manifest()
        if self._loaded is None or self._loaded.contents != manifest.contents:
            self._loaded = Predictor(self._folder, manifest, self._predicting, self._cache)
        return self._loaded

    def _reader(self, skip_unreadable: bool = False) -> Reader:
        return Reader(self.path, self.progress, skip_unreadable)
