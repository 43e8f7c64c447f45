"""Every kind of finding, on a faulty kernel and on its clean twin."""

from pathlib import Path

import numpy as np
import pytest

import dualimpl as di

SOURCE = Path(__file__).with_name("faulty_kernels.cl")

# kernel: kind, global id, argument, index, count, and part of the message
EXPECTED = {
    "past_the_end": ("out_of_bounds", 15, "in", (16,), 1, "1 element past the end"),
    "before_the_start": ("out_of_bounds", 0, "in", (-1,), 1, "1 element before the start"),
    "discarded_load": ("out_of_bounds", 0, "in", (100,), 16, "85 elements past the end"),
    "vector_tail": ("out_of_bounds", 13, "in", (13,), 3, "starts in data and runs 1 element past"),
    "local_overrun": ("out_of_bounds", 7, "tile", (8,), 2, "32 bytes of local memory"),
    "private_overrun": ("out_of_bounds", 3, "window", (3,), 4, "private memory"),
    "constant_private_overrun": ("out_of_bounds", 0, "pair", (2,), 16, "shape (2,)"),
    "constant_overrun": ("out_of_bounds", 4, "table", (4,), 3, "constant memory"),
    "inner_axis": ("out_of_bounds", 4, "grid", (2, 0), 3, "index 4 on an array of 4"),
    "either_buffer": ("out_of_bounds", 15, "in", (16,), 1, "past the end"),
    "null_pointer": ("out_of_bounds", 3, "in", None, 1, "null pointer"),
    "struct_copy": ("out_of_bounds", 4, "in", (16,), 3, "reads 16 bytes"),
    "large_struct_copy": ("out_of_bounds", 0, "in", (0,), 16, "reads 160 bytes"),
    "unaligned_vector": ("misaligned", 0, "in", (1,), 16, "byte 4 is not a multiple of 16"),
    "writes_its_input": ("read_only_write", 0, "in", (0,), 16, "read-only"),
    "same_element": ("data_race", 1, "out", (0,), 8, "which no barrier can order"),
    "other_group": ("data_race", 8, "out", (0,), 8, "different work-groups"),
    "missing_barrier": ("data_race", 1, "tile", (0,), 14, "no barrier(CLK_LOCAL_MEM_FENCE)"),
    "wrong_fence": ("data_race", 0, "tile", (7,), 16, "lacks CLK_LOCAL_MEM_FENCE"),
    "overwritten_tile": ("data_race", 7, "tile", (7,), 2, "which work-item (0) reads"),
    "half_atomic": ("data_race", 7, "total", (), 2, "atomically updates"),
    "elected_reader": ("data_race", 7, "winner", (), 2, "which work-item (0) reads"),
    "shared_lane": ("data_race", 1, "out", (0,), 8, "which work-item (0) writes"),
    "same_value": ("duplicate_write", 4, "out", (12,), 1, "same value"),
    "early_return": ("barrier_divergence", 0, None, None, 2, "work-item (5) has left the kernel"),
    "two_barriers": ("barrier_divergence", 0, None, None, 2, "work-item (2) waits at another"),
    "zero_divisor": ("division_by_zero", 5, None, None, 1, "100 / 0"),
    "zero_lane": ("division_by_zero", 0, None, None, 1, "lane"),
    "smallest_by_minus_one": ("integer_overflow", 0, None, None, 1, "-2147483648 / -1"),
    "signed_product": ("integer_overflow", 0, None, None, 16, "4456448 * 1024"),
    "skips_one": ("unwritten_output", None, "out", (9,), 1, "1 of the 16"),
    "accumulates_into_output": ("uninitialized_read", 0, "out", (0,), 16, "before anything wrote it"),
    "unset_variable": ("uninitialized_read", 4, "sum", (), 1, "sum"),
    "unset_lane": ("uninitialized_read", 0, "v", (), 16, "reads v"),
    "unset_in_later_round": ("uninitialized_read", 0, "pair", (0,), 16, "pair[0]"),
    "unset_neighbours": ("uninitialized_read", 0, "tile", (8,), 32, "tile[8]"),
    "unset_local": ("uninitialized_read", 7, "tile", (8,), 2, "tile[8]"),
    "no_return": (
        "uninitialized_read",
        0,
        "(a function's result or a temporary)",
        (),
        1,
        "without returning",
    ),
    "endless": ("step_limit", 0, None, None, 1, "100,000 instructions"),
    "endless_with_barrier": ("step_limit", 0, None, None, 1, "its work-group"),
}


def line_of(marker):
    lines = SOURCE.read_text().splitlines()
    return next((number for number, text in enumerate(lines, 1) if text.endswith(f"// {marker}")), None)


@pytest.fixture
def run(kernel, findings):
    def simulate(name, bug):
        chosen = kernel(SOURCE, f"-DBUG={bug}", limits=di.Limits(steps=100_000))
        chosen.name = name
        source = np.arange(16, dtype=np.int32)
        source.flags.writeable = False
        return findings(chosen, (16,), (8,), source, di.Out(np.zeros(16, np.int32)))

    return simulate


def test_every_kernel_in_the_file_has_an_expectation():
    assert SOURCE.read_text().count("kernel void ") == len(EXPECTED)


@pytest.mark.parametrize("name", EXPECTED)
def test_the_faulty_kernel_has_just_its_finding(run, name):
    kind, global_id, argument, index, count, words = EXPECTED[name]
    [finding] = run(name, bug=1)
    assert (finding.kind, finding.line, finding.file) == (kind, line_of(name), str(SOURCE))
    assert finding.global_id == (None if global_id is None else (global_id,))
    assert (finding.argument, finding.index, finding.count) == (argument, index, count)
    assert words in str(finding)
    if other_line := line_of(f"{name}'s other"):
        assert finding.other_position.line == other_line


@pytest.mark.parametrize("name", EXPECTED)
def test_its_clean_twin_has_none(run, name):
    assert run(name, bug=0) == []
