"""The inline form of the race rule against the rule itself, on every state that a cell can be in."""

import ctypes
import itertools
from types import SimpleNamespace

import numpy as np
import pytest

from dualimpl.frontend.ir.instruction import Load
from dualimpl.frontend.ir.syntax import Types
from dualimpl.frontend.source_types import VOID
from dualimpl.numba_sim import abi
from dualimpl.numba_sim.checks.races import cells
from dualimpl.numba_sim.compile import jit
from dualimpl.numba_sim.compile.accesses import InlineAccess
from dualimpl.numba_sim.compile.analysis import DeclaredRegion
from dualimpl.numba_sim.compile.simulated import Translate
from dualimpl.numba_sim.compile.tracking import Tracking
from dualimpl.numba_sim.compile.writer import METADATA, Writer

GROUP_SIZE, ITEM, EPOCH_STAMPS, FIRST_STAMP = 3, 1, 4, 21


class Block(ctypes.Structure):
    _fields_ = (("state", abi.State), ("regions", abi.Region * 2))


def compiled_inline_form(space, kind, cell_size, lanes):
    """A function that applies it to the first cells of region 1, and returns whether it passed the access."""
    out = Writer(Types({}), ())
    site = Translate("%host", "ptr", ["ptr"], [], Load("", "", [], []), kind, 4 * lanes, 4, (1,), 1)
    site.site = 0
    analysis = SimpleNamespace(
        frame_size=0, has_sub_group_barriers=False, regions=[None, DeclaredRegion("", space, VOID, read=True)]
    )
    access = InlineAccess(out, analysis, Tracking(space, True, 4, cell_size), site, str(abi.origin(1)))
    cells.inline(access)
    out.flush_counters()
    out.do(f"ret i64 1\n{access.runtime[1:]}:\nret i64 0")
    body = "\n".join([*out.counter_definitions(), *out.prologue, *out.item_prologue, *out.lines])
    text = f"define i64 @run(ptr %state, i64 %item) {{\n{body}\n}}\n{METADATA}"
    library = jit.load_kernel(jit.compile_kernel(text, optimised=False), ["run"])
    return library, ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p, ctypes.c_int64)(library["run"])


def every_cell(space, cell_size):
    """The group is in its second epoch. Local memory sees no other group."""
    last = FIRST_STAMP + 2 * EPOCH_STAMPS
    stamps = range(FIRST_STAMP, last) if space == abi.LOCAL else range(FIRST_STAMP - 2, last + 2)
    stamps = [stamp << abi.STAMP_SHIFT for stamp in stamps]
    stamps += [] if space == abi.LOCAL else [cells.several_groups(cell_size)]
    flags = [ever << abi.EVER_SHIFT | now for ever in range(8) for now in range(8) if now & ever == now]
    return [0, *(stamp | flag for stamp, flag in itertools.product(stamps, flags))]


@pytest.mark.parametrize("lanes", [1, 2])
@pytest.mark.parametrize("cell_size", [4, 8])
@pytest.mark.parametrize("kind", [abi.LOAD, abi.STORE, abi.ATOMIC])
@pytest.mark.parametrize("space", [abi.GLOBAL, abi.LOCAL])
def test_what_passes_inline_is_what_the_rule_allows(space, kind, cell_size, lanes):
    _library, inline = compiled_inline_form(space, kind, cell_size, lanes)
    block, table = Block(), np.zeros(lanes, f"u{cell_size}")
    state, region = block.state, block.regions[1]
    state.group_size, state.item, state.stamp_size = GROUP_SIZE, ITEM, cell_size
    state.group_stamp = FIRST_STAMP << abi.STAMP_SHIFT
    state.global_epoch = state.local_epoch = FIRST_STAMP + EPOCH_STAMPS << abi.STAMP_SHIFT
    region.space, region.cells = space, table.ctypes.data
    region.fence = DeclaredRegion("", space, VOID).fence
    passed = 0
    for old in every_cell(space, cell_size):
        table[:], state.checksum = [0] * (lanes - 1) + [old], 0
        before = table.tolist()
        if not inline(ctypes.addressof(block), ITEM):
            assert table.tolist() == before
            continue
        passed += 1
        steps = [cells.advance(state, region, cell, kind) for cell in before]
        assert table.tolist() == [new for new, _ in steps], old
        assert not any(kinds != cells.ORDERED and cells.conflicts(kinds, kind) for _, kinds in steps), old
        assert state.checksum == (0 if space == abi.LOCAL else sum(table.tolist()) - sum(before))
    assert passed > 100
