"""Values and records in JSON's own types."""

import math
from typing import Any

import numpy as np

from dualimpl.findings import Finding


def plain(value: Any) -> Any:
    """JSON has no NaN or infinity, so they become text."""
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if value is None or isinstance(value, int | str) or (isinstance(value, float) and math.isfinite(value)):
        return value
    return str(value)


def fields_of(record: object, *names: str) -> dict[str, Any]:
    return {name: plain(getattr(record, name)) for name in names}


def finding_as_json(finding: Finding) -> dict[str, Any]:
    return fields_of(
        finding,
        *("kind", "severity", "message", "file", "line", "column"),
        *("global_id", "argument", "index", "byte_offset", "count"),
    )
