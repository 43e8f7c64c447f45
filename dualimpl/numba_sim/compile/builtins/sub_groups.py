"""The sub-group functions of Khronos, Intel, Qualcomm and Arm. groups.h says how lanes pass values."""

import re

from dualimpl.numba_sim import abi
from dualimpl.numba_sim.compile.builtins import combining
from dualimpl.numba_sim.compile.builtins.overloads import Overload, Type
from dualimpl.numba_sim.compile.builtins.template import lanes_of

_ALL, _SOME = "__sim_sub_group_call", "__sim_non_uniform_call"
_ARITHMETIC = re.compile(
    rf"sub_group_(non_uniform_|clustered_)?(?:reduce|scan_(inclusive|exclusive))_({combining.NAMES})"
)
BLOCK = re.compile(r"intel_sub_group_block_(read|write)(?:_u([csil]))?(2|4|8|16)?")
_VOTES = {"all": "logical_and", "any": "logical_or"}
_VOTE = re.compile(r"sub_group_(non_uniform_)?(all|any)")


def _take(lane: str, stop: str = _SOME, key: str = "0") -> str:
    """Return the first argument of another lane. The lanes must agree on `key`."""
    return f"EXCHANGE(T)[own_place()] = a; {stop}({key}); return EXCHANGE(T)[place_of({lane})];"


_STORE_BOTH = (
    "EXCHANGE(T)[own_place()] = a; EXCHANGE(T)[SECOND + own_place()] = b; __sim_non_uniform_call(0);"
)

# Intel's shuffles see the first arguments of all lanes, followed by the second ones, as one row.
_TAKE_FROM_ROW = f"""{_STORE_BOTH}
    uint index = {{index}}, place = place_of(index < 2 * LANES ? index & LANES - 1 : MOST_LANES);
    return EXCHANGE(T)[place + (index & LANES ? SECOND : 0)];"""

_BODIES = {
    "get_max_sub_group_size": "LANES",
    "get_sub_group_size": "MIN(LANES, (uint)(__sim_item_count() - __sim_item()) + LANE)",
    "get_sub_group_local_id": "LANE",
    "get_sub_group_id": "(uint)__sim_item() >> __builtin_ctz(LANES)",
    "get_num_sub_groups": "((uint)__sim_item_count() + LANES - 1) >> __builtin_ctz(LANES)",
    "get_enqueued_num_sub_groups": """
        uint items = __sim_enqueued_size(0) * __sim_enqueued_size(1) * __sim_enqueued_size(2);
        return (items + LANES - 1) >> __builtin_ctz(LANES);""",
    "sub_group_elect": f"{_SOME}(0); return IS_LEADER;",
    # Broadcasts and shuffles
    "sub_group_broadcast": _take("b_", _ALL, key="b_"),
    "intel_sub_group_broadcast": _take("b_", _ALL, key="b_"),
    "sub_group_non_uniform_broadcast": _take("b_", key="b_"),
    "sub_group_broadcast_first": _take("__sim_leader() & LANES - 1"),
    "sub_group_shuffle": _take("b_"),
    "intel_sub_group_shuffle": _take("b_"),
    "sub_group_shuffle_xor": _take("LANE ^ b_"),
    "intel_sub_group_shuffle_xor": _take("LANE ^ b_"),
    "sub_group_shuffle_up": _take("__builtin_elementwise_sub_sat(LANE + 1, b_) - 1"),
    "sub_group_shuffle_down": _take("__builtin_elementwise_add_sat(LANE, b_)"),
    "intel_sub_group_shuffle_up": _TAKE_FROM_ROW.format(index="LANES + LANE - c_"),
    "intel_sub_group_shuffle_down": _TAKE_FROM_ROW.format(index="LANE + c_"),
    "sub_group_rotate": _take("LANE + b_ & LANES - 1", key="b_"),
    "sub_group_clustered_rotate": _take("LANE & -c_ | LANE + b_ & c_ - 1", key="b_"),
    "qcom_sub_group_shuffle_xor": f"""
        EXCHANGE(T)[own_place()] = a;
        {_SOME}(0);
        if (b_ >= c_ || !is_active(LANE ^ b_)) return d;
        return EXCHANGE(T)[place_of(LANE ^ b_)];""",
    # Ballots
    "sub_group_ballot": f"""
        EXCHANGE(int)[own_place()] = a;
        {_SOME}(0);
        if (IS_LEADER) {{
            ulong low = 0, high = 0;
            for (uint lane = LANE; lane < LANES; lane++) {{
                ulong bit = is_active(lane) ? (ulong)(EXCHANGE(int)[place_of(lane)] != 0) << lane : 0;
                low |= lane < 64 ? bit : 0, high |= lane < 64 ? 0 : bit;
            }}
            EXCHANGE(uint4)[RESULT] = as_uint4((ulong2)(low, high));
        }}
        return EXCHANGE(uint4)[RESULT];""",
    "sub_group_non_uniform_all_equal": f"""
        EXCHANGE(T)[own_place()] = a;
        {_SOME}(0);
        if (IS_LEADER) {{
            int equal = 1;
            for (uint lane = LANE; lane < LANES; lane++)
                if (is_active(lane)) equal &= EXCHANGE(T)[place_of(lane)] == a;
            EXCHANGE(int)[RESULT] = equal;
        }}
        return EXCHANGE(int)[RESULT];""",
    "sub_group_inverse_ballot": """
        ulong2 bits = as_ulong2(a);
        __sim_non_uniform_call(mixed(bits.x, bits.y));
        return bit_of(bits.x, bits.y, LANE);""",
    "sub_group_ballot_bit_extract": "bit_of(as_ulong2(a).x, as_ulong2(a).y, b_)",
    "sub_group_ballot_bit_count": "count_lanes(a & lanes_before(LANES))",
    "sub_group_ballot_inclusive_scan": "count_lanes(a & lanes_before(LANE + 1))",
    "sub_group_ballot_exclusive_scan": "count_lanes(a & lanes_before(LANE))",
    "sub_group_ballot_find_lsb": "lowest_lane(a & lanes_before(LANES))",
    "sub_group_ballot_find_msb": "highest_lane(a & lanes_before(LANES))",
    "get_sub_group_eq_mask": "lanes_before(LANE + 1) ^ lanes_before(LANE)",
    "get_sub_group_ge_mask": "lanes_before(LANES) ^ lanes_before(LANE)",
    "get_sub_group_gt_mask": "lanes_before(LANES) ^ lanes_before(LANE + 1)",
    "get_sub_group_le_mask": "lanes_before(LANE + 1)",
    "get_sub_group_lt_mask": "lanes_before(LANE)",
}

