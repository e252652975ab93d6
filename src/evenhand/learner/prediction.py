"""What `Learner.predict` returns."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from torch import Tensor


class Guess(NamedTuple):
    label: str
    probability: float


@dataclass(frozen=True)
class Prediction:
    """The likeliest class of one image. `top` holds it and the runners-up that were asked for."""

    path: str
    label: str
    probability: float
    top: tuple[Guess, ...]


def predictions(
    scores: Tensor, paths: Sequence[str], classes: Sequence[str], top: int
) -> list[Prediction]:
    best = scores.softmax(dim=1).topk(min(top, len(classes)))
    found = []
    for path, indices, values in zip(
        paths, best.indices.tolist(), best.values.tolist(), strict=True
    ):
        guesses = tuple(Guess(classes[i], p) for i, p in zip(indices, values, strict=True))
        found.append(Prediction(path, *guesses[0], top=guesses))
    return found
