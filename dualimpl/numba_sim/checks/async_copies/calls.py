"""The instructions with which a group's leader starts async copies and waits for them."""

from collections.abc import Callable
from dataclasses import dataclass

from dualimpl.frontend.ir.instruction import VOID, Call, Instruction
from dualimpl.numba_sim.checks.async_copies import pending
from dualimpl.numba_sim.compile.analysis import Analysis
from dualimpl.numba_sim.compile.simulated import Checked, Emitted, Translate
from dualimpl.numba_sim.compile.writer import Writer

_FUNCTIONS: dict[str, Callable[..., int]] = {
    "@__sim_start_copy": pending.start_copy,
    "@__sim_wait_for": pending.wait_for_copies,
    "@__sim_release_events": pending.release_events,
}


@dataclass(eq=False)
class CopyCall(Checked):
    """Calls a function of `pending` with its site and its operands."""

    function: Callable[..., int]

    def emit(self, out: Writer) -> None:
        out.runtime(self.function, self.site, *self.operands)


class EndOfKernel(Emitted):
    """The last work-item of a group ends, so no wait can follow."""

    def emit(self, out: Writer) -> None:
        with out.rarely(out.let(f"icmp eq i64 {out.let('add i64 %item, 1')}, {out.state('item_count')}")):
            out.runtime(pending.abandon_copies)


def mark_copies(analysis: Analysis) -> None:
    """All that was inlined from one call of a builtin shares the very same `where`."""
    calls = [one for one in analysis.body if isinstance(one, CopyCall)]
    copies = {id(call.where) for call in calls if call.function is pending.start_copy}
    if not copies:
        return
    for one in analysis.body:
        if isinstance(one, Translate) and id(one.where) in copies:
            one.by_copy = True
    analysis.body.append(EndOfKernel("", VOID, [], []))


def _copy_call(call: Call) -> Instruction:
    return CopyCall("", VOID, call.types, call.operands, _FUNCTIONS[call.callee])


PRIMITIVES = dict.fromkeys(_FUNCTIONS, _copy_call)
