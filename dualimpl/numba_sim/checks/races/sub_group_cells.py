"""Race cells for a kernel with sub-group barriers, which order the lanes of one sub-group only.

Above its flags, such a cell has these fields, from the lowest:

    mixed       one sub-group has used it in different ways, with its own barriers in between
    lane        all ones for "several lanes"
    sub-group   all ones for "several sub-groups"
    epoch       the sub-group's own; engine/epochs.py moves it on

A sub-group's barrier makes its lanes forget the earlier accesses, but other sub-groups still race with
them. Accesses of different kinds together conflict with every kind, so the one bit `mixed` remembers enough.

`advance` is the rule for one cell, and `inline` writes its conflict-free cases as IR.
"""

from dualimpl.frontend.ir.syntax import with_lanes
from dualimpl.numba_sim import abi
from dualimpl.numba_sim.compile.accesses import InlineAccess
from dualimpl.numba_sim.engine.epochs import epoch_of, sub_group_epoch_of
from dualimpl.numba_sim.native import Record, native

ORDERED = -1


@native
def advance(state: Record, fence: int, old: int, kind: int) -> tuple[int, int]:
    """For a cell that no other group has touched: its next value, and the kinds that may race, or ORDERED."""
    lane = state.item - state.first_item
    lanes = (2 * state.sub_group_size - 1) << abi.LANE_SHIFT
    sub_groups = (state.epoch_size - 1) & ~(lanes | abi.MIXED | abi.FLAGS)
    epoch = sub_group_epoch_of(state, fence)
    mine, flags = epoch + ((2 * state.first_item + lane) << abi.LANE_SHIFT), kind * abi.NOW_AND_EVER
    if old < epoch_of(state, fence):
        return mine | old & abi.EVER | flags, ORDERED
    if (old ^ mine) & sub_groups:
        return old | sub_groups | flags, abi.NOW if old & abi.MIXED else old & abi.NOW
    if old < epoch:
        mixed = abi.MIXED if old & abi.NOW != kind else old & abi.MIXED
        return mine | mixed | old & abi.EVER | flags, ORDERED
    if (old ^ mine) & lanes:
        return old | lanes | flags, old & abi.NOW
    return old | flags, ORDERED


def inline(access: InlineAccess, type_: str, old: str) -> str:
    """What cells of an IR type become, without this access's flags."""
    out, kind, is_local = access.out, access.site.kind, access.tracking.space == abi.LOCAL
    cell, truth = f"i{8 * access.tracking.cell_size}", with_lanes(type_, "i1")

    def spread(word: str) -> str:
        return out.splat(type_, word if cell == "i64" else out.let(f"trunc i64 {word} to {cell}"))

    def apply(operation: str, left: str, right: int | str) -> str:
        return out.let(
            f"{operation} {type_} {left}, {out.splat(type_, right) if isinstance(right, int) else right}"
        )

    def logic(operation: str, left: str, right: str) -> str:
        return out.let(f"{operation} {truth} {left}, {right}")

    def choose(condition: str, then: str, otherwise: str, chosen: str = type_) -> str:
        return out.let(f"select {truth} {condition}, {chosen} {then}, {chosen} {otherwise}")

    lane_limit = out.invariant(f"shl i64 {out.state('sub_group_size')}, {abi.LANE_SHIFT + 1}")
    lanes = spread(out.invariant(f"sub i64 {lane_limit}, {1 << abi.LANE_SHIFT}"))
    sub_groups = spread(out.invariant(f"sub i64 {out.state('epoch_size')}, {lane_limit}"))
    place = out.per_item(f"add i64 %item, {out.state('first_item')}")
    epoch, own_part = (
        out.state(f"sub_group_{access.epoch_field}"),
        out.per_item(f"shl i64 {place}, {abi.LANE_SHIFT}"),
    )
    mine = spread(out.per_item(f"add i64 {epoch}, {own_part}"))

    fenced = apply("icmp ult", old, spread(out.state(access.epoch_field)))
    difference = apply("xor", old, mine)
    other_sub_group = apply("icmp ne", apply("and", difference, sub_groups), 0)
    earlier = apply("icmp ult", old, spread(epoch))
    other_lane = apply("icmp ne", apply("and", difference, lanes), 0)

    never, always = "zeroinitializer", out.splat(truth, 1)
    alike = apply("icmp eq", apply("and", old, abi.NOW), kind)
    unmixed = apply("icmp eq", apply("and", old, abi.NOW | abi.MIXED), kind)
    passes = choose(other_lane, never if kind == abi.STORE else alike, always, truth)
    passes = choose(
        other_sub_group, never if kind == abi.STORE else unmixed, logic("or", earlier, passes), truth
    )
    passes = logic("or", fenced, passes)
    if not is_local:
        stamps = spread(out.invariant(f"shl i64 {out.state('stamps_per_group')}, {abi.STAMP_SHIFT}"))
        own_group = apply("icmp ult", apply("sub", old, spread(out.state("group_stamp"))), stamps)
        passes = logic("and", passes, logic("or", own_group, apply("icmp eq", old, 0)))
    access.require(out.reduce("and", truth, passes))

    renewed = apply("or", mine, apply("and", old, abi.EVER))
    new = choose(other_lane, apply("or", old, lanes), old)
    new = choose(earlier, choose(unmixed, renewed, apply("or", renewed, abi.MIXED)), new)
    return choose(fenced, renewed, choose(other_sub_group, apply("or", old, sub_groups), new))
