"""The loop that takes work-items through a pass. It defines `%item` and `%local.id0` to `%local.id2`.

It is entered from the block `%begin`. Its body ends by branching to `%next`, and the loop ends at `%exit`.
"""

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager

from dualimpl.frontend.ir.instruction import Instruction
from dualimpl.numba_sim.compile.barriers import NonUniformCall, SubGroupCall
from dualimpl.numba_sim.compile.writer import ITEM_LOOP, Writer


def runs_by_sub_groups(site_kinds: Iterable[type[Instruction]]) -> bool:
    return any(issubclass(kind, (SubGroupCall, NonUniformCall)) for kind in site_kinds)


def item_loop(
    out: Writer, site_kinds: Iterable[type[Instruction]], marks: str = "", *, may_descend: bool = False
) -> AbstractContextManager[None]:
    """`marks` is metadata for the loop over x."""
    if runs_by_sub_groups(site_kinds):
        return _over_a_sub_group(out)
    return _in_either_order(out) if may_descend else _over_the_group(out, marks)


@contextmanager
def _over_the_group(out: Writer, marks: str, prefix: str = "%") -> Iterator[None]:
    """The innermost loop is over x, so what depends on y and z alone leaves it."""
    for axis, outer in (2, "%begin"), (1, "%loop2"), (0, "%loop1"):
        out.do(f"br label %loop{axis}\nloop{axis}:")
        out.do(f"{prefix}local.id{axis} = phi i64 [0, {outer}], [%next.id{axis}, %end{axis}]")
        first = "0" if axis == 2 else f"{prefix}item{axis + 1}"
        out.do(f"{prefix}item{axis or ''} = phi i64 [{first}, {outer}], [%next.item, %end{axis}]")
    yield
    out.do(f"next:\n%next.item = add nuw nsw i64 {prefix}item, 1\nbr label %end0")
    for axis, after in (0, "%end1"), (1, "%end2"), (2, "%exit"):
        out.do(f"end{axis}:\n%next.id{axis} = add nuw nsw i64 {prefix}local.id{axis}, 1")
        more = out.let(f"icmp ult i64 %next.id{axis}, {out.state(f'local_size{axis}')}")
        out.do(
            f"br i1 {more}, label %loop{axis}, label {after}{marks if axis == 0 else ITEM_LOOP * bool(marks)}"
        )


@contextmanager
def _in_either_order(out: Writer) -> Iterator[None]:
    is_descending = out.invariant(f"icmp ne i64 {out.state('descending')}, 0")
    extents = {"item": "item_count"} | {f"local.id{axis}": f"local_size{axis}" for axis in range(3)}
    with _over_the_group(out, "", prefix="%rising."):
        for name, extent in extents.items():
            last = out.invariant(f"sub i64 {out.state(extent)}, 1")
            falling = out.let(f"sub i64 {last}, %rising.{name}")
            out.do(f"%{name} = select i1 {is_descending}, i64 {falling}, i64 %rising.{name}")
        yield


@contextmanager
def _over_a_sub_group(out: Writer) -> Iterator[None]:
    """A sub-group may start and end anywhere in a row, so the ids count up like the digits of a number."""
    out.do(f"br label %loop\nloop:\n%item = phi i64 [{out.state('first_item')}, %begin], [%next.item, %next]")
    for axis in range(3):
        first = out.state(f"first_local_id{axis}")
        out.do(f"%local.id{axis} = phi i64 [{first}, %begin], [%next.id{axis}, %next]")
    yield
    out.do("next:\n%next.item = add nuw nsw i64 %item, 1")
    carry = "1"
    for axis in range(3):
        raised = out.let(f"add nuw nsw i64 %local.id{axis}, {carry}")
        wraps = out.let(f"icmp eq i64 {raised}, {out.state(f'local_size{axis}')}")
        out.do(f"%next.id{axis} = select i1 {wraps}, i64 0, i64 {raised}")
        carry = out.let(f"zext i1 {wraps} to i64")
    more = out.let(f"icmp ult i64 %next.item, {out.state('end_item')}")
    out.do(f"br i1 {more}, label %loop, label %exit")
