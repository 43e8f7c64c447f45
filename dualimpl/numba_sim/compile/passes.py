"""The shape of proved code: a function for one work-item, and a loop around it for each place it can start.

LLVM inlines the function into each loop, and keeps of it only what can be reached from that place. Each loop
is then simple enough to run several work-items at once, in the lanes of the processor's vectors.
"""

from collections.abc import Sequence

from dualimpl.numba_sim import abi
from dualimpl.numba_sim.compile.item_loop import item_loop
from dualimpl.numba_sim.compile.writer import ACCESS_GROUP, INDEPENDENT_ITEM_LOOP, ITEM_LOOP, Writer


def functions(
    item: Writer, loops: Writer, state: str, starts: Sequence[int], *, independent: bool
) -> list[str]:
    """`item` holds a work-item's code, which starts by `%from` and ends at `%next`, or at `%exit` to give up.

    `starts` are the values of `%from`. Work-items are `independent` if none touches what another writes.
    """
    counters = "".join(f", ptr {name}" for name in item.counters.values())
    ids = "i64 %item, i64 %local.id0, i64 %local.id1, i64 %local.id2"
    text = [
        f"define internal i1 @work_item({state}, i32 %from, {ids}{counters}) alwaysinline nounwind {{\nbegin:"
    ]
    text += [*item.prologue, *item.item_prologue, *item.lines, "next:\nret i1 true\nexit:\nret i1 false\n}"]

    with item_loop(loops, (), INDEPENDENT_ITEM_LOOP if independent else ITEM_LOOP):
        goes_on = loops.let(
            f"call i1 @work_item(ptr %state, i32 %from, {ids}{counters}){ACCESS_GROUP * independent}"
        )
        loops.do(f"br i1 {goes_on}, label %next, label %exit")
    text += [f"define internal void @pass({state}, i32 %from{counters}) alwaysinline nounwind {{\nbegin:"]
    text += [*loops.prologue, *loops.lines, "exit:\nret void\n}"]

    run = Writer(item.types, item.tracking)
    run.counters = item.counters
    start = run.let(f"load i32, ptr {run.state('stops', 'ptr')}") if len(starts) > 1 else str(abi.NOT_STARTED)
    run.do(f"switch i32 {start}, label %exit [{' '.join(f'i32 {one}, label %from{one}' for one in starts)}]")
    for one in starts:
        run.do(f"from{one}:\ncall void @pass(ptr %state, i32 {one}{counters})\nbr label %exit")
    run.block("%exit")
    run.flush_counters()
    return [*text, run.function(state)]