# Sixteen lanes hold two 4x4 matrices, row by row, and each gets its element of their product.
_MATRIX_PRODUCT = f"""{_STORE_BOTH}
    R sum = c_;
    for (uint k = 0; k < 4; k++) {{{{
        T left = EXCHANGE(T)[place_of(LANE & ~3 | k)];
        T right = EXCHANGE(T)[SECOND + place_of(LANE & ~12 | 4 * k)];
        sum += {{product}};
    }}}}
    return sum;"""


def body(overload: Overload) -> str | None:
    name, parameters = overload.name, overload.parameters
    if name in _BODIES or not parameters:
        return _BODIES.get(name)
    if vote := _VOTE.fullmatch(name):
        name = f"sub_group_{vote[1] or ''}reduce_{_VOTES[vote[2]]}"
    if (match := _ARITHMETIC.fullmatch(name.removeprefix("intel_"))) and parameters[0].is_number:
        prefix, scan, operator = match.groups()
        stop, operation = _SOME if prefix else _ALL, combining.operation(operator, parameters[0])
        if scan:
            return f"{operation.setup} {stop}(0); {operation.scan('EXCHANGE(T)[RESULT]')} return {scan};"
        return _reduction(operation, stop, cluster="MAX(b, 1u)" if prefix == "clustered_" else "MOST_LANES")
    if (match := BLOCK.fullmatch(name)) and parameters[0].is_pointer:
        return _block_access(match[1], int(match[3] or 1), parameters[0])
    if name == "arm_matrix_multiply":
        pairs = zip(
            lanes_of("left", parameters[0].lanes), lanes_of("right", parameters[0].lanes), strict=True
        )
        return _MATRIX_PRODUCT.format(product=" + ".join(f"(R){left} * (R){right}" for left, right in pairs))
    return None


def _reduction(operation: combining.Reduction, stop: str, cluster: str) -> str:
    """The leader works out the result of every cluster."""
    return f"""{operation.setup}
        EXCHANGE(T)[own_place()] = a;
        {stop}(0);
        uint size = {cluster};
        if (IS_LEADER) {{
            T total = a;
            uint current = LANE / size;
            for (uint lane = LANE + 1; lane < LANES; lane++) {{
                if (!is_active(lane)) continue;
                T value = EXCHANGE(T)[place_of(lane)];
                if (lane / size == current) {{
                    total = {operation.formula.format("total", "value")};
                }} else {{
                    EXCHANGE(T)[SECOND + current] = total;
                    total = value, current = lane / size;
                }}
            }}
            EXCHANGE(T)[SECOND + current] = total;
        }}
        return EXCHANGE(T)[SECOND + LANE / size];"""


def _block_access(action: str, count: int, pointer: Type) -> str:
    """Lanes take neighbouring elements, and a vector's components lie a sub-group apart.

    The first lane's first access carries the alignment that the whole block needs.
    """
    first = f"*(volatile {'local' if pointer.space == abi.LOCAL else 'global'} First *)a"
    start = f"typedef S First __attribute__((aligned({4 if action == 'read' else 16}))); {_ALL}((ulong)a);"
    places = [f"a[LANE + {row} * LANES]" for row in range(count)]
    if action == "read":
        values = [f"LANE ? {places[0]} : {first}", *places[1:]]
        return f"{start} R block = (R)({', '.join(values)}); return IF_WHOLE_SUB_GROUP(R, block);"
    kind = Type(pointer.element, count)
    head, *rest = lanes_of("b", count)
    stores = (f"{place} = {value};" for place, value in zip(places[1:], rest, strict=True))
    return f"""{start}
        b = IF_WHOLE_SUB_GROUP({kind}, b);
        if (LANE) {places[0]} = {head}; else {first} = {head};
        {" ".join(stores)}"""


def image_block_access(name: re.Match[str]) -> tuple[str, list[str], str]:
    """For a block function on an image: its result's type, the parameters after the image, and the result."""
    element = Type({"c": "uchar", "s": "ushort", "l": "ulong"}.get(name[2], "uint"), int(name[3] or 1))
    size, rows = element.bits // 8, list(enumerate(lanes_of("block", element.lanes)))
    if name[1] == "read":
        values = ", ".join(f"({element.element})read_block_row(image, at, {row}, {size})" for row, _ in rows)
        return str(element), ["int2 at"], f"start_block(image, at, false), ({element})({values})"
    writes = ", ".join(f"write_block_row(image, at, {row}, {size}, {value})" for row, value in rows)
    return "void", ["int2 at", f"{element} block"], f"start_block(image, at, true), {writes}"
