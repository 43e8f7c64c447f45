"""The builtins that concern a work-item's place and its group: ids, barriers and async copies."""

from dualimpl.numba_sim.compile.builtins.overloads import Overload

_QUERIES = ("global_id", "global_size", "global_offset", "local_id", "local_size", "group_id", "num_groups")

# The key makes it a divergence if the work-items disagree about the arguments. The first one copies.
# The key also serves as the new event, so that work-items that wait for different copies diverge as well.
_COPY = """
    ulong key = mixed(mixed(mixed(mixed((ulong)a, (ulong)b), c), {stride}), EVENT_BITS({event}));
    __sim_barrier(0, key);
    if ((__sim_local_id(0) | __sim_local_id(1) | __sim_local_id(2)) == 0)
        for (size_t i = 0; i < c; i++)
            a[i * {write_stride}] = b[i * {read_stride}];
    EVENT_BITS({event}) = EVENT_BITS({event}) ?: key;
    return {event};"""

_BODIES = {
    **{f"get_{query}": f"__sim_{query}(a)" for query in _QUERIES},
    "get_work_dim": "__sim_work_dim()",
    "get_enqueued_local_size": "__sim_local_size(a)",
    "get_local_linear_id": """
        size_t id = 0;
        for (int axis = 2; axis >= 0; axis--)
            id = id * __sim_local_size(axis) + __sim_local_id(axis);
        return id;""",
    "get_global_linear_id": """
        size_t id = 0;
        for (int axis = 2; axis >= 0; axis--)
            id = id * __sim_global_size(axis) + __sim_global_id(axis) - __sim_global_offset(axis);
        return id;""",
    "barrier": "__sim_barrier(fences(a), 0);",
    "work_group_barrier": "__sim_barrier(fences(a), 0);",
    "wait_group_events": """
        ulong events = 0;
        for (int i = 0; i < a; i++)
            events = mixed(events, EVENT_BITS(b[i]));
        __sim_barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE, events);""",
    "async_work_group_copy": _COPY.format(stride=1, write_stride=1, read_stride=1, event="d"),
    "prefetch": ";",  # the simulator has no cache to warm
}
_GLOBAL = 1


def body(overload: Overload) -> str | None:
    if overload.name == "async_work_group_strided_copy" and overload.parameters:
        write_stride, read_stride = ("d", "1") if overload.parameters[0].space == _GLOBAL else ("1", "d")
        return _COPY.format(stride="d", write_stride=write_stride, read_stride=read_stride, event="e")
    return _BODIES.get(overload.name)
