"""The planner of data movement, and its kernels on shapes larger than one work-group."""

import math
from dataclasses import replace

import numpy as np
import pytest

import dualimpl as di
from dualimpl import ops
from dualimpl.launch import Local
from dualimpl.numba_sim import simulate
from dualimpl.ops.copy.mapping import Axis, Encoder, Mapping
from dualimpl.ops.copy.prefetch import Prefetch
from dualimpl.ops.copy.sections import Sections

SMALL = ops.Hardware(work_group_size=256, local_bytes=16 << 10)


def noise(shape, dtype):
    return np.random.default_rng(0).integers(0, np.iinfo(dtype).max, shape, dtype)


def nhwc_as_nchw(x, **options):
    return di.flatten(x.transpose(0, 3, 1, 2), **options)


CALLS = {
    "repeated": (di.upsample, (2, 3, 9, 113), {"scale": 3}),
    "repeated pixels": (di.upsample, (2, 9, 37, 3), {"layout": "NHWC"}),
    "interleaved": (di.batch_to_space, (6, 5, 9, 41), {"block": (2, 3), "crops": ((1, 0), (2, 1))}),
    "large scale": (di.upsample, (2, 9, 37, 3), {"scale": 11, "layout": "NHWC"}),
    "small planes": (di.upsample, (2, 99, 7, 7), {}),
    "large block": (di.batch_to_space, (108, 2, 5, 31), {"block": (9, 12), "crops": ((1, 0), (13, 2))}),
    "batch by batch": (di.batch_to_space, (36, 19, 7, 7), {"block": 6}),
    "few channels": (nhwc_as_nchw, (2, 67, 71, 3), {}),
    "small images": (nhwc_as_nchw, (90, 7, 7, 5), {}),
    "short rows": (di.strided_slice, (40, 50, 9), {"begin": [0, 1, 1], "end": [40, 49, 8]}),
    "long rows": (di.strided_slice, (3, 9001), {"begin": [0, -1], "end": [3, 0], "strides": [1, -1]}),
    "wide steps": (di.strided_slice, (3, 9001), {"begin": [0, 1], "end": [3, -1], "strides": [1, 7]}),
    "colours reversed": (
        di.strided_slice,
        (2001, 3),
        {"begin": [0, 2], "end": [2001, -4], "strides": [1, -1]},
    ),
    "tall tiles": (nhwc_as_nchw, (2, 23, 25, 21), {}),
    "wide tiles": (nhwc_as_nchw, (2, 7, 7, 601), {}),
    "aligned tiles": (nhwc_as_nchw, (2, 12, 16, 160), {}),
}


@pytest.mark.parametrize("hardware", [SMALL, ops.Hardware("cpu")], ids=["small gpu", "cpu"])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.uint32])
@pytest.mark.parametrize("name", CALLS)
def test_many_groups_replay_clean_within_the_limits(name, dtype, hardware):
    operator, shape, parameters = CALLS[name]
    call = ops.prepare(operator, noise(shape, dtype), **parameters)
    plan = call.plan(hardware)
    (launch,), memory = plan.launches, call.memory(plan)
    assert math.prod(launch.local_size) <= hardware.work_group_size
    assert sum(arg.nbytes for arg in launch.args if isinstance(arg, Local)) <= hardware.local_bytes
    assert [finding for finding in simulate(launch, memory).findings if finding.severity != "note"] == []
    assert np.array_equal(plan.output.view.over(memory[plan.output.buffer]), call.reference())


@pytest.mark.parametrize("name", CALLS)
def test_a_new_shape_needs_no_new_program(name):
    operator, shape, parameters = CALLS[name]
    calls = [ops.prepare(operator, np.empty((n * shape[0], *shape[1:]), "u1"), **parameters) for n in (1, 7)]
    assert len({call.plan(SMALL).launches[0].program for call in calls}) == 1


@pytest.mark.parametrize(("rows", "bits"), [((1 << 15) - 1, 32), (1 << 15, 64)])
def test_indices_widen_at_two_gibibytes(rows, bits):
    x = np.broadcast_to(np.zeros(1 << 16, np.uint8), (rows, 1 << 16))
    (launch,) = ops.prepare(di.flatten, x).plan(SMALL).launches
    assert f"-DINDEX_BITS={bits}" in launch.program.options


