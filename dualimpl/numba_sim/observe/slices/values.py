"""Reads recorded values as NumPy's."""

from typing import Any

import numpy as np

from dualimpl.frontend.ir.syntax import vector

FLOATS = {"half": "f2", "float": "f4", "double": "f8"}
_NUMBERS = {**FLOATS, "i8": "i1", "i16": "i2", "i32": "i4", "i64": "i8"}
_MOST_LANES = 16  # a longer vector is a struct on its way from one place to another


def dtype_of(type_: str) -> str:
    """NumPy's code for a lane of an IR type, or nothing if that is no number. Integers count as signed."""
    lanes, lane = vector(type_)
    return _NUMBERS.get(lane, "") if lanes <= _MOST_LANES else ""


def with_sign(values: Any, signed: bool) -> Any:
    """The same bits, which are integers or else stay as they are."""
    kind = "f" if values.dtype.kind == "f" else "i" if signed else "u"
    return values.view(np.dtype(f"{kind}{values.dtype.itemsize}"))
