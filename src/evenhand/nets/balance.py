"""A last correction of a network's scores."""

import torch
from torch import Tensor, nn

READOUTS = ("cnn", "nme")


class Balance(nn.Module):
    """s·z + b, with a scale and a vector of offsets for each read-out."""

    scales: Tensor
    offsets: Tensor

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.register_buffer("scales", torch.ones(len(READOUTS)))
        self.register_buffer("offsets", torch.zeros(len(READOUTS), classes))

    def forward(self, scores: Tensor, readout: str) -> Tensor:
        row = READOUTS.index(readout)
        return self.scales[row] * scores + self.offsets[row]

    def shifts(self, readout: str) -> Tensor:
        """b/s: what to add to the unscaled scores for the same order of classes."""
        row = READOUTS.index(readout)
        return self.offsets[row] / self.scales[row]

    def set(self, readout: str, scale: Tensor, offsets: Tensor) -> None:
        row = READOUTS.index(readout)
        self.scales[row], self.offsets[row] = scale, offsets
