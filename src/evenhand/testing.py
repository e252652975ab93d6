"""The suite that every method passes, ours and other people's."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from evenhand.config.overrides import Overrides
from evenhand.core import Method, Plugin
from evenhand.learner import Learner
from evenhand.progress import Advance, Progress
from evenhand.store.folder import ModelFolder
from evenhand.store.manifest import Contents
from evenhand.strategy import Strategy, register

SIZE = 8
STEPS = 8  # of an epoch
RECIPE = {
    "recipe.backbone": "resnet14",
    "recipe.image_size": SIZE,
    "recipe.epochs": 2,
    "recipe.min_steps": 2 * STEPS,
    "recipe.first.epochs": 5,
    "recipe.batch_size": 16,
    "recipe.lr": 0.05,
    "recipe.memory": 24,
    "recipe.augment": ["flip"],
}
# Images of each class, by task: uneven classes, then a lone one, then an old one among the new.
TASKS = [{0: 60, 1: 40, 2: 30}, {3: 20, 4: 4}, {5: 12}, {0: 10, 6: 10}]


def check_method(
    method: str | type[Method] | type[Plugin],
    *,
    host: str = "er",
    settings: Overrides | None = None,
    export: bool = False,
) -> None:
    """Take a method through four small, uneven tasks, and raise AssertionError if it misbehaves.

    `method` is a spec, a method's class, or a plug-in's class, which is attached to `host`. It must
    learn its first task, keep to the memory, go on from its saved files, give one result for one
    seed, and resume to the result of an unbroken run. With `export` it must also survive ONNX.
    """
    if not isinstance(method, str):
        register(method)
        method = method.name if issubclass(method, Method) else f"{host}+{method.name}"
    given = Strategy.create({"spec": method, **RECIPE}, settings or {}).settings()
    with tempfile.TemporaryDirectory() as scratch:
        unbroken, broken = Path(scratch, "unbroken"), Path(scratch, "broken")
        for number in range(len(TASKS)):
            _learn(unbroken, number, given)
            _check_version(unbroken, number, Strategy.restore(given))
        for number in range(2):
            for steps in (STEPS + 2, 2 * STEPS + 2):  # within an epoch, and in any later stage
                with suppress(_Interruption):
                    _learn(broken, number, given, _Interrupting(budget=[steps]))
            _learn(broken, number, given)
            _require(
                _contents(broken, number + 1) == _contents(unbroken, number + 1),
                f"An interrupted task {number + 1} ended unlike an unbroken one. Take randomness "
                "from torch's default generator, and keep what is learned in the state.",
            )
        if export:
            Learner(unbroken, device="cpu").export(Path(scratch, "model.onnx"))


def swatches(counts: dict[int, int], seed: int) -> tuple[NDArray[np.uint8], list[str]]:
    """Noisy images in the colours of a cube's corners, one for each of up to eight classes."""
    labels = np.repeat(list(counts), list(counts.values()))
    colours = 60 + 135 * (labels[:, None] >> np.arange(3) & 1)
    noise = np.random.default_rng(seed).integers(-50, 50, (len(labels), SIZE, SIZE, 3))
    return (colours[:, None, None] + noise).astype(np.uint8), [f"class {c}" for c in labels]


def _learn(path: Path, number: int, settings: Overrides, progress: Progress | bool = False) -> None:
    """With a new `Learner`, so that nothing but the folder carries over."""
    learner = Learner(path, device="cpu", precision="fp32", progress=progress)
    learner.learn(swatches(TASKS[number], seed=number), settings=None if number else settings)


def _check_version(path: Path, number: int, strategy: Strategy) -> None:
    learner, known = Learner.load(path, device="cpu", progress=False), _classes(TASKS[: number + 1])
    images, labels = swatches(dict.fromkeys(known, 5), seed=99)
    for found in learner.predict(images, top=len(known)):
        total = sum(guess.probability for guess in found.top)
        _require(
            len(found.top) == len(known) and abs(total - 1) < 1e-4,
            f"After task {number + 1} there is not one probability for each class. "
            "Begin the plan with Grow().",
        )
    if number == 0:
        accuracy = learner.evaluate((images, labels)).accuracy
        _require(
            accuracy >= 80, f"It tells three plain colours apart only {accuracy:.0f}% of times."
        )
    info, method = learner.info(), strategy.method
    _require(method.keeps_images or not info.holds_images, "It keeps images, but says it does not.")
    _require(
        method.keeps_exemplars == (info.exemplars > 0),
        f"It has {info.exemplars} exemplars, but keeps_exemplars is {method.keeps_exemplars}.",
    )
    budget = strategy.recipe.quota(len(known)) * len(known)
    _require(
        info.exemplars + info.calibration <= budget or method.name == "joint",
        f"It keeps more than the {budget} images that there is room for. Use task.quota.",
    )


def _classes(tasks: Sequence[dict[int, int]]) -> list[int]:
    return sorted({label for task in tasks for label in task})


def _contents(path: Path, version: int) -> Contents:
    """Files are named by their checksums, so equal contents mean equal tensors."""
    return ModelFolder(path).manifest(version).contents


def _require(holds: bool, otherwise: str) -> None:
    if not holds:
        raise AssertionError(otherwise)


class _Interruption(BaseException):
    pass


@dataclass(frozen=True, kw_only=True)
class _Interrupting(Progress):
    """Stops training after the number of steps in `budget`."""

    budget: list[int]

    @contextmanager
    def track(self, description: str, total: int) -> Iterator[Advance]:
        def advance(amount: int = 1, note: str = "") -> None:
            self.budget[0] -= description.endswith("stage")
            if self.budget[0] <= 0:
                raise _Interruption

        yield advance
