"""The runtime's entry points, compiled to C functions on 64-bit words."""

from collections.abc import Iterable

import numba

from dualimpl.numba_sim.runtime import access, events, scheduler, shadow
from dualimpl.numba_sim.runtime.native import state_at


def check_access(state: int, site: int, pointer: int, nbytes: int, value: int) -> int:
    return access.access(state, site, pointer, nbytes, value)


def report_fault(state: int, kind: int, site: int, a: int, b: int) -> int:
    events.report(state_at(state), kind, site, 0, 0, a, b)
    return 0


def log_event(state: int, kind: int, site: int, nbytes: int, payload: int) -> int:
    events.log(state_at(state), kind, site, 0, 0, nbytes, payload)
    return 0


def refuel(state: int, site: int) -> int:
    return scheduler.refuel(state, site)


def run_groups(state: int) -> int:
    scheduler.run_groups(state)
    return 0


def census(cells: int, count: int, cell_size: int, totals: int) -> int:
    shadow.census(cells, count, cell_size, totals)
    return 0


def compile_exports(names: Iterable[str]) -> dict[str, tuple[str, str]]:
    """The LLVM IR of these functions, and the name that each has there."""
    compiled = {}
    for name in names:
        function = globals()[name]
        signature = numba.int64(*[numba.int64] * function.__code__.co_argcount)
        native = numba.cfunc(signature, error_model="numpy", _nrt=False)(function)
        compiled[name] = (native.inspect_llvm(), native.native_name)
    return compiled
