import json
from pathlib import Path

import numpy as np
import pytest

from dualimpl import ops

GOLDEN = Path(__file__).parent / "golden"
CASES = json.loads((GOLDEN / "cases.json").read_text())


@pytest.mark.parametrize("variant", ["tuned", "classic"])
@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
def test_golden(case, variant, each_backend):
    with np.load(GOLDEN / "arrays.npz") as arrays:
        inputs = {name: arrays[key] for name, key in case["inputs"].items()}
        expected = arrays[case["output"]]
    target = "bifrost" if "bifrost" in case["id"] else None
    operator = ops.OPERATORS[case["op"]]
    actual = operator(**inputs, **case["params"], backend=each_backend, variant=variant, target=target)
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    assert actual.tobytes() == expected.tobytes()
