"""Measuring a saved version on labelled images."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from evenhand.core import MODEL, State
from evenhand.data.examples import Examples
from evenhand.data.ingest import Ingested, labelled
from evenhand.data.reader import Reader, only_known
from evenhand.engine import Engine, Hardware
from evenhand.engine.inference import embed
from evenhand.errors import DataError, EvenhandWarning, warn
from evenhand.evaluation.diagnosis import diagnosed
from evenhand.evaluation.evaluation import Evaluation
from evenhand.evaluation.mistakes import Mistakes, calibration_error
from evenhand.evaluation.unknown import UnknownScores
from evenhand.inference import eager
from evenhand.inference.backends import SavedClassifier
from evenhand.inference.classifier import Batch
from evenhand.inference.prediction import Marks
from evenhand.sources import Source
from evenhand.sources.source import Selection
from evenhand.store.checkpoints import Checkpoints
from evenhand.store.recognising import known_ids
from evenhand.store.states import load_images, load_network


class LearnedImagesWarning(EvenhandWarning):
    """Some of the images that a model is tested on are among those that it learned."""


@torch.no_grad()
def evaluate(
    model: SavedClassifier,
    source: Source,
    reader: Reader,
    hardware: Hardware,
    feature_cache: Checkpoints | None,
    *,
    every_network: bool,
    diagnose: bool,
    batch_size: int | None,
    unknown: bool,
) -> Evaluation:
    """`model` must be on PyTorch, for the read-outs that it does not predict by."""
    source, strangers = _apart(source, model.classes, unknown)
    frozen = model.manifest.settings["recipe"]["unfreeze"] == 0
    cache, diagnosis = feature_cache if frozen else None, None
    options = (batch_size, reader.skip_unreadable, reader.progress)
    if diagnose or cache:  # both take all the images at once
        examples, images = _featured(model, source, reader, hardware, cache, batch_size)
        if diagnose:
            with hardware.without_tf32():
                diagnosis = diagnosed(model, examples, frozen)
        batches, names = _in_batches(model, examples, images.origins), images.labels
    else:
        batches, names = model.batches(source, *options, ids=True), [*source.labels]
    result, found = _examine(model, batches, names, hardware, every_network)
    learned = _learned(model, source, found)
    result = replace(result, diagnosis=diagnosis, learned=learned)
    if strangers is None:
        return result
    if cache:
        examples, images = _featured(model, strangers, reader, hardware, cache, batch_size)
        batches = _in_batches(model, examples, images.origins)
    else:
        batches = model.batches(strangers, *options)
    theirs = [each.answers[1:3] for each in batches]
    novelty, rejected = map(np.concatenate, zip(*theirs, strict=True))
    scores = UnknownScores.of(found["novelty"], found["unknown"], novelty, rejected)
    return replace(result, unknown=scores)


def _featured(
    model: SavedClassifier,
    source: Source,
    reader: Reader,
    hardware: Hardware,
    cache: Checkpoints | None,
    batch_size: int | None,
) -> tuple[Examples, Ingested]:
    assert model.network is not None
    images = reader.read(source, model.network.preprocessing)
    examples = labelled(images, [*dict.fromkeys([*model.classes, *images.labels])])
    if cache:
        engine = Engine(hardware, 0, cache, reader.progress)
        features = engine.with_features(State({MODEL: model.network}), examples).features
    else:
        with reader.progress.track("predicting", len(examples)) as advance:
            features = embed(model.network, images.pixels, hardware, advance, batch_size)
    assert features is not None
    return replace(examples, features=features.to(hardware.device)), images


def _examine(
    model: SavedClassifier,
    batches: Iterable[Batch],
    names: Sequence[str],
    hardware: Hardware,
    every_network: bool,
) -> tuple[Evaluation, dict[str, NDArray[Any]]]:
    """With what was found of each image. `names` are the classes of the batches' rows."""
    network, contents, classes = model.network, model.manifest.contents, model.classes
    assert network is not None
    beside = {
        name: hardware.place(load_network(model.folder, contents, name))
        for name in contents.networks
        if every_network and name != MODEL
    }
    label_of = {name: label for label, name in enumerate(classes)}
    mistakes = Mistakes(classes, network.preprocessing.size)
    columns, guesses = defaultdict[str, list[Any]](list), defaultdict[str, list[int]](list)
    for batch in batches:
        answers, labels = batch.answers, np.array([label_of[names[row]] for row in batch.rows])
        ranked, features = answers.ranked(5), torch.from_numpy(answers.features)
        mistakes.add(batch, labels)
        for name, values in {
            "ids": batch.ids,
            "paths": np.array(batch.paths, object),
            "labels": labels,
            "right": ranked[:, 0] == labels,
            "top5": (ranked == labels[:, None]).any(axis=1),
            "probability": answers.probabilities.max(axis=1),
            "novelty": answers.novelty,
            "unknown": answers.unknown,
        }.items():
            columns[name].append(values)
        for name in network.readouts:
            scores = network.scores(features.to(hardware.device), name)
            guesses[name] += scores.argmax(dim=1).tolist()
        for name, other in beside.items():
            theirs = eager.answers(other, "cnn", eager.features(other, hardware, batch.pixels))
            guesses[name] += theirs.ranked(1)[:, 0].tolist()
    found = {name: np.concatenate(parts) for name, parts in columns.items()}

    def counted(right: Marks) -> Evaluation:
        images, correct = Counter(found["labels"]), Counter(found["labels"][right])
        return Evaluation(
            {classes[label]: images[label] for label in sorted(images)},
            {classes[label]: correct[label] for label in sorted(images)},
        )

    own = counted(found["right"])
    readouts = {name: counted(found["labels"] == each) for name, each in guesses.items()}
    return replace(
        own,
        readouts=readouts | {contents.readout: own},
        top5=counted(found["top5"]),
        confusions=mistakes.confusions(),
        calibration_error=calibration_error(found["probability"], found["right"]),
    ), found


