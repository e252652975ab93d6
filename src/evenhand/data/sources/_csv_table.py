"""A CSV or TSV file of path and label, as spreadsheets save it."""

import csv
import io
import os
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from evenhand.data.names import canonical_at, from_spreadsheet
from evenhand.data.sources.columns import IMAGE, LABEL, find_columns
from evenhand.data.sources.formats import has_picture_suffix
from evenhand.data.sources.paths import Locator, is_file
from evenhand.data.sources.source import Listed, Source
from evenhand.errors import DataError

# The rarest in ordinary text comes first, and is taken when two fit equally well.
DELIMITERS = "\t;,|"
SAMPLE_ROWS = 100


class Row(NamedTuple):
    line: int
    cells: list[str]

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""

    def filled(self) -> list[int]:
        return [column for column, cell in enumerate(self.cells) if cell]


@dataclass(frozen=True)
class Layout:
    delimiter: str
    first_line: int
    path: int
    label: int
    width: int
    header: list[str] | None = None


def open_table(table: Path) -> Source:
    try:
        text = table.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise DataError(f"Cannot read {table}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise DataError(f"{table} is not UTF-8 text. Save it as CSV UTF-8.") from error

    layout = _find_layout(table, text)
    rows = [
        row
        for row in _rows(table, text, layout.delimiter, strict=True)
        if row.line >= layout.first_line and row.cells != layout.header
    ]
    labels = [_label(table, row, layout) for row in rows]
    files = _locate(table, [row.cell(layout.path) for row in rows])

    firsts: dict[str, int] = {}
    for i, file in enumerate(files):
        first = firsts.setdefault(os.path.normcase(os.path.normpath(file.absolute())), i)
        if labels[first] != labels[i]:
            raise DataError(
                f"{table} labels {file} as {labels[first]!r} on line {rows[first].line} and as "
                f"{labels[i]!r} on line {rows[i].line}. Keep one of them."
            )
    return Listed([files[i] for i in firsts.values()], [labels[i] for i in firsts.values()])


def _rows(table: Path, text: str, delimiter: str, *, strict: bool) -> Iterator[Row]:
    """The rows that are not blank, each with the line on which it starts."""
    lines = io.StringIO(text)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)
    line = 1
    try:
        for cells in reader:
            if any(cells := [cell.strip() for cell in cells]):
                yield Row(line, cells)
            line = reader.line_num + 1
    except csv.Error as error:
        if strict:
            raise DataError(f"{table} line {line}: {error}. Check its quotation marks.") from error


def _find_layout(table: Path, text: str) -> Layout:
    """Find the first row that names an image, and read the columns from it and the rows above."""
    locate = Locator(table.parent)

    def sample(delimiter: str) -> list[Row]:
        return list(islice(_rows(table, text, delimiter, strict=False), SAMPLE_ROWS))

    def images(row: Row) -> list[int]:
        cells = enumerate(row.cells if len(row.cells) > 1 else [])
        return [i for i, cell in cells if has_picture_suffix(Path(cell)) or is_file(locate(cell))]

    def rows_that_make_sense(delimiter: str) -> int:
        return sum(bool(images(row) or find_columns(row.cells, LABEL)) for row in sample(delimiter))

    delimiter = max(DELIMITERS, key=rows_that_make_sense)
    rows = sample(delimiter)
    for i, row in enumerate(rows):
        if columns := images(row):
            return _layout(table, delimiter, rows[:i], row, columns)
    raise DataError(
        f"No row of {table} has both an image's path and a label, so it is data without labels or "
        "not a table. Give it the columns path and label, and save it as CSV UTF-8."
    )


def _layout(table: Path, delimiter: str, above: list[Row], first: Row, images: list[int]) -> Layout:
    titled = [row for row in above if len(row.filled()) > 1]
    if not titled:
        others = [column for column in first.filled() if column not in images]
        if len(images) > 1 or len(others) != 1:
            raise DataError(
                f"{table} line {first.line} is not one path and one label. Correct it, or add "
                "a header that names the columns path and label."
            )
        # A row above with a path alone is no title: it is refused later, for its missing label.
        start = next((r for r in above if has_picture_suffix(Path(r.cell(images[0])))), first)
        return Layout(delimiter, start.line, images[0], others[0], max(first.filled()) + 1)

    header = next((row for row in titled[::-1] if find_columns(row.cells, LABEL)), titled[-1])
    named = find_columns(header.cells, IMAGE)
    paths = [column for column in named if column in images] or images
    labels = find_columns(header.cells, LABEL)
    for name, found in ("label", labels), ("path", paths):
        if len(found) != 1:
            raise DataError(
                f"{table} line {header.line} has {'several' if found else 'no'} {name} columns "
                f"among {', '.join(filter(None, header.cells))}. Name exactly one of them {name!r}."
            )
    width = max(header.filled() + paths) + 1
    return Layout(delimiter, header.line + 1, paths[0], labels[0], width, header.cells)


def _label(table: Path, row: Row, layout: Layout) -> str:
    where = f"{table} line {row.line}"
    for name, column in ("path", layout.path), ("label", layout.label):
        if not row.cell(column):
            raise DataError(f"{where} has no {name}. Fill it in, or remove the row.")
    if extra := [cell for cell in row.cells[layout.width :] if cell]:
        raise DataError(
            f"{where} has a cell in no column: {extra[0]!r}. Give its column a heading, or put "
            f"quotation marks around text that holds {layout.delimiter!r}."
        )
    return canonical_at(where, from_spreadsheet(row.cell(layout.label)))


def _locate(table: Path, written: list[str]) -> list[Path]:
    """Paths start at the table's folder, or all at the current one, as `predict` writes them."""
    for locate in Locator(table.parent), Locator(Path()):
        if any(is_file(locate(path)) for path in written if not Path(path).is_absolute()):
            return list(map(locate, written))
    return list(map(Locator(table.parent), written))
