"""Class names: the user's own text, the same on every operating system."""

import re
import unicodedata
from collections.abc import Iterable
from numbers import Integral

from evenhand.errors import DataError
from evenhand.limits import MAX_CLASSES, MAX_NAME_LENGTH

_FORMULA = re.compile(r"[\t\r\n]|\s*[=+\-@＝＋－＠]")


def canonical(name: object) -> str:
    """`name` as it is stored and shown: trimmed, in Unicode's composed form, with its case kept.

    A whole number, also as a NumPy or PyTorch scalar, is named by its digits.
    """
    if getattr(name, "shape", None) in ((), (1,)):
        name = name.item()  # type: ignore[attr-defined]
    if isinstance(name, bytes):
        name = name.decode(errors="surrogateescape")
    if isinstance(name, float) and name.is_integer():
        name = int(name)
    if not isinstance(name, str | Integral):
        raise DataError(f"A class name is text or a whole number, but got {name!r:.60}.")
    text = unicodedata.normalize("NFC", str(name)).strip()
    if not text:
        raise DataError("A class name is empty. Give every class a name.")
    if len(text) > MAX_NAME_LENGTH:
        raise DataError(
            f"The class name {text[:40]!r}... is over {MAX_NAME_LENGTH:,} characters. Shorten it."
        )
    if re.search("[\ud800-\udfff]", text):
        raise DataError(f"The class name {text!r} holds bytes that are not UTF-8. Rename it.")
    if re.search("[\0-\x08\x0e-\x1f]", text):
        raise DataError(f"The class name {text!r} holds control characters. Rename it.")
    return text


def canonical_at(origin: str, name: object) -> str:
    """`canonical`, with a refusal that says where the name was found."""
    try:
        return canonical(name)
    except DataError as error:
        raise DataError(f"{origin}: {error}") from None


def check_class_count(names: Iterable[str]) -> None:
    if (count := len(set(names))) > MAX_CLASSES:
        raise DataError(
            f"There are {count:,} classes, and the limit is {MAX_CLASSES:,}. "
            "Check that the labels name classes and not single images."
        )


def spreadsheet_safe(text: str) -> str:
    """`text` as a CSV cell that a spreadsheet shows and never evaluates."""
    # Text that already looks guarded is guarded again, so that `from_spreadsheet` undoes this.
    return f"'{text}" if _FORMULA.match(text.lstrip("'")) else text


def from_spreadsheet(cell: str) -> str:
    """The text that `spreadsheet_safe` made into `cell`."""
    return cell.removeprefix("'") if _FORMULA.match(cell.lstrip("'")) else cell
