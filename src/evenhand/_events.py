"""What training reports as it goes."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

from evenhand.progress import Progress


@dataclass(frozen=True)
class StageStarted:
    """A run of the optimiser begins. A task may have several, or none.

    Attributes:
        task: Its number, from one.
        role: "main", "balance" or "compress".
        epochs: The stage's length.
        epochs_done: Those that an interrupted run finished. They are not run or reported again.
        steps_per_epoch: The number of batches in each.

    Examples:
        >>> def announce(event):
        ...     if isinstance(event, StageStarted):
        ...         print(f"task {event.task}: {event.epochs} epochs")
    """

    task: int
    role: str
    epochs: int
    epochs_done: int
    steps_per_epoch: int


@dataclass(frozen=True)
class StepEnded:
    """One batch has been trained on.

    Attributes:
        stage: The event that began its stage.
        epoch: From one.
        lr: The learning rate of this step.
        loss: The epoch's mean so far. It is refreshed every 25 steps, as a GPU must wait for that.

    Examples:
        >>> rates = []
        >>> def follow(event):
        ...     if isinstance(event, StepEnded):
        ...         rates.append(event.lr)
    """

    stage: StageStarted
    epoch: int
    lr: float
    loss: float


@dataclass(frozen=True)
class EpochEnded:
    """An epoch has ended, and its checkpoint is saved.

    Attributes:
        stage: The event that began its stage.
        epoch: From one.
        lr: The learning rate of its last step.
        loss: The mean over its steps.
        losses: The weighted parts that add up to `loss`, by name, such as "CrossEntropy".

    Examples:
        >>> def log(event):
        ...     if isinstance(event, EpochEnded):
        ...         print(event.epoch, event.losses)
    """

    stage: StageStarted
    epoch: int
    lr: float
    loss: float
    losses: Mapping[str, float]


Event = StageStarted | StepEnded | EpochEnded
Callback = Callable[[Event], object]


@contextmanager
def progress_bar(progress: Progress, stage: StageStarted) -> Iterator[Callback]:
    """The callback that shows a stage on standard error."""
    steps = (stage.epochs - stage.epochs_done) * stage.steps_per_epoch
    with progress.track(f"{stage.role} stage", steps) as advance:

        def show(event: Event) -> None:
            if isinstance(event, StepEnded):
                advance(1, f"epoch {event.epoch}/{stage.epochs}, loss {event.loss:.3f}")

        yield show
