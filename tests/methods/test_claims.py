"""What the methods are for, on real images: two short tasks of Fashion-MNIST at 8 px.

Each test asks for more than is left of a method without its key term, or compares the method with
that remainder.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
import pytest
from torch import nn

from evenhand import Learner, load_dataset, register
from evenhand.extend import Backbone

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("own_registry")]

SEED = 0
RECIPE = {
    "backbone": "perceptron",
    "image_size": 8,
    "mean": (0.286,) * 3,
    "std": (0.353,) * 3,
    "batch_size": 32,
    "augment": (),
    "memory_per_class": 10,
    "hold_back": 0,
}
# Two tasks, each as training images by class, and their recipe. The new classes resemble old ones,
# as coats do pullovers, so that a bias costs accuracy.
PROTOCOLS = {
    "firm start": (
        dict.fromkeys([0, 1, 2, 5, 7, 8], 100),
        dict.fromkeys([4, 9], 150),
        {"first.epochs": 8, "first.lr": 0.1, "epochs": 5, "lr": 0.05},
    ),
    # In so few steps the second task overrides the first only if it trains harder. Otherwise
    # fine-tuning does not forget, WA has little to align, and NeCa can overshoot.
    "gentle start": (
        dict.fromkeys([0, 1, 2, 5, 7, 8], 100),
        dict.fromkeys([4, 9], 200),
        {"first.epochs": 6, "first.lr": 0.03, "epochs": 5, "lr": 0.1},
    ),
    # Nothing ties the levels of separate softmaxes together. They come out alike if the tasks are,
    # and if short features keep the rows' random start from deciding them.
    "like tasks": (
        dict.fromkeys([0, 1, 5, 8], 100),
        dict.fromkeys([2, 3, 7, 9], 100),
        {"first.epochs": 5, "epochs": 4, "lr": 0.1, "feature_norm": 3, "memory_per_class": 5},
    ),
}


class Perceptron(Backbone):
    """The bias lies in the head, so it shows over any backbone that learns."""

    kind, width = "perceptron", 64

    def __init__(self, preprocessing):
        super().__init__()
        self.preprocessing = preprocessing
        self.layers = nn.Sequential(nn.Flatten(), nn.Linear(192, 64), nn.BatchNorm1d(64), nn.ReLU())

    def forward(self, images):
        return self.layers(images), ()

    def structure(self):
        return {"kind": self.kind}

    def blocks(self):
        return [[self.layers]]


class Result(NamedTuple):
    accuracy: float
    old: float
    new: float

    @property
    def gap(self):
        return self.new - self.old


def pick(split, counts):
    rows = np.concatenate([np.flatnonzero(split.labels == c)[:n] for c, n in counts.items()])
    return split.images[rows], [str(label) for label in split.labels[rows]]


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """Train a spec when a test first asks for it. Specs share a first task where they can."""
    data, checkpoints = load_dataset("fashion-mnist-sample"), tmp_path_factory.mktemp("checkpoints")

    @cache
    def train(spec, protocol="firm start", **settings):
        register(Perceptron)
        *tasks, recipe = PROTOCOLS[protocol]
        given = {f"recipe.{key}": value for key, value in (RECIPE | recipe).items()}
        given |= {key.replace("__", "."): value for key, value in settings.items()}
        model = Learner(
            tmp_path_factory.mktemp("model"), device="cpu", precision="fp32", progress=False
        )
        model.learn(
            pick(data.train, tasks[0]),
            checkpoints=checkpoints,
            method=spec,
            seed=SEED,
            settings=given,
        )
        model.learn(pick(data.train, tasks[1]), checkpoints=checkpoints)
        found = model.evaluate(pick(data.test, dict.fromkeys(tasks[0] | tasks[1], 100)))
        return Result(found.accuracy, *(found.accuracy_on([*map(str, task)]) for task in tasks))

    return train


def test_replay_beats_finetuning(trained):
    replay, finetuning = trained("er", "gentle start"), trained("finetune", "gentle start")
    assert replay.accuracy > finetuning.accuracy + 10


def test_neca_beats_replay_with_or_without_distillation(trained):
    neca = trained("neca", "gentle start")
    assert neca.accuracy > trained("er", "gentle start").accuracy + 5
    assert neca.accuracy > trained("neca", "gentle start", method__mu=0).accuracy + 4


def test_neca_levels_old_and_new_classes(trained):
    assert abs(trained("neca", "gentle start").gap) < 20 < trained("er", "gentle start").gap


@pytest.mark.parametrize(
    ("spec", "settings"),
    [
        pytest.param("icarl", {}, id="icarl"),
        pytest.param("der", {}, id="der"),
        # By default the fit would have one image of each class, and the fine-tune a dozen steps.
        pytest.param("bic", {"method__validation": 0.3}, id="bic"),
        pytest.param("eeil", {"method__balance_length": 3}, id="eeil"),
    ],
)
def test_a_correction_takes_away_most_of_the_new_classes_lead(trained, spec, settings):
    # Without its correction each of these keeps four fifths of the lead, or more.
    gap = trained("er").gap
    assert -gap < trained(spec, **settings).gap < gap / 2


def test_balance_narrows_the_gap_of_replay(trained):
    # A fit on the default's two images of each class is noisy.
    assert abs(trained("er+balance", balance__per_class=4).gap) < trained("er").gap - 5


def test_fc_narrows_the_gap_of_replay(trained):
    # At lam = 0 a margin remains, the log of the number of old classes. With so few new images the
    # default adds little to it.
    calibrated, remainder = trained("er+fc", fc__lam=1), trained("er+fc", fc__lam=0)
    assert abs(calibrated.gap) < min(trained("er").gap, remainder.gap) - 5


def test_aligning_the_weights_narrows_the_gap_of_replay(trained):
    # Without distillation WA trains just as ER does, so all of the difference is the aligning.
    aligned = trained("wa", "gentle start", method__distillation=0)
    assert abs(aligned.gap) < trained("er", "gentle start").gap - 1


def test_separate_softmaxes_take_away_most_of_the_new_classes_lead(trained):
    # They tend to overshoot. Under one softmax, SS-IL's batches and distillation leave a third.
    gap = trained("er", "like tasks").gap
    assert -gap * 2 / 3 < trained("ssil", "like tasks").gap < gap / 4
