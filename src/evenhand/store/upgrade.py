"""Versions in formats 1 and 2, read as they lie. The next is saved in the current format."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, cast

import torch
from safetensors import safe_open
from torch import Tensor

from evenhand.core import State
from evenhand.core.image_table import ImageTable
from evenhand.core.statistics import Statistics
from evenhand.data.examples import Examples
from evenhand.nets.kinds import MODULES
from evenhand.store.folder import ModelFolder
from evenhand.store.manifest import Contents, StoredExamples


def network(
    structure: Mapping[str, Any], weights: Mapping[str, Tensor]
) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """In format 1 every network had a temperature, offsets and means, used or not."""
    modules, weights = dict[str, Any](), dict(weights)
    if auxiliary := structure["auxiliary"]:
        modules["auxiliary"] = {"kind": "linear", "feature_norm": auxiliary["feature_norm"]}
    if structure["drift"]:
        modules["drift"] = {"kind": "drift"}
    if structure.get("balance"):
        modules["balance"] = {"kind": "balance", "classes": structure["classes"]}
    for name, kind, used in (
        ("temperature", "temperature_scaling", weights["temperature"] != 1),
        ("offset", "logit_offset", weights["offset"].any()),
        ("means", "nme", len(weights["means"])),
    ):
        tensor = weights.pop(name)
        if used:
            modules[kind], weights[f"{kind}.{name}"] = {"kind": kind}, tensor
    return {**structure, "modules": modules}, weights


@torch.no_grad()
def statistics(state: State, contents: Contents) -> None:
    """Bring the running sums into line with the current format."""
    if contents.format == 1:
        _give_owners(state.statistics)
    modules, head, rows = state.statistics.modules, state.model.head, state.images["features only"]
    if contents.format > 2 or "scatter" in modules:
        return
    # Solved heads other than lda's had every image in their sums, those with a row too.
    if head.kind == "mahalanobis":
        modules["gaussians"] = sums = MODULES["gaussians"](state.model.backbone.width)
        sums.load_state_dict({name: head.get_buffer(name) for name in sums.state_dict()})
    for kind in modules.keys() & {"gaussians", "prototypes", "ridge_sums"} if len(rows) else ():
        assert rows.features is not None
        cast(Any, modules[kind]).subtract(head.inputs(rows.features), rows.labels)


def _give_owners(statistics: Statistics) -> None:
    """In format 1 all tensors were loose. Those of other people's methods stay so."""
    for kind in ("ridge_sums", "prototypes", "radius"):
        module = MODULES[kind](1)
        module.grow(statistics.n_classes)
        blanks = module.state_dict()
        found = {name: statistics.loose[name] for name in blanks if name in statistics.loose}
        if _outline(found) == _outline(blanks):
            module.load_state_dict({name: statistics.loose.pop(name) for name in blanks})
            statistics.modules[kind] = module
            if kind == "ridge_sums":
                vars(module)["weighted"] = bool(found["energy"] != found["counts"].sum())


def images(folder: ModelFolder, contents: Contents) -> ImageTable:
    """Format 1 had a file for each class. Pixels stay on disk."""
    table = ImageTable(
        {
            "exemplar": _load(folder, contents.memory),
            "held back": _load(folder, contents.held_back),
            "calibration": _load(folder, contents.calibration),
        }
    )
    return table.add(_load(folder, contents.seen))


def _outline(tensors: Mapping[str, Tensor]) -> dict[str, object]:
    return {name: (tensor.dtype, tensor.ndim) for name, tensor in tensors.items()}


def _load(folder: ModelFolder, stored: StoredExamples) -> Examples:
    groups = []
    for name in stored.files:
        with safe_open(path := str(folder.checked_path(name)), "pt", backend="pread") as file:
            names = set(file.keys())
            fields = {key: file.get_tensor(key) for key in names - {"pixels"}}
            shape = file.get_slice("pixels").get_shape() if "pixels" in names else None
        groups.append(Examples(**fields, pixels=shape and _Pixels(path, shape)))
    return Examples.join(groups)


@dataclass(frozen=True)
class _Pixels:
    path: str
    shape: list[int]

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: Tensor, /) -> Tensor:
        if not len(rows):  # asked for its shape
            return torch.empty(0, *self.shape[1:], dtype=torch.uint8)
        with safe_open(self.path, "pt", backend="pread") as file:
            return file.get_tensor("pixels")[rows]
