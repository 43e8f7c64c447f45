"""Words on the command line as Python values."""

import ast
from collections.abc import Iterable
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dualimpl.launch import Limits


def load(path: str | Path) -> NDArray[Any]:
    """A .npy file's array in native byte order. Pickled data is refused."""
    with Path(path).open("rb") as file:
        try:
            array: NDArray[Any] = np.lib.format.read_array(file, allow_pickle=False)
        except (ValueError, MemoryError) as error:
            raise ValueError(f"{path} is not a .npy file of plain data: {error}") from None
    return array.astype(array.dtype.newbyteorder("="), order="C", copy=False)


def literal(text: str) -> Any:
    """A Python literal's value, a .npy file's array, or else the word itself."""
    if text.lower().endswith(".npy"):
        return load(text)
    try:
        return ast.literal_eval(text)
    except (SyntaxError, ValueError):
        return float(text) if text.lstrip("+-") in ("inf", "nan") else text


def limits_of(settings: Iterable[tuple[str, str]]) -> Limits:
    known = [field.name for field in fields(Limits)]
    raised = {}
    for name, text in settings:
        value = literal(text)
        if name not in known or not isinstance(value, int | float) or not 1 <= value < 1 << 63:
            raise ValueError(f"--limit takes NAME=N with a positive N, and the names are {', '.join(known)}")
        raised[name] = int(value)
    return Limits(**raised)
