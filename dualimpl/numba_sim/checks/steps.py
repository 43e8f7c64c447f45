"""A kernel must end. Each loop counts its instructions, which also lets Python handle a Ctrl-C."""

from dataclasses import dataclass

from dualimpl.findings import Finding
from dualimpl.frontend.ir import instruction as ir
from dualimpl.numba_sim import abi
from dualimpl.numba_sim.compile.inline import FlatKernel
from dualimpl.numba_sim.compile.simulated import Counted
from dualimpl.numba_sim.compile.writer import Writer
from dualimpl.numba_sim.engine.events import report, stop
from dualimpl.numba_sim.engine.scheduler import must_stop
from dualimpl.numba_sim.engine.stops import barrier_site
from dualimpl.numba_sim.native import Record, exported, native, state_at, words_at
from dualimpl.numba_sim.unit import Check, Fault, fault_code

_STEPS_PER_CALL = 1 << 14  # between two calls to the runtime


@dataclass(eq=False)
class Iteration(Counted):
    """The start of a loop's iteration, which has `steps` instructions apart from those of inner loops."""

    steps: int = 0

    def emit(self, out: Writer) -> None:
        counter = out.counter("steps")
        total = out.add_to(counter, max(self.steps, abi.FEWEST_STEPS))
        with out.rarely(out.let(f"icmp sgt i64 {total}, {_STEPS_PER_CALL}")):
            out.do(f"store i64 0, ptr {counter}")
            out.branch_unless(out.let(f"icmp eq i64 {out.runtime(count_loop_steps, self.site)}, 0"), "%exit")


def mark_loops(kernel: FlatKernel) -> None:
    starts, loops, body = dict[str, int](), dict[str, Iteration](), kernel.body
    counted = bytearray(len(body))
    for place, one in enumerate(body):
        if isinstance(one, ir.Label):
            starts[one.result] = place
        elif isinstance(one, ir.Terminator):
            for head in starts.keys() & one.targets:
                start = starts[head]
                loop = loops.setdefault(
                    head, Iteration("", ir.VOID, [], [], where=one.where or body[start].where)
                )
                loop.steps += counted.count(0, start, place)
                counted[start:place] = b"\1" * (place - start)
    for head in sorted(loops, key=starts.__getitem__, reverse=True):
        body.insert(starts[head] + 1, loops[head])


@native
def count_steps(state: Record, site: int, steps: int) -> None:
    state.steps += steps
    if state.steps > state.step_limit:
        stop(state, abi.ENDLESS)
        report(state, STEP_LIMIT, site, 0, 0, 0, 0)


@exported
def count_loop_steps(state_address: int, site: int) -> int:
    """Return 1 if the group must give up. Without stops, each work-item has a count of its own."""
    state = state_at(state_address)
    if not state.stops and state.stepping_item != state.item:
        state.stepping_item, state.steps = state.item, 0
    count_steps(state, site, _STEPS_PER_CALL)
    return 1 if must_stop(state, _STEPS_PER_CALL // abi.FEWEST_STEPS) else 0


@native
def barrier_rule(state: Record, waiter: int) -> bool:
    steps = (state.end_item - state.first_item) * abi.FEWEST_STEPS
    count_steps(state, barrier_site(words_at(state.stops)[waiter]), steps)
    return True


def wording(fault: Fault) -> Finding:
    whose = "its work-group has" if fault.replay.build.has_barriers else "it has"
    return fault.finding(
        f"{fault.who} is still in this loop when {whose} run {fault.replay.limits.steps:,} instructions\n"
        "the launch was stopped there; Limits.steps raises the limit"
    )


STEP_LIMIT = fault_code("step_limit", wording)
CHECK = Check(kind="step_limit", flattened=mark_loops, barrier_rule=barrier_rule)
