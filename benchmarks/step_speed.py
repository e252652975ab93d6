"""An incremental ResNet-32 epoch: Evenhand's engine against a plain eager fp32 loop.

Both replay and distil, with the same network, batch, images, augmentation and threads. Run it on an
idle machine: python benchmarks/step_speed.py [--batch 128] [--device cpu]
"""

import argparse
import json
import tempfile
import time
from collections.abc import Callable
from copy import deepcopy
from pathlib import Path
from statistics import median

import torch
import torch.nn.functional as F
from torch.utils.data import DataLoader, TensorDataset
from torchvision.transforms import v2

from evenhand.config import Runtime
from evenhand.core import State, Task
from evenhand.data.examples import Examples
from evenhand.engine import Engine, Hardware
from evenhand.learner.lesson import blank_state
from evenhand.parts.edits import Grow
from evenhand.store.checkpoints import Checkpoints
from evenhand.strategy import Strategy

OLD, NEW = 50, 10


def plain_epoch(state: State, data: Examples, batch: int, device: torch.device) -> None:
    """As research code usually has it: a loader, transforms image by image, NCHW and fp32."""
    teacher = deepcopy(state.model).to(device).eval()
    student = deepcopy(state.model).to(device).train()
    student.grow(NEW)
    change = v2.Compose([v2.RandomCrop(32, padding=4), v2.RandomHorizontalFlip()])
    normalise = v2.Normalize(student.preprocessing.mean, student.preprocessing.std)
    optimiser = torch.optim.SGD(student.parameters(), 0.1, momentum=0.9, weight_decay=5e-4)
    assert isinstance(data.pixels, torch.Tensor)
    images = data.pixels.permute(0, 3, 1, 2).contiguous()
    for pixels, labels in DataLoader(TensorDataset(images, data.labels), batch, shuffle=True):
        inputs = normalise(torch.stack([change(image) for image in pixels]).to(device) / 255)
        with torch.no_grad():
            soft = (teacher(inputs).logits / 2).softmax(dim=1)
        logits = student(inputs).logits
        loss = F.cross_entropy(logits, labels.to(device)) + F.cross_entropy(
            logits[:, :OLD] / 2, soft
        )
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        loss.item()


def our_epoch(state: State, data: Examples, strategy: Strategy, hardware: Hardware) -> None:
    """The whole stage, from folding the teacher to writing the checkpoint."""
    images = tuple(data.counts(OLD + NEW).tolist())
    task = Task(strategy.recipe, (OLD,), images, (1,) * OLD + (0,) * NEW)
    with tempfile.TemporaryDirectory() as scratch:
        engine = Engine(hardware, 0, Checkpoints(Path(scratch)))
        engine.run([Grow(), strategy.plan(task)[1]], task, deepcopy(state), data)


def images_per_second(epoch: Callable[[Examples], None], data: Examples, warm: Examples) -> float:
    epoch(warm)
    seconds = []
    for _ in range(3):
        started = time.perf_counter()
        epoch(data)
        seconds.append(time.perf_counter() - started)
    return round(len(data) / median(seconds), 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batch", type=int, default=128)
    parser.add_argument("--images", type=int, default=1280)
    parser.add_argument("--device", default="cpu")
    given = parser.parse_args()
    settings = {"recipe.backbone": "resnet32", "recipe.epochs": 1, "recipe.batch_size": given.batch}
    strategy = Strategy.create({"spec": "icarl", **settings})
    fast, exact = (
        Hardware.for_training(Runtime(device=given.device, precision=precision))
        for precision in ("auto", "fp32")
    )
    state = blank_state(strategy, fast)
    state.model.grow(OLD)
    rows = torch.arange(given.images)
    pixels = torch.randint(256, (given.images, 32, 32, 3), dtype=torch.uint8)
    data = Examples(rows % (OLD + NEW), rows, pixels)
    # The plain loop goes first, since the engine tunes the allocator for the whole process.
    epochs: dict[str, Callable[[Examples], None]] = {
        "plain fp32": lambda data: plain_epoch(state, data, given.batch, fast.device),
        "evenhand fp32": lambda data: our_epoch(state, data, strategy, exact),
        f"evenhand {fast.precision}": lambda data: our_epoch(state, data, strategy, fast),
    }
    warm = data[: 2 * given.batch].loaded()
    speeds = {name: images_per_second(epoch, data, warm) for name, epoch in epochs.items()}
    machine = {
        "hardware": fast.name,
        "threads": torch.get_num_threads(),
        "torch": torch.__version__,
    }
    print(json.dumps({**vars(given), **machine, "images_per_second": speeds}, indent=1))


if __name__ == "__main__":
    main()
