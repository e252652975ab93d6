"""What is known about a task before any of it is learned."""

from dataclasses import dataclass

from evenhand.config import Recipe, Schedule
from evenhand.errors import SettingsError


@dataclass(frozen=True)
class Task:
    """What is known about a task before any of it is learned. The old classes come first.

    In the papers a task brings only new classes. A user's may also bring more images of old ones,
    or nothing else, so a formula that means "the classes being learned" uses `n_fresh`.

    Attributes:
        boundaries: The number of classes after each earlier task.
        images: Of each class, old and new, in this task's data.
        exemplars: Of each class in the memory.
        set_aside: The images of each class that are kept for calibration, and never trained on.

    Examples:
        >>> task = Task(Recipe(), boundaries=(2,), images=(0, 0, 500), exemplars=(20, 20, 0))
        >>> task.number, task.n_old, task.n_new, task.counts
        (2, 2, 1, (20, 20, 500))
    """

    recipe: Recipe
    boundaries: tuple[int, ...]
    images: tuple[int, ...]
    exemplars: tuple[int, ...]
    set_aside: int = 0

    @property
    def number(self) -> int:
        """t, counted from one."""
        return len(self.boundaries) + 1

    @property
    def first(self) -> bool:
        """Whether the model has learned nothing yet."""
        return not self.boundaries

    @property
    def n_classes(self) -> int:
        """The classes after this task."""
        return len(self.images)

    @property
    def n_old(self) -> int:
        """The classes before it."""
        return self.boundaries[-1] if self.boundaries else 0

    @property
    def n_new(self) -> int:
        """The classes that it adds."""
        return self.n_classes - self.n_old

    @property
    def n_fresh(self) -> int:
        """The classes that this task brings images of."""
        return sum(self.fresh)

    @property
    def fresh(self) -> tuple[bool, ...]:
        """Of each class, whether it brings images of it."""
        return tuple(count > 0 for count in self.images)

    @property
    def revisits(self) -> bool:
        """Whether it brings images of an old class."""
        return self.n_fresh > self.n_new

    @property
    def lone(self) -> bool:
        """Whether all that it brings is one new class, to a model that knows others."""
        return not self.first and self.n_fresh == self.n_new == 1

    @property
    def old_share(self) -> float:
        """The share of classes that it brings no images of: the papers' λ = C_o/C."""
        return 1 - self.n_fresh / self.n_classes

    @property
    def counts(self) -> tuple[int, ...]:
        """The training images of each class, exemplars included."""
        return tuple(a + b for a, b in zip(self.images, self.exemplars, strict=True))

    @property
    def schedule(self) -> Schedule:
        """The recipe's schedule for this task."""
        return self.recipe.schedule(self.first)

    @property
    def frozen(self) -> bool:
        """Whether the recipe keeps the whole backbone as it is."""
        return self.recipe.unfreeze == 0

    @property
    def quota(self) -> int:
        """The exemplars that each class may keep after this task."""
        room = self.recipe.quota(self.n_classes)
        if room <= self.set_aside:
            raise SettingsError(
                f"The memory has room for {room} of each class's images, and {self.set_aside} are "
                "set aside for calibration, which leaves no exemplar. Raise --memory or "
                "--memory-per-class."
            )
        return room - self.set_aside
