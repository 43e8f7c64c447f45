"""The builtins that concern a work-item's place and its pointers: ids, barriers and address spaces."""

from dualimpl.numba_sim import abi
from dualimpl.numba_sim.compile.builtins.overloads import Overload

_QUERIES = ("global_id", "global_size", "global_offset", "local_id", "local_size", "group_id", "num_groups")
_SPACES = {"global": abi.GLOBAL, "local": abi.LOCAL, "private": abi.PRIVATE}

_BODIES = {
    **{f"get_{query}": f"__sim_{query}(a)" for query in _QUERIES},
    "get_work_dim": "__sim_work_dim()",
    "get_enqueued_local_size": "__sim_enqueued_size(a)",
    "get_local_linear_id": "__sim_item()",
    "get_global_linear_id": """
        size_t id = 0;
        for (int axis = 2; axis >= 0; axis--)
            id = id * __sim_global_size(axis) + __sim_global_id(axis) - __sim_global_offset(axis);
        return id;""",
    "barrier": "__sim_barrier(a, 0);",
    "work_group_barrier": "__sim_barrier(a, 0);",
    "sub_group_barrier": "__sim_sub_group_barrier(a, 0);",
    "prefetch": ";",  # the simulator has no cache to warm
    **{f"to_{name}": f"__sim_space((ulong)a) == {space} ? (R)a : (R)NULL" for name, space in _SPACES.items()},
    "get_fence": f"__sim_space((ulong)a) == {abi.LOCAL} ? CLK_LOCAL_MEM_FENCE : CLK_GLOBAL_MEM_FENCE",
}


def body(overload: Overload) -> str | None:
    if overload.name in ("work_group_barrier", "sub_group_barrier") and len(overload.parameters) == 2:
        fence = "__sim_fence(a, memory_order_acq_rel, b);"  # its scope may reach other groups
        barrier = _BODIES[overload.name].replace(", 0)", ", b)")  # all must pass the same scope
        return f"{fence} {barrier} {fence}"
    return _BODIES.get(overload.name)
