"""An `ImageTable` to and from files.

Each value of a column is written once. A version has a list of rows, which gives each row's role,
its class's id, the version that brought it, and where its values are. Those places mostly come in
runs, so the list is small.
"""

import hashlib
import io
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import accumulate
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
import torch
from safetensors.torch import load_file
from torch import Tensor

from evenhand.core.image_table import ROLES, ImageTable
from evenhand.data.columns import RESERVED, Column
from evenhand.data.examples import Examples
from evenhand.data.pixels import Chain, Subset
from evenhand.store.folder import ModelFolder
from evenhand.store.manifest import StoredColumn, StoredImages
from evenhand.store.pixel_files import PixelFile, PixelWriter, Place
from evenhand.store.tensors import encode

FOLDER = "rows"
VERSION = "since version"


def save_images(
    folder: ModelFolder,
    images: ImageTable,
    class_ids: Sequence[int],
    earlier: StoredImages | None,
    version_of: Callable[[int], int],
) -> StoredImages:
    """Values that `earlier` already has are not written again. `version_of` takes a digest."""
    groups = {role: _by_class(images[role]) for role in ROLES if len(images[role])}
    labels = [label for group in groups.values() for label in group.labels.tolist()]
    roles = [role for role, group in groups.items() for _ in range(len(group))]
    rows = {"role": pa.array(roles), "class": pa.array([class_ids[label] for label in labels])}
    ids = (id_ for group in groups.values() for id_ in group.ids.tolist())
    rows[VERSION], columns = pa.array(map(version_of, ids), pa.int64()), {}
    for name in dict.fromkeys(name for group in groups.values() for name in _columns(group)):
        known = earlier.columns.get(name) if earlier else None
        writer = PixelWriter(folder) if name == "pixels" else _TensorWriter(folder, known)
        places: list[Place | None] = []
        for group in groups.values():
            if (values := _columns(group).get(name)) is None:
                places += [None] * len(group)
                continue
            places += writer.write(values)
            shape = tuple(values[torch.arange(0)].shape[1:]) if name == "pixels" else ()
            per_class = name in group.columns and group.columns[name].per_class
        files = {place[0]: writer.counts[place[0]] for place in places if place}
        starts = dict(zip(files, accumulate(files.values(), initial=0), strict=False))
        rows[name] = pa.array([place and starts[place[0]] + place[1] for place in places])
        columns[name] = StoredColumn(files=tuple(files.items()), shape=shape, per_class=per_class)
    return StoredImages(rows=write_rows(folder, pa.table(rows)), columns=columns)


def read_rows(folder: ModelFolder, stored: StoredImages) -> Any:
    return pq.ParquetFile(pa.BufferReader(folder.read_file(stored.rows))).read(use_threads=False)


def write_rows(folder: ModelFolder, rows: Any) -> str:
    pq.write_table(
        rows,
        content := io.BytesIO(),
        compression="zstd",
        use_dictionary=["role"],
        column_encoding=dict.fromkeys(set(rows.column_names) - {"role"}, "DELTA_BINARY_PACKED"),
        write_statistics=False,
        store_schema=False,
    )
    return folder.write_table(FOLDER, content.getvalue())


def load_images(folder: ModelFolder, stored: StoredImages, class_ids: Sequence[int]) -> ImageTable:
    """Pixels stay on disk."""
    table = read_rows(folder, stored)
    label_of = {id_: label for label, id_ in enumerate(class_ids)}
    stores = {name: _open(folder, name, column) for name, column in stored.columns.items()}
    groups, roles = {}, table["role"].to_pylist()
    for role in filter(roles.__contains__, ROLES):
        rows = table.slice(roles.index(role), roles.count(role))
        places = {
            name: torch.tensor(rows[name].to_pylist())
            for name in stores
            if not rows[name].null_count
        }
        values = {name: stores[name][at] for name, at in places.items() if name != "pixels"}
        groups[role] = Examples(
            labels=torch.tensor([label_of[id_] for id_ in rows["class"].to_pylist()]),
            ids=values["id"],
            pixels=Subset(stores["pixels"], places["pixels"]) if "pixels" in places else None,
            features=values.get("features"),
            columns={
                name: Column(values[name], stored.columns[name].per_class)
                for name in values
                if name not in RESERVED
            },
        )
    return ImageTable(groups)


def read_ids(folder: ModelFolder, stored: StoredImages, rows: Any) -> list[int]:
    """The digest of each of `rows`. No other column is read."""
    return _open(folder, "id", stored.columns["id"])[torch.tensor(rows["id"].to_pylist())].tolist()


def _by_class(examples: Examples) -> Examples:
    in_order = (examples.labels.diff() >= 0).all()  # as a solved head's rows are, which are many
    return examples if in_order else examples[examples.labels.argsort(stable=True)]


def _columns(examples: Examples) -> Mapping[str, Any]:
    own = {"id": examples.ids, "pixels": examples.pixels, "features": examples.features}
    named = {name: column.values for name, column in examples.columns.items()}
    return {name: values for name, values in (own | named).items() if values is not None}


def _open(folder: ModelFolder, name: str, column: StoredColumn) -> Chain:
    if name == "pixels":
        return Chain([PixelFile(folder, file, count, column.shape) for file, count in column.files])
    return Chain([read_values(folder, file) for file, _ in column.files])


def read_values(folder: ModelFolder, file: str) -> Tensor:
    """By `pread`, which holds one copy, and unlike `mmap` takes any path."""
    return load_file(folder.checked_path(file), backend="pread")["values"]


class _TensorWriter:
    """A `PixelWriter` for any other column."""

    def __init__(self, folder: ModelFolder, earlier: StoredColumn | None) -> None:
        self.folder, self.counts = folder, dict(earlier.files if earlier else ())
        self._held = {
            key: (file, row)
            for file in self.counts
            for row, key in enumerate(_digests(read_values(folder, file)))
        }

    def write(self, values: Tensor) -> list[Place]:
        keys = list(_digests(values))
        if new := {key: row for row, key in enumerate(keys) if key not in self._held}:
            file = self.folder.write_file(encode({"values": values[list(new.values())]}))
            self._held |= {key: (file, row) for row, key in enumerate(new)}
            self.counts[file] = len(new)
        return [self._held[key] for key in keys]


def _digests(values: Tensor) -> Iterator[bytes]:
    kind = repr((values.dtype, values.shape[1:])).encode()
    rows = values.detach().cpu().contiguous().view(-1).view(torch.uint8).view(len(values), -1)
    return (hashlib.sha256(kind + row.tobytes()).digest()[:16] for row in rows.numpy())
