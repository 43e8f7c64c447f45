"""The fence builtins. A run never reorders accesses, so only the race check looks at them."""

from dualimpl.numba_sim.compile.builtins.overloads import Overload

LEGACY_SCOPE = -1  # of OpenCL 1.2's fences; what it means depends on the language version

_BODIES = {
    "atomic_work_item_fence": "__sim_fence(a, b, c);",
    "mem_fence": f"__sim_fence(a, memory_order_acq_rel, {LEGACY_SCOPE});",
    "read_mem_fence": f"__sim_fence(a, memory_order_acquire, {LEGACY_SCOPE});",
    "write_mem_fence": f"__sim_fence(a, memory_order_release, {LEGACY_SCOPE});",
}


def body(overload: Overload) -> str | None:
    return _BODIES.get(overload.name)
