"""Parquet files in the layout of Hugging Face data sets. Images are read a few rows at a time."""

import json
import os
import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from evenhand.data.formats import UnreadableError
from evenhand.errors import DataError, warn
from evenhand.sources.files import split_in
from evenhand.sources.source import Picture, Selection, Source, Stream
from evenhand.sources.table.columns import labelled_rows
from evenhand.sources.table.rows import IMAGE, LABEL, Row, Table, as_cell, headed

_ROWS_AT_A_TIME = 16
_NUMBERED = re.compile(r"(.*)-(\d{1,6})-of-(\d{1,6})(?!\d)")
_SHARD_NUMBER = re.compile(r"\d[^a-z]*(of-.*)?\.parquet")


class Shards(Source):
    """Files laid end to end. Only the `table` of their small columns is read on opening."""

    def __init__(self, files: Sequence[Path], image_root: Path | None, whole: bool) -> None:
        if whole:
            check_whole(files)
        self.image_root = image_root
        with opened(files[0]) as parquet:
            self.images = _embedded(files[0], schema := parquet.schema_arrow)
        names = [field.name for field in schema if _is_small(field)]
        self.rows = {file: _rows(file, names) for file in files}
        self.table = Table(files[0], names, [row for rows in self.rows.values() for row in rows])

    def labelled(self, choices: Sequence[str]) -> Source:
        labels = labelled_rows(self.table, -1, choices)
        self.labels = [labels.get(row, "") for row in range(len(self.table.rows))]
        return Selection(self, list(labels))

    def origin(self, i: int) -> str:
        return str(self.table.rows[i])

    def read(self, rows: Sequence[int]) -> Stream:
        stop = 0
        for file, own in self.rows.items():
            start, stop = stop, stop + len(own)
            if wanted := set(rows[bisect_left(rows, start) : bisect_left(rows, stop)]):
                for row, cell in enumerate(self._cells(file), start):
                    if row in wanted:
                        yield row, self._picture(file, cell.as_py())

    def _cells(self, file: Path) -> Iterator[Any]:
        with opened(file) as parquet:
            columns = [self.images]
            for batch in parquet.iter_batches(_ROWS_AT_A_TIME, columns=columns, use_threads=False):
                yield from batch.column(0)

    def _picture(self, file: Path, cell: Any) -> Picture | UnreadableError:
        if isinstance(cell, dict):
            path = cell.get("path") and (self.image_root or file.parent) / cell["path"]
            cell = cell.get("bytes") or path
        return cell or UnreadableError("the row holds no image")


def class_names(schema: Any, column: str) -> list[str] | None:
    try:
        feature = json.loads(schema.metadata[b"huggingface"])["info"]["features"][column]
        return feature.get("feature", feature)["names"]  # A list of labels holds its own feature.
    except (AttributeError, KeyError, TypeError, ValueError):
        return None


def _rows(file: Path, headings: list[str]) -> list[Row]:
    """A `ClassLabel` gives its name. One that names no class, such as -1, gives an empty cell."""
    with opened(file) as parquet:
        if missing := set(headings) - set(parquet.schema_arrow.names):
            raise DataError(f"{file} lacks the column {min(missing)!r} of the other shards.")
        read, schema = parquet.read(headings, use_threads=False), parquet.schema_arrow
    columns = []
    for heading in headings:
        values = read[heading].to_pylist()
        if names := dict(enumerate(class_names(schema, heading) or ())):
            values = _named(values, names)
        columns.append(map(as_cell, values))
    return [Row(file, f"row {n}", cells) for n, cells in enumerate(zip(*columns, strict=True))]


def _named(value: Any, names: dict[int, str]) -> Any:
    if isinstance(value, list):
        return [_named(each, names) for each in value]
    return names.get(value) if isinstance(value, int) else value


def _is_small(field: Any) -> bool:
    """Not an image, and not a list unless it is one of labels."""
    is_label = pa.types.is_list(field.type) and headed([field.name], LABEL)
    return bool(is_label) or not (_holds_bytes(field.type) or pa.types.is_nested(field.type))


def _embedded(file: Path, schema: Any) -> str | None:
    """The column that holds the images themselves."""
    names = [field.name for field in schema if _holds_bytes(field.type)]
    names = [names[column] for column in headed(names, IMAGE)] or names
    if len(names) > 1:
        raise DataError(f"{file} has several image columns: {', '.join(names)}. Name one 'image'.")
    return names[0] if names else None


def _holds_bytes(kind: Any) -> bool:
    if pa.types.is_struct(kind):
        return kind.get_field_index("bytes") >= 0 or kind.get_field_index("path") >= 0
    return kind in (pa.binary(), pa.large_binary(), pa.binary_view())


def check_whole(files: Sequence[Path]) -> None:
    shared = len(Path(os.path.commonpath(files)).parts)
    splits = {split_in(" ".join(file.parts[shared:])): file for file in files}
    if len(named := sorted(filter(None, splits))) > 1:
        example = splits.get("train") or splits[named[0]]
        pattern = example.with_name(_SHARD_NUMBER.sub("*.parquet", example.name))
        raise DataError(
            f'The data mixes the splits {", ".join(named)}. Give one, as in "{pattern}".'
        )
    series: dict[tuple[Path, str], set[int]] = {}
    for file in files:
        if match := _NUMBERED.match(file.name):
            series.setdefault((file.parent / match[1], match[3]), set()).add(int(match[2]))
    if len(series) > 1:
        stems = ", ".join(sorted(str(stem) for stem, _ in series))
        warn(f"Several series of shards are read as one: {stems}. To read one, give a pattern.")
    for (stem, total), present in series.items():
        first = 1 if int(total) in present else 0
        if missing := set(range(first, first + int(total))) - present:
            raise DataError(
                f"The shard {stem}-{min(missing):0{len(total)}}-of-{total}.parquet is missing "
                f"({len(present)} of {int(total)} are there). Download or copy it again."
            )


@contextmanager
def opened(file: Path) -> Iterator[Any]:
    # Without a buffer size, or with pre-buffering, Arrow reads a row group or more at once.
    try:
        with pq.ParquetFile(
            file, buffer_size=2**20, pre_buffer=False, page_checksum_verification=True
        ) as parquet:
            yield parquet
    except (OSError, pa.ArrowException) as error:
        raise DataError(
            f"Cannot read {file} as Parquet ({error}). Download or copy it again."
        ) from error
