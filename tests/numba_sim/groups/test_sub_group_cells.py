"""The inline form of the race rule for sub-groups against the rule itself, on every state of a cell."""

import ctypes
import itertools
from types import SimpleNamespace

import pytest

from dualimpl.frontend.ir.instruction import Load
from dualimpl.frontend.ir.syntax import Types
from dualimpl.frontend.source_types import VOID
from dualimpl.numba_sim import abi
from dualimpl.numba_sim.checks.races import cells, sub_group_cells
from dualimpl.numba_sim.compile import jit
from dualimpl.numba_sim.compile.accesses import InlineAccess
from dualimpl.numba_sim.compile.analysis import DeclaredRegion
from dualimpl.numba_sim.compile.simulated import Translate
from dualimpl.numba_sim.compile.tracking import Tracking
from dualimpl.numba_sim.compile.writer import METADATA, Writer

# Three sub-groups of two lanes. The group owns epochs 2 to 6 and is in 3; the running sub-group is in 4.
EPOCH, FIRST_ITEM, ITEM, REFUSED = 16 << abi.LANE_SHIFT, 2, 3, 0


class Block(ctypes.Structure):
    _fields_ = (("state", abi.State), ("regions", abi.Region * 2))


def compiled_inline_form(space, kind):
    """A function that gives a cell's next value without the access's flags, or REFUSED."""
    out = Writer(Types({}), ())
    site = Translate("%host", "ptr", ["ptr"], [], Load("", "", [], []), kind, 4, 4, (1,), 1)
    site.site = 0
    analysis = SimpleNamespace(frame_size=0, regions=[None, DeclaredRegion("", space, VOID)])
    access = InlineAccess(out, analysis, Tracking(space, True, 4, 8), site, str(abi.origin(1)))
    out.do(
        f"ret i64 {sub_group_cells.inline(access, 'i64', '%old')}\n{access.runtime[1:]}:\nret i64 {REFUSED}"
    )
    body = "\n".join([*out.prologue, *out.item_prologue, *out.lines])
    text = f"define i64 @run(ptr %state, i64 %item, i64 %old) {{\n{body}\n}}\n{METADATA}"
    library = jit.load_kernel(jit.compile_kernel(text, optimised=False), ["run"])
    return library, ctypes.CFUNCTYPE(*[ctypes.c_int64] * 4)(library["run"])


@pytest.mark.parametrize("kind", [abi.LOAD, abi.STORE, abi.ATOMIC])
@pytest.mark.parametrize("space", [abi.GLOBAL, abi.LOCAL])
def test_just_what_the_rule_allows_passes_inline(space, kind):
    _library, inline = compiled_inline_form(space, kind)
    block = Block()
    state, region = block.state, block.regions[1]
    state.sub_group_size, state.first_item, state.item, state.epoch_size = 2, FIRST_ITEM, ITEM, EPOCH
    state.group_stamp, state.stamps_per_group, state.stamp_size = 2 * EPOCH, 5 * EPOCH >> abi.STAMP_SHIFT, 8
    state.local_epoch = state.global_epoch = 3 * EPOCH
    state.sub_group_local_epoch = state.sub_group_global_epoch = 4 * EPOCH
    state.sub_group_barriers, region.space = 1, space
    region.fence = DeclaredRegion("", space, VOID).fence
    stamps = range(EPOCH, 8 * EPOCH, abi.MIXED)
    for old in [
        0,
        *(stamp | now * abi.NOW_AND_EVER for stamp, now in itertools.product(stamps, range(1, 8))),
    ]:
        new, kinds = cells.advance(state, region, old, kind)
        allowed = kinds == cells.ORDERED or not cells.conflicts(kinds, kind)
        passed = inline(ctypes.addressof(block), ITEM, old)
        assert new >= old
        assert bool(passed) == (allowed and not cells.by_other_groups(state, region, old)), old
        assert not passed or passed | kind * abi.NOW_AND_EVER == new, old
