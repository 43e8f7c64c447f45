"""Formats one call of OpenCL C's printf, which adds vectors (`%v4hlf`) to C's conversions."""

import math
import re
import struct
from collections.abc import Sequence

_CONVERSION = re.compile(
    r"%(?P<flags>[-+ #0]*)(?P<width>\d{0,4})(?:\.(?P<precision>\d{0,4}))?"
    r"(?:v(?P<lanes>2|3|4|8|16))?(?P<length>hh|hl|h|ll|l)?(?P<kind>[diouxXfFeEgGaAcsp%])"
)
_LENGTH_BYTES = {"hh": 1, "h": 2, "hl": 4, "l": 8, "ll": 8}
_FLOAT_CODES = {2: "<e", 4: "<f", 8: "<d"}


def render(format: str, arguments: Sequence[bytes | str]) -> str:
    """The text printed. An argument is its little-endian bytes, or the constant text that it points to.

    C leaves a conversion undefined if its argument is missing or of the wrong kind. It is printed as written.
    """
    remaining = iter(arguments)

    def convert(conversion: re.Match[str]) -> str:
        if conversion["kind"] == "%":
            return "%"
        argument = next(remaining, None)
        if isinstance(argument, str) and conversion["kind"] == "s":
            precision = conversion["precision"]
            return _pad(conversion, "", argument if precision is None else argument[: int(precision or 0)])
        if not isinstance(argument, bytes) or conversion["kind"] == "s":
            return conversion[0]
        lanes = _split(argument, int(conversion["lanes"] or 1))
        if not lanes or (conversion["kind"] in "fFeEgGaA" and len(lanes[0]) not in _FLOAT_CODES):
            return conversion[0]
        return ",".join(_lane(conversion, lane) for lane in lanes)

    return _CONVERSION.sub(convert, format)


def _split(argument: bytes, count: int) -> list[bytes]:
    padded = count == 3 and len(argument) % 3 != 0
    size, rest = divmod(len(argument), 4 if padded else count)
    return [] if rest or not size else [argument[lane * size :][:size] for lane in range(count)]


def _lane(conversion: re.Match[str], raw: bytes) -> str:
    kind = conversion["kind"]
    if kind == "c":
        return _pad(conversion, "", chr(raw[0]))
    if kind == "p":
        return _pad(conversion, "", hex(int.from_bytes(raw, "little")))
    if kind in "diouxX":
        size = _LENGTH_BYTES.get(conversion["length"], len(raw) if conversion["lanes"] else 4)
        return _integer(conversion, int.from_bytes(raw[:size], "little", signed=kind in "di"))
    return _float(conversion, struct.unpack(_FLOAT_CODES[len(raw)], raw)[0])


def _integer(conversion: re.Match[str], value: int) -> str:
    flags, precision, kind = conversion.group("flags", "precision", "kind")
    digits = f"{abs(value):{kind if kind in 'oxX' else 'd'}}" if value else ""
    digits = digits.zfill(1 if precision is None else int(precision or 0))
    prefix = _sign(flags, value < 0) if kind in "di" else ""
    if "#" in flags and kind in "xX" and value:
        prefix = f"0{kind}"
    if "#" in flags and kind == "o" and not digits.startswith("0"):
        digits = f"0{digits}"
    return _pad(conversion, prefix, digits, zeros=precision is None)


def _float(conversion: re.Match[str], value: float) -> str:
    flags, precision, kind = conversion.group("flags", "precision", "kind")
    places = None if precision is None else int(precision or 0)
    prefix = _sign(flags, math.copysign(1, value) < 0)
    if kind in "aA" and math.isfinite(value):
        prefix, digits = prefix + "0x", _hexadecimal(abs(value), places, "#" in flags)
    else:
        style = f"{'#' if '#' in flags else ''}.{6 if places is None else places}"
        digits = f"{abs(value):{style}{'f' if kind in 'aA' else kind}}"
    text = _pad(conversion, prefix, digits, zeros=math.isfinite(value))
    return text.upper() if kind.isupper() else text


def _hexadecimal(value: float, places: int | None, keep_point: bool) -> str:
    significand, exponent = value.hex().removeprefix("0x").split("p")
    whole, fraction = significand.split(".")
    if places is None:
        fraction = fraction.rstrip("0")
    else:
        scaled = round(math.ldexp(float.fromhex(significand), 4 * min(places, 13)))
        digits = f"{scaled:0{min(places, 13) + 1}x}"
        whole, fraction = digits[0], digits[1:].ljust(places, "0")
    return f"{whole}{'.' if fraction or keep_point else ''}{fraction}p{exponent}"


def _sign(flags: str, negative: bool) -> str:
    return "-" if negative else "+" if "+" in flags else " " if " " in flags else ""


def _pad(conversion: re.Match[str], prefix: str, text: str, zeros: bool = False) -> str:
    width = int(conversion["width"] or 0)
    if "-" in conversion["flags"]:
        return (prefix + text).ljust(width)
    if zeros and "0" in conversion["flags"]:
        return prefix + text.rjust(width - len(prefix), "0")
    return (prefix + text).rjust(width)
