"""A method returns a plan, and a plug-in rewrites it. Both are nothing but frozen settings."""

from abc import abstractmethod
from collections.abc import Iterable
from typing import ClassVar, Literal

from evenhand.config import Recipe, Settings
from evenhand.core.plan import Plan, Stage
from evenhand.core.task import Task
from evenhand.nets.backbone import Style
from evenhand.nets.heads import Head, LinearHead
from evenhand.nets.network import Readout

Selection = Literal["herding", "random"]


class Method(Settings):
    """The first line of a subclass's docstring is its summary in `evenhand list`."""

    name: ClassVar[str]
    style: ClassVar[Style] = Style()
    keeps_exemplars: ClassVar[bool] = False
    keeps_images: ClassVar[bool] = True  # if not, the model's folder never holds any pixels
    fixed: ClassVar[tuple[str, ...]] = ()  # settings that shape the network, and so cannot change

    @abstractmethod
    def plan(self, task: Task) -> Iterable[Stage]: ...

    def head(self, width: int, recipe: Recipe) -> Head:
        """A head of no classes yet, over features of `width`."""
        return LinearHead(width, feature_norm=recipe.feature_norm)

    @property
    def predicts_by(self) -> Readout:
        return "cnn"


class Replay(Method):
    """A method with a memory of exemplars, which also allows the nearest-mean read-out."""

    keeps_exemplars = True

    selection: Selection = "herding"
    readout: Readout = "cnn"

    @property
    def predicts_by(self) -> Readout:
        return self.readout


class Plugin(Settings):
    name: ClassVar[str]
    last: ClassVar[bool] = False  # whether it rewrites after the others, wherever it is named

    @abstractmethod
    def rewrite(self, plan: Plan, task: Task) -> Plan: ...

    @property
    def set_aside(self) -> int:
        """The images of each class that it needs in the state's `calibration`."""
        return 0
