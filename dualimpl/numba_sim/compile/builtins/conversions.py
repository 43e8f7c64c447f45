"""convert_T, with saturation and the four rounding modes."""

import re

from dualimpl.numba_sim.compile.builtins.overloads import Overload, Type

NAME = re.compile(r"convert_(u?(?:char|short|int|long)|half|float|double)\d*(_sat)?(?:_rt([ezpn]))?")
ROUNDERS = {"e": "rint", "p": "ceil", "n": "floor"}
_SIGNIFICAND_BITS = {"half": 11, "float": 24, "double": 53}


def body(overload: Overload) -> str | None:
    match = NAME.fullmatch(overload.name)
    if not match or len(overload.parameters) != 1:
        return None
    source = overload.parameters[0]
    target = Type(match[1], source.lanes)
    if target.is_float:
        return _to_float(source, target, match[3] or "e")
    if source.is_float:
        # Out of range, the result without _sat is ours to choose, so it saturates too.
        rounded = f"__builtin_elementwise_{ROUNDERS[match[3]]}(a)" if match[3] in ROUNDERS else "a"
        return f"{_saturate(rounded, source, target)} return saturated;"
    if not match[2]:
        return "CONVERT(a, R)"
    least, greatest = max(source.range[0], target.range[0]), min(source.range[1], target.range[1])
    return f"CONVERT(MIN(MAX(a, (T)(S){least}UL), (T)(S){greatest}UL), R)"


def _saturate(value: str, source: Type, target: Type) -> str:
    """Statements that truncate a float into the integer `saturated`, and say if it was `too_big`."""
    wide = Type("double" if source.bits == 64 else "float", source.lanes)
    mask = target.as_integer(True)
    least, greatest = target.range
    return f"""
        typedef {wide} F; typedef {target} Z;
        F x = CONVERT({value}, F), least = ({wide.element}){least}.0, past = ({wide.element}){greatest + 1}.0;
        F in_range = x != x || x >= past ? (F)0 : x < least ? least : x;
        {mask} too_big = CONVERT(x >= past, {mask});
        Z saturated = too_big ? (Z)({target.element}){greatest}UL : CONVERT(in_range, Z);"""


def _to_float(source: Type, target: Type, mode: str) -> str:
    """Rounds to the nearest, then steps to the neighbour if that went the wrong way."""
    is_exact = source.bits <= (target.bits if source.is_float else _SIGNIFICAND_BITS[target.element])
    if mode == "e" or is_exact:
        return "CONVERT(a, R)"
    mask = target.as_integer(True)
    if source.is_float:
        compare = "T back = CONVERT(r, T); M above = CONVERT(back > a, M), below = CONVERT(back < a, M);"
    else:
        compare = f"""{_saturate("r", target, source)}
            M above = CONVERT(too_big || saturated > a, M);
            M below = CONVERT(saturated < a, M) || CONVERT(r == (R)-INFINITY, M);"""
    wrong_way = {"p": "below", "n": "above", "z": "negative ? below : above"}[mode]
    away_from_zero = {"p": "!negative", "n": "negative", "z": "(M)0"}[mode]
    return f"""
        typedef {mask} M; R r = CONVERT(a, R); {compare}
        M bits = AS(r, M), negative = bits < (M)0;
        bits += ({wrong_way}) ? (({away_from_zero}) ? (M)1 : (M)-1) : (M)0;
        return AS(bits, R);"""
