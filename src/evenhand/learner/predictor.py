"""One saved version, ready to predict."""

import time
from dataclasses import replace

import torch
from torch import Tensor

from evenhand.core import MODEL, State
from evenhand.data.examples import Examples
from evenhand.data.ingest import Ingested
from evenhand.data.sources import Data, Inputs, open_unlabelled
from evenhand.engine import Engine, Hardware
from evenhand.engine.inference import embed
from evenhand.errors import ModelError
from evenhand.learner.diagnosis import Diagnosis, feature_shift, head_norms, mean_logits, sharpness
from evenhand.learner.evaluation import Evaluation, examine, score
from evenhand.learner.lesson import labelled
from evenhand.learner.prediction import Prediction, predictions
from evenhand.learner.reading import Reader, only_known
from evenhand.nets.network import Network
from evenhand.progress import Progress
from evenhand.store.checkpoints import Checkpoints
from evenhand.store.folder import ModelFolder
from evenhand.store.manifest import Manifest
from evenhand.store.states import load_network


class Predictor:
    def __init__(
        self, folder: ModelFolder, manifest: Manifest, hardware: Hardware, cache: Checkpoints | None
    ) -> None:
        if not manifest.version:
            raise ModelError(f"{folder.path} has learned nothing yet. Teach it with `learn` first.")
        self.folder, self.contents, self.hardware = folder, manifest.contents, hardware
        self.frozen = manifest.settings["recipe"]["unfreeze"] == 0
        self.cache = cache if self.frozen else None
        self.network = self._load(MODEL)

    @torch.no_grad()
    def predict(self, inputs: Inputs, top: int, reader: Reader) -> list[Prediction]:
        images = reader.read(open_unlabelled(inputs), self.network.preprocessing)
        features = self._features(self.network, images, reader.progress)
        scores = self.network.scores(features, self.contents.readout)
        return predictions(scores, images.origins, self.contents.classes, top)

    def evaluate(
        self, data: Data, reader: Reader, every_network: bool, diagnose: bool
    ) -> Evaluation:
        classes = self.contents.classes
        images = reader.read(only_known(reader.open(data), classes), self.network.preprocessing)
        features = self._features(self.network, images, reader.progress)
        own = examine(self.network, features, images, classes, self.contents.readout)

        def scored(network: Network) -> Evaluation:
            features = self._features(network, images, reader.progress)
            return score(network, features, images.labels, classes, "cnn")

        others = [name for name in self.contents.networks if every_network and name != MODEL]
        further = {name: scored(self._load(name)) for name in others}
        found = self._diagnosis(labelled(images, classes), features) if diagnose else None
        return replace(own, readouts={**own.readouts, **further}, diagnosis=found)

    def _diagnosis(self, images: Examples, features: Tensor) -> Diagnosis:
        network, contents, started = self.network, self.contents, time.monotonic()
        needed = contents.networks[MODEL].files + contents.memory.files + contents.calibration.files
        return Diagnosis(
            head_norms(network),
            mean_logits(network, features, contents.boundaries),
            feature_shift(network, features, images.labels),
            sharpness(network, images, features if self.frozen else None),
            sum(map(self.folder.size_of, {*needed, *contents.extras.values()})),
            time.monotonic() - started,
        )

    def _load(self, name: str) -> Network:
        return self.hardware.place(load_network(self.folder, self.contents, name))

    def _features(self, network: Network, images: Ingested, progress: Progress) -> Tensor:
        if self.cache is None or not images.labels:
            with progress.track("predicting", len(images.pixels)) as advance:
                return embed(network, images.pixels, self.hardware, advance)
        engine, state = Engine(self.hardware, 0, self.cache, progress), State({MODEL: network})
        examples = labelled(images, sorted(set(images.labels)))
        return engine.features(state, engine.with_features(state, examples))
