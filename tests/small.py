"""Small models, tasks and folders of photos."""

import io
import json
import re
from contextlib import nullcontext, redirect_stdout
from dataclasses import replace

import numpy as np
import torch
from PIL import Image

from evenhand import Learner, ModelError
from evenhand.cli.app import app
from evenhand.data.ids import picture_id, shown_id
from evenhand.engine import Engine, Hardware
from evenhand.extend import (
    MODEL,
    Backbone,
    Batch,
    EditContext,
    Examples,
    Network,
    Outputs,
    Preprocessing,
    Recipe,
    State,
    Task,
)
from evenhand.store.folder import ModelFolder
from evenhand.store.states import load_state
from evenhand.testing import RECIPE, swatches
from evenhand.update.draft import task_from_labels

CPU = Hardware(torch.device("cpu"), "fp32")
QUICK = RECIPE | {"recipe.first.epochs": 2, "recipe.min_steps": 0}
SOLVED = ("lda", "ridge", "simplecil", "fecam")
OF_TRAINING = re.compile(r"epochs|min_steps|lr$|augment|decay|milestones|warmup")
QUICK_FLAGS = [word for key, value in QUICK.items() for word in ("--set", f"{key}={value}")]


def learner(path, method="neca", tasks=(), **settings):
    """A model of 8 px that has learned `tasks`, each a count of swatches by class."""
    given = QUICK | {key.replace("__", "."): value for key, value in settings.items()}
    if method in SOLVED and given.get("recipe.unfreeze") == 0:
        given = {key: value for key, value in given.items() if not OF_TRAINING.search(key)}
    model = Learner.create(path, method=method, settings=given, progress=False, precision="fp32")
    for number, counts in enumerate(tasks):
        model.learn(swatches(counts, seed=number))
    return model


def photos(folder, counts, seed=0, names=None):
    """Save swatches as a folder for each class."""
    for number, (image, label) in enumerate(zip(*swatches(counts, seed), strict=True)):
        home = folder / (names or {}).get(label, label)
        home.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(home / f"{number}.png")
    return folder


def task(images, exemplars=None, boundaries=(), **recipe):
    return Task(Recipe(**recipe), boundaries, images, exemplars or (0,) * len(images))


class Features(Backbone):
    """Stands for a frozen backbone whose features the test supplies."""

    def __init__(self, width):
        super().__init__()
        self.width, self.preprocessing = width, Preprocessing(size=8, resize=8)

    def forward(self, images):
        raise AssertionError("The features were given.")

    def structure(self):
        return {}

    def blocks(self):
        return []


def examples(features, labels):
    features = torch.as_tensor(features, dtype=torch.float32)
    return Examples(torch.as_tensor(labels), torch.randint(2**62, (len(features),)), None, features)


def network(head, width=2, **values):
    """`head` over given features, with some of its tensors set."""
    made = Network(Features(width), head, classes=head(torch.ones(1, width)).shape[1])
    for name, value in values.items():
        getattr(head, name).data.copy_(torch.tensor(value))
    return made


def edit(stage, model, facts, data=None, state=None):
    state = state or State({MODEL: model})
    with torch.no_grad():
        stage(EditContext(state, facts, data, lambda given, network=MODEL: given.features))
    return state


def batch(logits, labels, *, features=None, taught=None, counts=(), n_old=0, model=None, **more):
    logits = torch.as_tensor(logits, dtype=torch.float32)
    features = None if features is None else torch.as_tensor(features, dtype=torch.float32)
    student = Outputs(logits, features)
    teacher = taught and replace(student, **{k: torch.tensor(v) for k, v in taught.items()})
    return Batch(model, student, torch.tensor(labels), torch.tensor(counts), n_old, teacher, **more)


class NoCheckpoints:
    def claim(self, key):
        return nullcontext()

    def load(self, key):
        return None

    def save(self, key, checkpoint):
        pass


def run_task(strategy, state, data):
    """One task in memory, with the classes named by their numbers."""
    facts = task_from_labels(strategy, state, [f"{label:03}" for label in data.labels.tolist()])
    Engine(CPU, 0, NoCheckpoints()).run(strategy.plan(facts), facts, state, data)
    new = [f"{label:03}" for label in range(facts.n_old, facts.n_classes)]
    state.class_table = state.class_table.add(new).end_task()


def state_of(model, version=None):
    folder = ModelFolder(model.path)
    return load_state(folder, folder.manifest(version).contents)


def damage(path):
    """The lines in which `evenhand info --verify` names a damaged file."""
    try:
        with redirect_stdout(io.StringIO()):
            app(["info", str(path), "--verify"], standalone_mode=False)
    except ModelError as error:
        return str(error).splitlines()
    return []


def contents(path, version=None):
    """What the manifest of a version that was never rewritten lists."""
    version = version or Learner(path).version
    return json.loads((path / "versions" / f"{version}.json").read_bytes())["contents"]


LOOKS = np.random.default_rng(99).normal(size=(12, 8, 8, 3))


class Pixels(Backbone):
    """Its features are the picture, so a test knows what it can tell apart."""

    kind, width, pretrained = "pixels", 8 * 8 * 3, True

    def __init__(self, preprocessing):
        super().__init__()
        self.preprocessing = preprocessing

    def forward(self, images):
        return images.flatten(1), ()

    def structure(self):
        return {"kind": self.kind}

    def blocks(self):
        return []


def bursts(classes, seed, count=5, length=6, light=3.5):
    """Each burst has a light of its own, which by default hides much of the class."""
    random = np.random.default_rng(seed)
    labels = np.repeat(list(classes), count * length)
    lights = random.normal(size=(len(labels) // length, 8, 8, 3)).repeat(length, axis=0)
    values = LOOKS[labels] + light * lights + 0.3 * random.normal(size=lights.shape)
    return (118 + 10 * values).clip(0, 255).astype(np.uint8), [f"c{c:02}" for c in labels]


def stills(classes, seed, count=10):
    """Images of classes that are easy to tell apart."""
    return bursts(classes, seed, count, length=1, light=0.5)


def id_of(image):
    """What `images` calls an array."""
    return shown_id(picture_id(image))


def answers(model, images):
    """A row for each image: the probabilities by name, the novelty, and whether it is unknown."""
    found = model.predict(images, top=len(model.classes))
    return np.array([[*(p for _, p in sorted(it.top)), it.novelty, it.unknown] for it in found])