@pytest.mark.parametrize("bits", [32, 64])
def test_reciprocals_are_exact_up_to_the_top_bit(bits):
    top = (1 << bits - 1) - 1
    for divisor in (1, 2, 3, 7, 641, 1 << 20, (1 << 30) + 1, top):
        packed = Encoder(bits == 64, Mapping(0, ())).divisor(divisor)
        _, multiplier, shift = np.frombuffer(packed.tobytes(), f"u{bits // 8}").tolist()
        for n in (0, divisor - 1, divisor, top - top % divisor - 1, top):
            assert n * multiplier >> (shift if bits == 32 else 63 + shift) == n // divisor


def mapping_of(*axes):
    return Mapping(0, tuple(Axis(*axis) for axis in axes))


def source_of(mapping, n):
    at = mapping.offset
    for axis in reversed(mapping.axes):
        n, i = divmod(n, axis.extent)
        at += (i + axis.skip) // axis.block * axis.stride + (i + axis.skip) % axis.block * axis.within
    return at


@pytest.mark.parametrize("outermost", [(3000, 37, 3), (1001, -75), (700, 74, 2, 10**6, 1), (5, 37)])
@pytest.mark.parametrize("count", [2, 3, 4])
def test_sections_are_aligned_and_alike(outermost, count):
    mapping = mapping_of(outermost, (111, 1, 3))
    sections = Sections.of(mapping, 1, count, 8)
    assert sum(sections.lengths) == mapping.size
    assert sections.are_even == (outermost[0] > 5)
    if sections.are_even:
        step = sections.lengths[0]
        assert step % 16 == sections.source_step % 8 == 0
        assert {source_of(mapping, n + step) - source_of(mapping, n) for n in range(999)} == {
            sections.source_step
        }


def test_a_large_copy_that_has_no_even_sections_takes_one():
    def sections(batch):
        x = np.empty((3 * batch, 3, 3001, 41), np.uint8)
        (launch,) = ops.prepare(di.batch_to_space, x[:, :1], (1, 3), ((0, 0), (0, 1))).plan(SMALL).launches
        return next(option for option in launch.program.options if "SECTIONS" in option)

    assert (sections(3), sections(16)) == ("-DSECTIONS=1", "-DSECTIONS=2")


@pytest.mark.parametrize(
    "axes",
    [
        [(90_000, 113, 3), (339, 1, 3)],
        [(60_000, 41, 2, 3_690_000), (123, 1, 3, 1_230_000)],
        [(50_000, 301), (299, 1)],
        [(60_000, 41, 12, 2_460_000), (492, 1, 12, 205_000)],
    ],
    ids=["repeated", "interleaved", "cropped", "large block"],
)
def test_what_a_group_reads_is_prefetched_before_it_starts(axes):
    mapping, group_bytes = mapping_of(*axes), 4096
    prefetch = Prefetch.of(mapping, 1, 1 << 30, 1, group_bytes)
    assert prefetch.requests // prefetch.streams * prefetch.share >= prefetch.advance
    assert prefetch.items * prefetch.period >= prefetch.requests
    for group in range(prefetch.period + 600, mapping.size // group_bytes, 97):
        reached = prefetch.lead + (group // prefetch.period + 1) * prefetch.advance
        stream, along = divmod(source_of(mapping, group * group_bytes), prefetch.stream_step or 1 << 30)
        assert stream < prefetch.streams
        assert prefetch.lead / 2 < reached - along < 2 * prefetch.lead + prefetch.advance


@pytest.mark.parametrize(
    "axes",
    [
        [(50_000, 900), (299, 1)],
        [(50_000, -299), (299, 1)],
        [(4000, 1), (4000, 4000)],
        [(500, 299), (299, 1)],
    ],
    ids=["mostly unused", "backwards", "transposed", "small"],
)
def test_no_prefetch_where_it_would_not_pay(axes):
    assert not Prefetch.of(mapping_of(*axes), 1, 1 << 30, 1, 4096).requests


@pytest.mark.parametrize("name", ["large scale", "few channels"])
def test_a_refused_tile_kernel_gives_way_to_another(name):
    operator, shape, parameters = CALLS[name]
    call = ops.prepare(operator, noise(shape, np.uint8), **parameters)
    (first,) = call.plan(SMALL).launches
    plan = call.plan(replace(SMALL, refused=frozenset({(first.kernel, first.program.options)})))
    (second,), memory = plan.launches, call.memory(plan)
    assert second.kernel != first.kernel
    assert simulate(second, memory).ok
    assert np.array_equal(plan.output.view.over(memory[plan.output.buffer]), call.reference())
