"""The description of one version of a model. It is JSON, and names nothing that can be run."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from evenhand.config import Preprocessing

FORMAT = 1

# A tensor file is named by the SHA-256 of its bytes, so versions share what did not change.
Digest = Annotated[str, Field(pattern="^[0-9a-f]{64}$")]


class Record(BaseModel):
    model_config = ConfigDict(frozen=True)


class StoredNetwork(Record):
    structure: dict[str, Any]
    files: list[Digest]


class StoredExamples(Record):
    count: int = 0
    has_pixels: bool = False
    files: list[Digest] = []


class Contents(Record):
    """A `State`, with its tensors in files."""

    classes: tuple[str, ...] = ()
    boundaries: tuple[int, ...] = ()
    preprocessing: Preprocessing | None = None
    networks: dict[str, StoredNetwork] = {}
    readout: Literal["cnn", "nme"] = "cnn"
    memory: StoredExamples = StoredExamples()
    held_back: StoredExamples = StoredExamples()
    calibration: StoredExamples = StoredExamples()
    seen: StoredExamples = StoredExamples()
    extras: dict[str, Digest] = {}

    def files(self) -> set[str]:
        weights = [file for network in self.networks.values() for file in network.files]
        images = [file for examples in self.examples() for file in examples.files]
        return {*weights, *images, *self.extras.values()}

    def examples(self) -> list[StoredExamples]:
        return [self.memory, self.held_back, self.calibration, self.seen]


class Manifest(Record):
    """Version 0 is a model that has settings but has learned nothing."""

    format: int = FORMAT
    version: int
    parent: int | None
    created: str
    settings: dict[str, Any]
    contents: Contents
    report: dict[str, Any] | None = None


class Pointer(Record):
    """The one file that is ever replaced. A version exists once it is listed here."""

    format: int = FORMAT
    current: int | None = None
    versions: dict[int, Digest] = {}
