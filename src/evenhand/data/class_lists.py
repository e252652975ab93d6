"""A list of class names, in the forms in which training scripts save one."""

import ast
import json
import os
import re
from collections.abc import Collection, Iterable, Mapping, Sequence, Set
from contextlib import suppress
from numbers import Integral
from pathlib import Path
from typing import Any, TypeAlias

from evenhand.data.names import canonical_at, check_class_count
from evenhand.errors import DataError

ClassNames: TypeAlias = str | os.PathLike[str] | Sequence[str] | Mapping[Any, Any]

_LITERAL = re.compile(r"""\s*(\[\s*(["'\]]|\d+\s*,)|\{\s*["'\d])""")
# Where configurations, checkpoints, encoders and data sets keep their names.
_HOLDERS = ["id2label", "label2id", "class_to_idx", "idx_to_class", "class_indices", "class_names"]
_HOLDERS += ["classes", "classes_", "names", "label_names", "labels", "categories"]
_NUMBERED_LINES = (
    r"(?P<number>\d{1,6})(\s*[,;:\t]\s*|\s+)(?P<name>.+)",
    r"(?P<name>.+?)(\s*[,;:\t]\s*|\s+)(?P<number>\d{1,6})",
)


def class_list(names: ClassNames, among: Collection[str] = ()) -> list[str]:
    """Distinct names in the order of a classifier's outputs, as a training script left them.

    Where a line such as "0 cat" has two readings, the one that has the names `among` is taken.
    """
    if not isinstance(names, str | os.PathLike):
        return _distinct(_in_order(names, "class_names"), "class_names", "item")
    path = Path(names)
    try:
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise DataError(f"Cannot read the class names in {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise DataError(f"{path} is not UTF-8 text. Save it as UTF-8 text or JSON.") from error
    if path.suffix.lower() in (".json", ".yaml", ".yml") or _LITERAL.match(text):
        return _distinct(_in_order(_parsed(text, path), str(path)), str(path), "item")
    readings = _readings(text.rstrip().split("\n") if text.strip() else [])
    fitting = (lines for lines in readings if set(among) <= {line.strip() for line in lines})
    return _distinct(next(fitting, readings[0]), str(path), "line")


def _parsed(text: str, path: Path) -> Any:
    """JSON, YAML, or what Python prints."""
    import yaml

    with suppress(ValueError):
        return json.loads(text)
    with suppress(ValueError, SyntaxError, TypeError):
        return ast.literal_eval(text.strip())
    try:
        return yaml.load(text, yaml.BaseLoader)  # which keeps no, 007 and 1.10 as text
    except yaml.YAMLError as error:
        raise DataError(f"{path} is not valid JSON or YAML: {error}.") from error


def _in_order(names: Any, origin: str) -> Iterable[object]:
    for key in _HOLDERS:
        held = names.get(key) if isinstance(names, Mapping) else getattr(names, key, None)
        if isinstance(held, Collection) and not isinstance(held, str) and len(held):
            if key == "id2label" and isinstance(held, Mapping):
                return _numbered(held.items(), origin)
            return _in_order(held, origin)
    if isinstance(names, Mapping):
        return _from_dict(names, origin)
    if isinstance(names, Set | str) or not isinstance(names, Iterable):
        raise DataError(
            f"{origin} has no order. Give a list, or a dict of each name to its output."
        )
    entries = list(names)
    if entries and all(isinstance(e, Mapping) and {"id", "name"} <= e.keys() for e in entries):
        return _numbered([(entry["id"], entry["name"]) for entry in entries], origin)
    return entries


def _from_dict(names: Mapping[Any, Any], origin: str) -> list[object]:
    pairs, turned = list(names.items()), [(number, name) for name, number in names.items()]
    by_key, by_value = (_counts_from(0, side) for side in (names.keys(), names.values()))
    if by_key and by_value and not all(isinstance(value, str) for value in names.values()):
        either = [list(map(str, _numbered(each, origin))) for each in (turned, pairs)]
        # torchvision and Keras number the folders 0, 1, 10, 2 in that order.
        if either[0] != either[1] and either[0] != sorted(either[0]):
            raise DataError(
                f"{origin} maps numbers to numbers, so either side could be the outputs. "
                "Give a list of the names in the order of the outputs."
            )
        return list(either[0])
    by_value = by_value or all(isinstance(value, Integral) for value in names.values())
    return _numbered(turned if by_value and not by_key else pairs, origin)


def _numbered(pairs: Collection[tuple[Any, Any]], origin: str) -> list[object]:
    """A name may be a synset and its words, as in Keras's index of ImageNet."""
    if not _counts_from(0, [number for number, _ in pairs]):
        raise DataError(
            f"{origin} does not number its {len(pairs)} classes from 0 to {len(pairs) - 1}, so "
            "their order is not known. Give a list of the names in the order of the outputs."
        )
    names = [name for _, name in sorted(pairs, key=lambda pair: int(pair[0]))]
    return [name[-1] if isinstance(name, list | tuple) and name else name for name in names]


def _counts_from(first: int, numbers: Collection[Any]) -> bool:
    return {str(number) for number in numbers} == {str(first + n) for n in range(len(numbers))}


def _readings(lines: list[str]) -> list[list[str]]:
    """The lines without their numbers or their synsets' words, and then as they stand."""
    if len(lines) == 1:
        return [lines[0].split(","), lines]
    if lines and all(synsets := [re.fullmatch(r"(n\d{8})\s+(.+)", line) for line in lines]):
        words = [match[2] for match in synsets if match]
        return [[line[:9] for line in lines], words, [w.split(",")[0] for w in words], lines]
    for pattern in _NUMBERED_LINES:
        matches = [re.fullmatch(pattern, line.strip()) for line in lines]
        if matches[2:] and not matches[0] and re.search("[,;\t]", lines[0]):  # a header
            matches = matches[1:]
        pairs = [(int(match["number"]), match["name"].strip('"')) for match in matches if match]
        whole = len(matches) == len({name for _, name in pairs}) > 0
        if whole and any(_counts_from(first, [n for n, _ in pairs]) for first in (0, 1)):
            return [[name for _, name in sorted(pairs)], lines]
    return [lines]


def _distinct(entries: Iterable[object], origin: str, unit: str) -> list[str]:
    places: dict[str, int] = {}
    for place, entry in enumerate(entries, start=1):
        name = canonical_at(f"{origin} {unit} {place}", entry)
        if places.setdefault(name, place) != place:
            raise DataError(
                f"{origin} has {name!r} twice, as {unit}s {places[name]} and {place}. "
                "Give each class a name of its own."
            )
    if not places:
        raise DataError(f"{origin} holds no class names. Write one on each line.")
    check_class_count(places)
    return list(places)
