"""Probabilities from z/τ, for a head whose logits are not on the scale of its loss."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from evenhand.core import Edit, EditContext
from evenhand.nets._per_class import Correction


class TemperatureScaling(Correction):
    kind = "temperature_scaling"
    order = 20

    temperature: Tensor

    def __init__(self, width: int = 0) -> None:
        super().__init__()
        self.register_buffer("temperature", torch.ones(()))

    def correct(self, scores: Tensor, *, features: Tensor, readout: str, head: nn.Module) -> Tensor:
        return scores / self.temperature if readout == "cnn" else scores


@dataclass(frozen=True)
class SetTemperature(Edit):
    """Take the head's probabilities from z/τ. The order of the classes is unchanged.

    Examples:
        >>> sharper = SetTemperature(0.1)
    """

    temperature: float

    def __call__(self, context: EditContext) -> None:
        context.state.model.attach(TemperatureScaling()).temperature.fill_(self.temperature)
