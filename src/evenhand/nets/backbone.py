"""What the rest of the library needs from a feature extractor."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from torch import Tensor, nn

from evenhand.config import Preprocessing


@dataclass(frozen=True)
class Style:
    """What a method asks of a built-in backbone. Pretrained ones are used as they are."""

    shortcut: Literal["pad", "project"] = "pad"
    signed: bool = False  # leave out the last ReLU


class Backbone(nn.Module, ABC):
    width: int  # the length of a feature vector
    preprocessing: Preprocessing

    @abstractmethod
    def forward(self, images: Tensor) -> tuple[Tensor, tuple[Tensor, ...]]:
        """Map normalised images, N×3×H×W, to features, N×width, and each stage's N×C×h×w map."""

    @abstractmethod
    def structure(self) -> dict[str, Any]:
        """JSON from which `rebuild_backbone` makes this architecture with no network access."""

    @abstractmethod
    def blocks(self) -> Sequence[Sequence[nn.Module]]:
        """The blocks from input to output, each as the modules that unfreeze together.

        The last one includes whatever follows it, such as a final norm. The stem is in none.
        """

    def fold(self) -> None:
        """Become faster for inference, in place, at the price of being trainable."""