def _in_batches(model: SavedClassifier, examples: Examples, paths: list[str]) -> Iterator[Batch]:
    for rows in torch.arange(len(examples)).split(model.batch_size):
        some, numbers = examples[rows].loaded(), rows.tolist()
        assert isinstance(some.pixels, torch.Tensor)
        assert some.features is not None
        answers, named = model.head(some.features.numpy(force=True)), [paths[n] for n in numbers]
        yield Batch(numbers, named, some.pixels.numpy(), some.ids.tolist(), answers)


def _learned(model: SavedClassifier, source: Source, found: dict[str, NDArray[Any]]) -> int:
    """How many of the images the model has learned. It warns of any."""
    contents, ids = model.manifest.contents, torch.from_numpy(found["ids"])
    table = load_images(model.folder, contents)
    named = Ingested(torch.empty(0), ids, [], found["paths"].tolist(), [])
    ids = known_ids(named, source, table, contents.former_preprocessing)
    learned = torch.isin(ids, table.for_training().ids).numpy()
    if count := int(learned.sum()):
        rest = found["right"][~learned]
        told = f" On the other {len(rest):,} it gets {rest.mean():.1%} right." if len(rest) else ""
        warn(
            f"The model has learned {count:,} of these {len(ids):,} images, which flatters its "
            f"accuracy.{told} Test it on images that it was not trained on.",
            LearnedImagesWarning,
        )
    return count


def _apart(source: Source, classes: Sequence[str], unknown: bool) -> tuple[Source, Source | None]:
    """The images of `classes`, and with `unknown` the rest."""
    known = set(classes)
    theirs = [row for row, name in enumerate(source.labels) if name not in known]
    if unknown and not theirs:
        raise DataError(
            "--unknown needs images of a class that the model has not learned. Add some."
        )
    if not unknown or len(theirs) == len(source):
        return only_known(source, classes), None
    ours = [row for row, name in enumerate(source.labels) if name in known]
    return Selection(source, ours), Selection(source, theirs)
