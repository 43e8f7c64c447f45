"""The functions that a whole work-group calls together: collectives and async copies."""

import re

from dualimpl.numba_sim import abi
from dualimpl.numba_sim.compile.builtins import combining
from dualimpl.numba_sim.compile.builtins.overloads import Overload

_ARITHMETIC = re.compile(rf"work_group_(?:reduce|scan_(inclusive|exclusive))_({combining.NAMES})")
_VOTES = {"work_group_all": "work_group_reduce_logical_and", "work_group_any": "work_group_reduce_logical_or"}
_RESULT = "EXCHANGE(T)[GROUP_RESULT]"

_BROADCAST = f"""
    size_t x = {{0}}, y = {{1}}, z = {{2}};
    __sim_group_call(mixed(mixed(x, y), z));
    if (x == __sim_local_id(0) && y == __sim_local_id(1) && z == __sim_local_id(2)) {_RESULT} = a;
    __sim_group_call(0);
    bool exists = x < __sim_local_size(0) && y < __sim_local_size(1) && z < __sim_local_size(2);
    return EXCHANGE(T)[exists ? GROUP_RESULT : MISSING];"""

# The leader copies at once, and checks/async_copies sees to it that no work-item can tell.
_COPY = f"""
    __sim_group_call(mixed(mixed(mixed(mixed((ulong)a, (ulong)b), c), {{stride}}), EVENT_BITS({{event}})));
    bool is_new = !EVENT_BITS({{event}});
    if (is_new) EVENT_BITS({{event}}) = {abi.FIRST_EVENT}UL + __sim_group_stops();
    if (IS_LEADER) {{{{
        __sim_start_copy((ulong)a, (ulong)b, c, sizeof(T), {{stride}}, EVENT_BITS({{event}}), is_new);
        for (size_t i = 0; i < c; i++)
            a[i * {{write_stride}}] = b[i * {{read_stride}}];
    }}}}
    return {{event}};"""

_BODIES = {
    "async_work_group_copy": _COPY.format(stride=1, write_stride=1, read_stride=1, event="d"),
    "wait_group_events": """
        ulong key = 0;
        for (int i = 0; i < a; i++)
            key = mixed(key, EVENT_BITS(b[i]));
        __sim_group_call(key);
        if (IS_LEADER) {
            for (int i = 0; i < a; i++)
                __sim_wait_for(EVENT_BITS(b[i]));
            __sim_release_events();
        }""",
}


def body(overload: Overload) -> str | None:
    name, parameters = _VOTES.get(overload.name, overload.name), overload.parameters
    if not parameters:
        return None
    if name == "async_work_group_strided_copy":
        write_stride, read_stride = ("d", "1") if parameters[0].space == abi.GLOBAL else ("1", "d")
        return _COPY.format(stride="d", write_stride=write_stride, read_stride=read_stride, event="e")
    if name == "work_group_broadcast":
        return _BROADCAST.format(*["b_", "c_", "d_"][: len(parameters) - 1], 0, 0, 0)
    if (match := _ARITHMETIC.fullmatch(name)) and parameters[0].is_number:
        operation = combining.operation(match[2], parameters[0])
        ending = f"return {match[1]};" if match[1] else f"__sim_group_call(0); return {_RESULT};"
        return f"{operation.setup} __sim_group_call(0); {operation.scan(_RESULT)} {ending}"
    return _BODIES.get(name)
