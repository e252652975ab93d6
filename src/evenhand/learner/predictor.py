"""One saved version, ready to predict."""

import time
from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import replace

import torch
from torch import Tensor

from evenhand._out_of_memory import explaining_memory
from evenhand.core import MODEL, State
from evenhand.data.examples import Examples
from evenhand.data.ingest import Ingested
from evenhand.data.sources import Data, Inputs, Source, open_unlabelled
from evenhand.engine import Engine, Hardware
from evenhand.engine.inference import _batch_size, embed
from evenhand.errors import ModelError, SettingsError
from evenhand.learner._tally import Examination, Tally
from evenhand.learner._training import labelled
from evenhand.learner.diagnosis import Diagnosis, feature_shift, head_norms, mean_logits, sharpness
from evenhand.learner.evaluation import Evaluation
from evenhand.learner.prediction import Prediction, predictions
from evenhand.learner.reading import Reader, only_known
from evenhand.nets.network import Network
from evenhand.progress import SILENT, Progress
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

    def predict(self, inputs: Inputs, top: int, reader: Reader) -> list[Prediction]:
        return list(self.stream(open_unlabelled(inputs), top, reader))

    def stream(
        self, source: Source, top: int, reader: Reader, batch_size: int | None = None
    ) -> Iterator[Prediction]:
        size = self._batch_size(batch_size)
        with _explaining_memory(size):
            for images in reader.batches(source, self.network.preprocessing, size):
                with torch.no_grad():
                    features = self._features(self.network, images, size)
                    scores = self.network.scores(features, self.contents.readout)
                yield from predictions(scores, images.origins, self.contents.classes, top)

    def evaluate(
        self,
        data: Data,
        reader: Reader,
        every_network: bool,
        diagnose: bool,
        batch_size: int | None = None,
    ) -> Evaluation:
        classes, view = self.contents.classes, self.network.preprocessing
        source, size = only_known(reader.open(data), classes), self._batch_size(batch_size)
        own = Examination(self.network, classes, self.contents.readout)
        names = [name for name in self.contents.networks if every_network and name != MODEL]
        others = {name: Tally(self._load(name), classes, "cnn") for name in names}
        with _explaining_memory(size):
            # A diagnosis goes back to the images, and the cache holds whole classes' features.
            whole = diagnose or self.cache is not None
            for images in (
                [reader.read(source, view)] if whole else reader.batches(source, view, size)
            ):
                progress = reader.progress if whole else SILENT
                own.add(features := self._features(self.network, images, size, progress), images)
                for other in others.values():
                    other.add(self._features(other.network, images, size, progress), images.labels)
            found = self._diagnosis(labelled(images, classes), features) if diagnose else None
        result, beside = (
            own.evaluation(),
            {name: each.evaluation() for name, each in others.items()},
        )
        return replace(result, readouts={**result.readouts, **beside}, diagnosis=found)

    def _batch_size(self, given: int | None) -> int:
        if given is not None and given < 1:
            raise SettingsError(f"Bad --batch-size {given}. Give 1 or more.")
        return given or _batch_size(self.network, self.hardware)

    def _diagnosis(self, images: Examples, features: Tensor) -> Diagnosis:
        network, contents, started = self.network, self.contents, time.monotonic()
        kept = (contents.memory, contents.calibration)
        parts = (contents.networks[MODEL], *contents.statistics)
        files = [
            *(f for each in parts for f in each.files),
            *(f for each in kept for f in each.files),
        ]
        stored = sum(map(self.folder.size_of, {*files, *contents.extras.values()}))
        return Diagnosis(
            head_norms(network),
            mean_logits(network, features, contents.boundaries),
            feature_shift(network, features, images.labels),
            sharpness(network, images, features if self.frozen else None),
            stored + sum(each.nbytes for each in kept),
            time.monotonic() - started,
        )

    def _load(self, name: str) -> Network:
        return self.hardware.place(load_network(self.folder, self.contents, name))

    def _features(
        self, network: Network, images: Ingested, batch_size: int, progress: Progress = SILENT
    ) -> Tensor:
        if self.cache is None or not images.labels:
            with progress.track("predicting", len(images.pixels)) as advance:
                return embed(network, images.pixels, self.hardware, advance, batch_size)
        engine, state = Engine(self.hardware, 0, self.cache, progress), State({MODEL: network})
        examples = labelled(images, sorted(set(images.labels)))
        return engine.features(state, engine.with_features(state, examples))


def _explaining_memory(batch_size: int) -> AbstractContextManager[None]:
    return explaining_memory("predicting", f"Lower --batch-size, which was {batch_size}.")
