"""Reading a pickle of plain values and arrays without letting it run code.

Nothing that a pickle names is imported. It gets stand-ins that only record their arguments,
because even NumPy's own constructors would let it forge an array of pointers.
"""

import pickle
from typing import IO, Any

import numpy as np


def load_record(stream: IO[bytes]) -> dict[str, Any]:
    """A pickled dictionary. Text that Python 2 wrote stays as bytes, except in the keys."""
    record = _Unpickler(stream, encoding="bytes").load()
    return {
        text(key): value.build() if isinstance(value, _Array) else value
        for key, value in record.items()
    }


def text(value: str | bytes) -> str:
    return value.decode() if isinstance(value, bytes) else str(value)


class _Dtype:
    def __init__(self, code: str | bytes, *_: object) -> None:
        self.code, self.byte_order = text(code), "="

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.byte_order = text(state[1])

    def view(self, content: bytes) -> np.ndarray:
        # `frombuffer` refuses any type that holds objects.
        return np.frombuffer(content, np.dtype(self.byte_order + self.code))


class _Array:
    def __init__(self, *_: object) -> None:
        self.state: tuple[Any, ...] = ()

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.state = state

    def build(self) -> np.ndarray:
        _version, shape, dtype, fortran, content = self.state
        return dtype.view(content).reshape(shape, order="F" if fortran else "C")


_NUMPY = {
    "_reconstruct": _Array,
    "ndarray": _Array,
    "dtype": _Dtype,
    "scalar": lambda dtype, content: dtype.view(content).item(),
    "_frombuffer": lambda content, dtype, shape, order: dtype.view(content).reshape(
        shape, order=order
    ),
}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if module.partition(".")[0] == "numpy" and name in _NUMPY:
            return _NUMPY[name]
        if (module, name) == ("_codecs", "encode"):  # Python 3's bytes, in protocol 2
            return lambda value, _: value.encode("latin-1")
        raise pickle.UnpicklingError(f"it asks to run {module}.{name}, which was not done")
