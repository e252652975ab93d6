"""A model on disk, and the verbs that use it."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import Self, Unpack

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from evenhand.adoption.adopt import Adoption, adopt
from evenhand.config.options import Options, layers
from evenhand.core import State
from evenhand.core.describe import describe
from evenhand.data.class_lists import ClassNames
from evenhand.data.ids import parse_id
from evenhand.data.names import canonical
from evenhand.data.pixels import Pixels, read_all
from evenhand.engine import World
from evenhand.engine.events import Callback
from evenhand.errors import ModelError
from evenhand.evaluation.audit import Audit
from evenhand.evaluation.evaluating import evaluate
from evenhand.evaluation.evaluation import Evaluation
from evenhand.evaluation.outcome import Update
from evenhand.inference.backends import SavedClassifier, open_classifier
from evenhand.inference.export import export
from evenhand.inference.prediction import Prediction
from evenhand.maintenance.classes import merge, remove, rename
from evenhand.maintenance.erasing import Erasure, erase
from evenhand.maintenance.pruning import Pruning, prune
from evenhand.maintenance.rebuilding import Rebuild, rebuild
from evenhand.maintenance.relabelling import relabel
from evenhand.maintenance.stored_images import StoredImage, stored_images
from evenhand.progress import Progress
from evenhand.review.auditing import audit_model
from evenhand.review.review import Review
from evenhand.sources import Data, Inputs
from evenhand.store.info import Info
from evenhand.store.manifest import Manifest
from evenhand.store.states import class_table, load_images
from evenhand.strategy import Strategy
from evenhand.update.draft import task_from_labels
from evenhand.update.former_names import require_current_names, under_current_names
from evenhand.update.request import Request
from evenhand.update.update import learn
from evenhand.update.workspace import PathLike, Workspace


class Learner:
    """A classifier that learns classes task by task, kept in a folder.

    The folder is the truth: each verb works on its current version, and each update is saved as it
    ends. The constructor touches nothing, so `learn` on a vacant path starts a model there.

    Args:
        path: The model's folder.
        device: "auto", "cpu", "cuda" or "cuda:N".
        precision: "fp32", "bf16", or "auto", which trains in bf16 where the hardware has it.
        progress: Whether to show progress on standard error.
        feature_cache: Models given one such folder compute a frozen backbone's features only once.

    Examples:
        >>> model = Learner("other")
        >>> update = model.learn("photos/march")
        >>> for found in model.predict("photos/test"):
        ...     answer = found.path, found.label, found.probability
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
        self._workspace = work = Workspace(
            path, device=device, precision=precision, progress=progress, feature_cache=feature_cache
        )
        self.path, self.runtime, self.progress = work.path, work.runtime, work.progress
        self._loaded: SavedClassifier | None = None
        self._pictures: tuple[Manifest, dict[int, Pixels]] | None = None

    @property
    def version(self) -> int:
        """The number of the current version, or 0 before the first task.

        Examples:
            >>> Learner("shop").version, Learner("other").version
            (1, 0)
        """
        return self._workspace.version

    @property
    def classes(self) -> list[str]:
        """The class names, in order of arrival.

        Examples:
            >>> Learner("other").classes
            []
        """
        return list(self._workspace.classes.names)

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
        """Start a model that knows no classes yet.

        Args:
            path: A new or empty folder.
            **options: `method`, `backbone`, `image_size`, `epochs`, `memory`, `memory_per_class`
                and `seed`, as the flags of `evenhand learn`. `settings` takes any dotted key, and
                `config` a TOML file of them.

        Examples:
            >>> model = Learner.create("other", method="er+ito", settings={"wc.rho": 0.1})
            >>> model.version
            0
        """
        learner = cls(path, device=device, precision=precision, progress=progress)
        strategy = Strategy.create(*layers(options))
        with learner._workspace.writing():
            learner._workspace.require_unlearned()
            learner._workspace.commit(strategy, None)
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
        """Open a saved model, and check its network's files.

        Examples:
            >>> Learner.load("shop").version
            1
        """
        learner = cls(path, device=device, precision=precision, progress=progress)
        if learner._workspace.folder.manifest().version:
            learner._classifier()
        return learner

    @classmethod
    def adopt(
        cls,
        path: PathLike,
        *,
        weights: PathLike,
        class_names: ClassNames,
        exemplars: Data,
        image_root: PathLike | None = None,
        resize: int | None = None,
        squash: bool | None = None,
        skip_unreadable: bool = False,
        device: str = "auto",
        precision: str = "auto",
        progress: bool | Progress = True,
        **options: Unpack[Options],
    ) -> Self:
        """Start from a classifier trained elsewhere. It predicts as before until it learns more.

        Args:
            path: A new or empty folder.
            weights: A checkpoint that holds its state dict.
            class_names: Those of its outputs in order, or a file of them.
            exemplars: Some images of each class. It warns if it scores poorly on them.
            image_root: The folder at which a table's paths start.
            resize: The side that its images were scaled to, before the crop to `image_size`.
            squash: Whether both sides were scaled to that, and not only the short one.
            **options: As for `create`. `backbone` names the classifier's architecture.

        Examples:
            >>> import timm, torch
            >>> names = Learner("shop").classes
            >>> trained = timm.create_model("resnet18", num_classes=len(names))
            >>> torch.save(trained.state_dict(), "w.pt")
            >>> model = Learner.adopt(
            ...     "other", backbone="timm:resnet18", image_size=32, weights="w.pt",
            ...     class_names=names, exemplars="photos/march",
            ... )
        """
        learner = cls(path, device=device, precision=precision, progress=progress)
        request = Adoption(
            weights, class_names, exemplars, image_root, resize, squash, skip_unreadable
        )
        adopt(learner._workspace, request, options)
        return learner

    def info(self) -> Info:
        """What `evenhand info` shows. It reads no tensors.

        Examples:
            >>> [each.version for each in Learner("shop").info().history]
            [1]
        """
        return Info.of(self._workspace.folder)

    def learn(
        self,
        data: Data,
        *,
        classes: Sequence[str] | None = None,
        max_drop: float | None = None,
        skip_unreadable: bool = False,
        checkpoints: PathLike | None = None,
        callbacks: Sequence[Callback] = (),
        validate: Data | None = None,
        relabel: bool = False,
        image_root: PathLike | None = None,
        **options: Unpack[Options],
    ) -> Update:
        """Learn new classes, or more of known ones, and save the result as a new version.

        Args:
            data: A folder with one for each class, a CSV or Parquet file, a `Dataset`, or
                `(images, labels)`, with images in any form that `predict` takes.
            classes: Only these of the data's classes.
            max_drop: Keep nothing if the old classes, or one of them beyond what chance explains,
                lose more points of accuracy than this.
            skip_unreadable: Go on without the images that cannot be read.
            checkpoints: Models given one such folder share any training that is the same for both.
            callbacks: Functions that get each `StageStarted`, `StepEnded` and `EpochEnded`.
            validate: Images to judge this update and later ones on. The model remembers them,
                and never trains on them.
            relabel: Move each image that is known under another label to the one given now.
            image_root: The folder at which a table's paths start, in `data` and `validate`.
            **options: As for `create`. They change the settings from now on.

        Returns:
            The update's report on itself.

        Examples:
            >>> update = Learner("shop").learn("photos/april")
            >>> update.status, update.version
            ('learned', 2)
        """
        request = Request(
            data,
            classes,
            max_drop,
            skip_unreadable,
            checkpoints,
            callbacks,
            validate,
            relabel,
            image_root,
        )
        return learn(self._workspace, request, options)

    def plan(
        self,
        data: Data,
        *,
        classes: Sequence[str] | None = None,
        image_root: PathLike | None = None,
        **options: Unpack[Options],
    ) -> list[str]:
        """The stages that `learn` would run, as lines of text. No image is read.

        Examples:
            >>> Learner("other").plan("photos/march", method="er")
            ['Grow', 'Train (main): ...', '  loss: CrossEntropy', 'Remember(...)']
        """
        strategy = self._workspace.strategy(options)
        self._workspace.folder.require_own_or_vacant()
        labels = require_current_names(
            self._workspace.reader(image_root=image_root).open(data, classes),
            self._workspace.classes.renamed,
        ).labels
        state = self._workspace.state(strategy) if self.version else State({})
        return list(describe(strategy.plan(task_from_labels(strategy, state, labels))))

    def predict(
        self,
        images: Inputs,
        *,
        top: int = 1,
        skip_unreadable: bool = False,
        batch_size: int | None = None,
        nearest: int = 0,
    ) -> list[Prediction]:
        """Classify images.

        Args:
            images: Files, folders to any depth, PIL images or arrays: one, or a list of them.
                An array is RGB, not OpenCV's BGR: H×W×C, C×H×W or H×W, or N of those along a
                first axis. It holds uint8, uint16, or floats in [0, 1] that are not normalised.
            top: How many of the likeliest classes to give.
            skip_unreadable: Go on without the images that cannot be read.
            batch_size: Images at a time. Lower it if memory runs out.
            nearest: How many of the learned images that are most like each one to give too.

        Returns:
            A prediction for each image, in order.

        Examples:
            >>> first, *rest = Learner("shop").predict("photos/test", top=2)
            >>> first.label == first.top[0].label
            True
        """
        return list(
            self.iter_predictions(
                images,
                top=top,
                skip_unreadable=skip_unreadable,
                batch_size=batch_size,
                nearest=nearest,
            )
        )

    def iter_predictions(
        self,
        images: Inputs,
        *,
        top: int = 1,
        skip_unreadable: bool = False,
        batch_size: int | None = None,
        nearest: int = 0,
    ) -> Iterator[Prediction]:
        """Like `predict`, but give each answer as soon as it is ready, in constant memory.

        An image that cannot be read ends the answers, and the error names every such image.

        Examples:
            >>> answers = Learner("shop").iter_predictions("photos/test")
            >>> unsure = [found.path for found in answers if found.probability < 0.5]
        """
        model = self._classifier()
        return model.predict(images, top, skip_unreadable, batch_size, nearest, self.progress)

    def embed(self, images: Inputs, *, batch_size: int | None = None) -> NDArray[np.float32]:
        """The features that the model classifies by, as an array with a row for each image.

        Args:
            images: In any form that `predict` takes.
            batch_size: Images at a time. Lower it if memory runs out.

        Examples:
            >>> features = Learner("shop").embed("photos/test")
            >>> len(features), features.ndim
            (4, 2)
        """
        return self._classifier().embed(images, batch_size, self.progress)

    def evaluate(
        self,
        data: Data,
        *,
        skip_unreadable: bool = False,
        every_network: bool = False,
        diagnose: bool = False,
        batch_size: int | None = None,
        unknown: bool = False,
        image_root: PathLike | None = None,
    ) -> Evaluation:
        """Measure accuracy on labelled images. Classes that it has not learned are left out.

        It warns if some of the images are among those that it learned.

        Args:
            data: In any form that `learn` takes.
            skip_unreadable: Go on without the images that cannot be read.
            every_network: Also score those kept beside the model, like FOSTER's boosted one.
            diagnose: Also take the papers' measures of bias. This holds every image's features.
            unknown: Also score how well it turns away images of classes that it has not learned.
            batch_size: Images at a time. Lower it if memory runs out.
            image_root: The folder at which a table's paths start.

        Examples:
            >>> result = Learner("shop").evaluate("photos/test")
            >>> hardest = min(result.per_class, key=result.per_class.get)
        """
        work, model = self._workspace, self._classifier()
        with suppress(ModelError):  # a model that cannot be written cannot be erased from either
            work.note_caches()
        reader = work.reader(skip_unreadable, image_root)
        renamed = class_table(model.manifest.contents).renamed
        return evaluate(
            model,
            under_current_names(reader.open(data, skip_empty=True), renamed),
            reader,
            work.predicting,
            work.cache,
            every_network=every_network,
            diagnose=diagnose,
            batch_size=batch_size,
            unknown=unknown,
        )

    def rename(self, old: str, new: str) -> Update:
        """Give a class another name, as a new version. Every probability stays as it is.

        Examples:
            >>> model = Learner("shop")
            >>> model.rename("class 0", "apple").version, model.classes
            (2, ['apple', 'class 1'])
        """
        return rename(self._workspace, canonical(old), canonical(new))

    def merge(self, classes: str | Iterable[str], *more: str, into: str) -> Update:
        """Make one class of several, with all their images, as a new version.

        Args:
            classes: Their names, as a list or one by one.
            into: The name of the result: a new one, one of theirs, or a class that joins them.

        Examples:
            >>> model = Learner("shop")
            >>> model.merge(["class 0", "class 1"], into="fruit").version, model.classes
            (2, ['fruit'])
        """
        return merge(self._workspace, _names(classes, more), canonical(into))

    def remove(self, classes: str | Iterable[str], *more: str) -> Update:
        """Stop predicting some classes, as a new version. They can be learned again later.

        Earlier versions keep their images; `erase` takes a class out of those too.

        Args:
            classes: Their names, as a list or one by one.

        Examples:
            >>> model = Learner("shop")
            >>> model.remove("class 0").version, model.classes
            (2, ['class 1'])
        """
        return remove(self._workspace, _names(classes, more))

    def relabel(self, ids: str | Iterable[str], name: str) -> Update:
        """Move some of the model's images to another class, as a new version.

        Args:
            ids: From `images`. To move images by their files, give `learn` those and `relabel`.
            name: The class, which may be new.

        Examples:
            >>> model = Learner("shop")
            >>> model.relabel(model.images()[0].id, "class 1").relabelled
            1
        """
        return relabel(self._workspace, [ids] if isinstance(ids, str) else [*ids], canonical(name))

    def images(
        self, *, class_name: str | None = None, extract: PathLike | None = None
    ) -> list[StoredImage]:
        """The images whose pixels or features the current version holds, by class.

        Args:
            class_name: Only those of this class.
            extract: A new folder. Those with pixels are written there, in a folder for each class.

        Examples:
            >>> len(Learner("shop").images(class_name="class 1", extract="kept"))
            5
        """
        self._workspace.require_learned()
        folder, name = self._workspace.folder, None if class_name is None else canonical(class_name)
        into = None if extract is None else Path(extract)
        return folder.consistently(lambda manifest: stored_images(folder, manifest, name, into))

    def picture(self, id: str) -> Image.Image | None:
        """One of `images` as the current version keeps it, or None if it has no pixels of it.

        Examples:
            >>> model = Learner("shop")
            >>> model.picture(model.images()[0].id).mode
            'RGB'
        """

        def read(manifest: Manifest) -> Image.Image | None:
            if (held := self._pictures) is None or held[0] != manifest:
                table = load_images(self._workspace.folder, manifest.contents)
                held = self._pictures = manifest, table.pixels_by_id()
            pixels = held[1].get(parse_id(id) or 0)
            return None if pixels is None else Image.fromarray(read_all(pixels)[0].numpy())

        return self._workspace.folder.consistently(read)

    def erase(
        self, images: Inputs = (), *, class_name: str | None = None, dry_run: bool = False
    ) -> Erasure:
        """Take images out of every version, checkpoint and cache. This cannot be rolled back.

        Each version of a solved head becomes the model that would have come from the other images.

        Args:
            images: Ids from `images`, or the pictures in any form that `predict` takes.
            class_name: Take out this class too, with every image that it ever had.
            dry_run: Only say what would go.

        Examples:
            >>> model = Learner("shop")
            >>> model.erase(model.images()[0].id).images, len(model.images())
            (1, 9)
        """
        work, name = self._workspace, None if class_name is None else canonical(class_name)
        work.folder.manifest()  # so that a wrong path leaves no folder
        with nullcontext() if dry_run else work.writing():
            return World.current().once(partial(erase, work, images, name, self._nearest, dry_run))

    def prune(self, keep: int, *, dry_run: bool = False) -> Pruning:
        """Delete all but the last `keep` versions and the current one, and what only they held.

        Examples:
            >>> model = Learner("shop")
            >>> model.learn("photos/april").version, model.prune(keep=1).pruned
            (2, (1,))
        """
        self._workspace.require_learned()
        with nullcontext() if dry_run else self._workspace.writing():
            return World.current().once(partial(prune, self._workspace.folder, keep, dry_run))

    def rebuild(
        self, path: PathLike, data: Data | None = None, **options: Unpack[Options]
    ) -> Rebuild:
        """Make a new model from the images that this one learned. This one stays as it is.

        Args:
            path: A new or empty folder.
            data: The original photos, in any form that `learn` takes. They get this model's labels.
                Without them, the new model has only the images whose pixels this one keeps.
            **options: As for `create`. Other settings are inherited, where they still apply.

        Examples:
            >>> found = Learner("shop").rebuild("other", method="neca")
            >>> found.new.method, Learner("other").classes
            ('neca', ['class 0', 'class 1'])
        """
        runtime = self.runtime.model_dump(include={"device", "precision"})
        new = Workspace(path, **runtime, progress=self.progress)
        return rebuild(self._workspace, new, data, layers(options))

    def review(self, pile: Inputs) -> Review:
        """Label a pile of images a group at a time, or go on where an earlier review of it stopped.

        Args:
            pile: In any form that `predict` takes. The model may have no class yet.

        Examples:
            >>> with Learner("shop").review("photos/april") as review:
            ...     group = review.next()
            ...     review.label([image.id for image in group.images], group.suggestion or "lemon")
        """
        return Review(self._workspace, pile)

    def audit(
        self,
        data: Data | None = None,
        *,
        skip_unreadable: bool = False,
        image_root: PathLike | None = None,
    ) -> Audit:
        """Rank the learned images by how likely their labels are wrong, and judge each class.

        Args:
            data: What it learned, in any form that `learn` takes, so that the files are named.
            skip_unreadable: Go on without the images that cannot be read.
            image_root: The folder at which a table's paths start.

        Examples:
            >>> worst = Learner("shop").audit("photos/march").suspects[0]
            >>> answer = worst.path, worst.label, worst.looks_like
        """
        return audit_model(self._workspace, data, skip_unreadable, image_root)

    def rollback(self, to: int | None = None) -> int:
        """Make version `to` current, or else the one that the current version grew from.

        Later versions stay on disk, and `to` can name them. Returns the version's number.

        Examples:
            >>> model = Learner("shop")
            >>> model.learn("photos/april").version, model.rollback(), model.rollback(to=2)
            (2, 1, 2)
        """
        return self._workspace.folder.rollback(to)

    def export(self, path: PathLike, *, novelty: bool = True, int8: bool = False) -> float:
        """Write the current version as an ONNX file, which holds no images.

        Args:
            path: The file, which `ExportedModel` reads.
            novelty: Give it the outputs `novelty` and `unknown`, after `probabilities`.
            int8: Quantise the backbone, unless that loses over a point on the model's own images.

        Returns:
            The most that ONNX Runtime's probabilities differed from the model's in the check.

        Examples:
            >>> Learner("shop").export("shop.onnx") < 0.001
            True
        """
        folder = self._workspace.folder
        return folder.consistently(
            lambda manifest: export(folder, manifest, Path(path), novelty, int8, self.progress)
        )

    def _nearest(self, picture: Inputs) -> str:
        found = next(self.iter_predictions(picture, nearest=1, skip_unreadable=True)).nearest
        return " ".join(
            "A copy that was edited or saved again is another picture. The nearest that it holds "
            f"is {each.id}, of {each.label!r}, at a similarity of {each.similarity:.3f}."
            for each in found
        )

    def _classifier(self) -> SavedClassifier:
        folder = self._workspace.folder

        def load(manifest: Manifest) -> SavedClassifier:
            if self._loaded is None or self._loaded.manifest != manifest:
                self._loaded = open_classifier(folder, manifest, "torch", self.runtime)
            return self._loaded

        return folder.consistently(load)


def _names(first: str | Iterable[str], more: Iterable[str]) -> tuple[str, ...]:
    one = isinstance(first, str | bytes) or not isinstance(first, Iterable)
    return tuple(dict.fromkeys(map(canonical, [*([first] if one else first), *more])))
