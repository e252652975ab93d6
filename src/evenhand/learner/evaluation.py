"""What `Learner.evaluate` returns. Accuracies are percentages."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import torch
from torch import Tensor

from evenhand.data.ingest import Ingested
from evenhand.learner.diagnosis import Diagnosis
from evenhand.learner.mistakes import Confusion, calibration_error, confusions
from evenhand.nets.network import Network, Readout

ROWS_AT_ONCE = 1024  # bounds the table of scores when there are many classes


@dataclass(frozen=True)
class Evaluation:
    """Counts by class name, for the classes that had images.

    `readouts` holds the same for each way that the model can predict, and `top5` for the right
    class being among the five likeliest. `confusions` and `calibration_error` are of the model's
    own way.
    """

    images: Mapping[str, int]
    correct: Mapping[str, int]
    readouts: Mapping[str, "Evaluation"] = field(default_factory=dict, repr=False)
    top5: "Evaluation | None" = field(default=None, repr=False)
    confusions: Sequence[Confusion] = field(default=(), repr=False)
    calibration_error: float | None = field(default=None, repr=False)
    diagnosis: Diagnosis | None = field(default=None, repr=False)

    @property
    def accuracy(self) -> float:
        return 100 * sum(self.correct.values()) / sum(self.images.values())

    @property
    def per_class(self) -> dict[str, float]:
        return {name: 100 * self.correct[name] / count for name, count in self.images.items()}

    def images_of(self, classes: Iterable[str]) -> int:
        return sum(self.images.get(name, 0) for name in classes)

    def accuracy_on(self, classes: Sequence[str]) -> float | None:
        """Over the images of `classes`, still predicting among all. None if there are none."""
        count = self.images_of(classes)
        return 100 * sum(self.correct.get(name, 0) for name in classes) / count if count else None


@torch.no_grad()
def score(
    network: Network, features: Tensor, labels: Sequence[str], classes: Sequence[str], by: Readout
) -> Evaluation:
    """The evaluation under the read-out `by`, with every read-out's in its `readouts`."""
    totals = Counter(labels)
    images = {name: totals[name] for name in classes if name in totals}

    def among_best(count: int, readout: Readout) -> Evaluation:
        best = [
            network.scores(rows, readout).topk(min(count, len(classes))).indices
            for rows in features.split(ROWS_AT_ONCE)
        ]
        pairs = zip(labels, torch.cat(best).tolist(), strict=True)
        hits = Counter(label for label, found in pairs if label in (classes[i] for i in found))
        return Evaluation(images, {name: hits[name] for name in images})

    readouts: dict[str, Evaluation] = {name: among_best(1, name) for name in network.readouts}
    return replace(readouts[by], readouts=readouts, top5=among_best(5, by))


@torch.no_grad()
def examine(
    network: Network, features: Tensor, images: Ingested, classes: Sequence[str], by: Readout
) -> Evaluation:
    """`score`, with the mistakes."""
    best = [network.scores(rows, by).softmax(1).max(1) for rows in features.split(ROWS_AT_ONCE)]
    probabilities, answers = (torch.cat(parts).cpu() for parts in zip(*best, strict=True))
    predicted = [classes[answer] for answer in answers.tolist()]
    right = torch.tensor([a == b for a, b in zip(predicted, images.labels, strict=True)])
    return replace(
        score(network, features, images.labels, classes, by),
        confusions=confusions(images, predicted, probabilities.tolist()),
        calibration_error=calibration_error(probabilities, right),
    )
