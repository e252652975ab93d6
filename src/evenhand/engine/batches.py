"""A stage's examples as shuffled, augmented batches of one size."""

from collections.abc import Iterator
from math import ceil

import torch
from torch import Tensor

from evenhand.config import Schedule
from evenhand.data.examples import Examples
from evenhand.data.pixels import Pixels, Subset, read_all
from evenhand.engine.hardware import Hardware
from evenhand.functional.augmentation import AUGMENTATIONS


class Batches:
    """Iterate for one epoch of (inputs, labels): features if the examples have them, else pixels.

    The last batch is filled from a fresh shuffle, so every image is used and no step is a sliver.
    """

    def __init__(self, examples: Examples, schedule: Schedule, hardware: Hardware) -> None:
        self.device = hardware.device
        self.labels = examples.labels.to(self.device)
        self.size = min(schedule.batch_size, len(examples))
        self.steps = ceil(max(len(examples) / self.size, schedule.min_steps / schedule.epochs))
        self.inputs: Pixels
        if examples.features is not None:
            self.inputs, self.augment = examples.features.to(self.device), []
        else:
            assert examples.pixels is not None
            self.inputs = _resident(examples.pixels, hardware)
            self.augment = [AUGMENTATIONS[name] for name in schedule.augment]

    def __len__(self) -> int:
        return self.steps

    def __iter__(self) -> Iterator[tuple[Tensor, Tensor]]:
        count, needed = len(self.labels), self.steps * self.size
        order = torch.cat([torch.randperm(count) for _ in range(ceil(needed / count))])
        order = order[:needed].view(self.steps, self.size)
        placed = order.to(self.device)
        lookups = placed if isinstance(self.inputs, Tensor) else order
        for lookup, rows in zip(lookups, placed, strict=True):
            inputs = self.inputs[lookup].to(self.device)
            for augment in self.augment:
                inputs = augment(inputs)
            yield inputs, self.labels[rows]


def _resident(pixels: Pixels, hardware: Hardware) -> Pixels:
    """The pixels as a tensor on the device if they fit, or else to be read a batch at a time."""
    if hardware.has_room_for(len(pixels) * pixels[torch.tensor([0])].numel()):
        return read_all(pixels).to(hardware.device)
    return Subset(pixels, torch.arange(len(pixels)))
