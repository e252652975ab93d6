"""What the rest of the library needs from a feature extractor."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from torch import Tensor, nn

from evenhand.config import Preprocessing


@dataclass(frozen=True)
class Style:
    """What a method asks of a built-in backbone. Pretrained ones are used as they are.

    Attributes:
        shortcut: How a residual block changes its width.
        signed: Whether to leave out the last ReLU, so that features can be negative.

    Examples:
        >>> for_a_cosine_head = Style(shortcut="project", signed=True)
    """

    shortcut: Literal["pad", "project"] = "pad"
    signed: bool = False


class Backbone(nn.Module, ABC):
    """A feature extractor. An adapter is one that wraps another, and holds its structure.

    Attributes:
        kind: The name under which it is registered and saved.
        pretrained: Whether `create` gives trained weights, which are then frozen by default.
        width: The length of a feature vector.
        preprocessing: How a picture becomes its input.

    Examples:
        >>> class Colour(Backbone):
        ...     kind, width = "colour", 3
        ...
        ...     def __init__(self, preprocessing):
        ...         super().__init__()
        ...         self.preprocessing = preprocessing
        ...
        ...     def forward(self, images):
        ...         return images.mean(dim=(2, 3)), ()
        ...
        ...     def structure(self):
        ...         return {"kind": self.kind}
        ...
        ...     def blocks(self):
        ...         return []
    """

    kind: ClassVar[str]
    pretrained: ClassVar[bool] = False
    width: int
    preprocessing: Preprocessing

    @property
    def final_width(self) -> int:
        """How many of the first features come from its last layer. By default, all."""
        return self.width

    @abstractmethod
    def forward(self, images: Tensor) -> tuple[Tensor, tuple[Tensor, ...]]:
        """Map normalised images, N×3×H×W, to features, N×width, and each stage's N×C×h×w map."""

    @abstractmethod
    def structure(self) -> dict[str, Any]:
        """JSON, with its "kind", from which `rebuild` makes it with no network access."""

    @classmethod
    def rebuild(cls, structure: Mapping[str, Any], preprocessing: Preprocessing) -> "Backbone":
        """The architecture that `structure` described, ready for its saved weights."""
        arguments = {key: value for key, value in structure.items() if key != "kind"}
        return cls(preprocessing=preprocessing, **arguments)

    @classmethod
    def create(cls, style: Style, image_size: int | None) -> "Backbone":
        """What a new model starts from, if its `--backbone` is this kind."""
        size = image_size or 32
        return cls(preprocessing=Preprocessing(size=size, resize=size))

    @abstractmethod
    def blocks(self) -> Sequence[Sequence[nn.Module]]:
        """The blocks from input to output, each as the modules that unfreeze together.

        The last one includes whatever follows it, such as a final norm. The stem is in none.
        """

    def fold(self) -> None:
        """Become faster for inference, in place, at the price of being trainable."""
