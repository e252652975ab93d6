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
    """The answer for one image.

    Attributes:
        path: Its file, or "image N" if it was not given as one.
        label: The likeliest class.
        probability: That class's.
        top: It and the runners-up that were asked for, each with a `label` and a `probability`.
        novelty: A number that rises as the image is less like every known class.
        unknown: Whether that is above the model's cut, so that it is probably none of them.

    Examples:
        >>> from evenhand import Learner
        >>> found = Learner("shop").predict("photos/test", top=2)[0]
        >>> len(dict(found.top))
        2
    """

    path: str
    label: str
    probability: float
    top: tuple[Guess, ...]
    novelty: float = 0.0
    unknown: bool = False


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
