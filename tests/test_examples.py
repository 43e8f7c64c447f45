"""Every example runs, and prints what it is there to show."""

import runpy
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[1] / "examples"
SHOWN = {
    "wrong_block.py": [
        "output[0, 0, 1, 0] is 24, expected 36",
        "blocks.cl:10: source = 2, where 3 would read the expected value",
        "case(block_h=2, block_w=1, height=1, width=1)",
        "all 10 cases passed",
    ],
    "missing_barrier.py": ["data_race", "with the barrier: [ 496. 1520.]"],
    "sub_group_sum.py": [
        "sub-groups of 32: sum: ok",
        "total[0] is 2016, expected 8128",
        "values[64:128], which never reached total[0]",
        "mended, sub-groups of 8: sum: ok",
    ],
    "own_kernel.py": ["blur: ok", "all 30 cases passed"],
    "new_operator.py": ["[3 4 0 1 2]", "roll (tuned): ok"],
}


@pytest.mark.parametrize("name", sorted(path.name for path in EXAMPLES.glob("*.py")))
def test_example(name, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(EXAMPLES / name), run_name="__main__")
    printed = capsys.readouterr().out
    for text in SHOWN[name]:
        assert text in printed
