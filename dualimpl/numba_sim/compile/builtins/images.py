"""The image builtins. Each is compiled for one image format and one sampler; images.h has the formulas."""

import re
from dataclasses import astuple, dataclass
from enum import IntEnum
from pathlib import Path

from dualimpl.images import CHANNEL_TYPES, KINDS, ORDERS
from dualimpl.numba_sim.compile.builtins import sub_groups

PREFIX = "image."

_ACCESS = re.compile(r"(read|write)_image(f|h|i|ui)")
# For each ending of a function's name: its color type, and how that becomes a float4 and comes back.
_COLORS = {
    "f": ("float4", "{}", "{}"),
    "h": ("half4", "TO(float4, {})", "TO(half4, {})"),
    "i": ("int4", "as_float4({})", "as_int4({})"),
    "ui": ("uint4", "as_float4({})", "as_uint4({})"),
}
_QUERIES = {
    "get_image_width": ("int", "extent(image, 0)"),
    "get_image_height": ("int", "extent(image, 1)"),
    "get_image_depth": ("int", "extent(image, 2)"),
    "get_image_array_size": ("size_t", "extent(image, image.rank - 1)"),
    "get_image_channel_data_type": ("int", "image.type"),
    "get_image_channel_order": ("int", "image.order"),
    "get_image_dim": ("int2", "(int2)(extent(image, 0), extent(image, 1))"),
}
_DIMENSIONS_3D = "int4", "(int4)(extent(image, 0), extent(image, 1), extent(image, 2), 0)"
# By an image's rank: how many lanes its coordinates have, and what makes four of them.
_COORDINATES = {1: ("", "at, 0, 0, 0"), 2: ("2", "at, 0, 0"), 3: ("4", "at.xyz, 0")}


class Misuse(IntEnum):
    """Why an access to an image is undefined."""

    WRONG_FUNCTION = 1
    INTEGER_COORDINATES = 2
    UNNORMALIZED_REPEAT = 3
    FILTERED_INTEGERS = 4
    NOT_FINITE = 5
    SHARED_IMAGE = 6
    UNFIT_BLOCK = 7


@dataclass(frozen=True, slots=True)
class ImageFunction:
    """A builtin, with all that is fixed when it is compiled. It takes the image, coordinates and a color."""

    name: str
    kind: str
    order: str
    channel_type: str
    sharing: str  # "shared" if another argument is the same image, else "alone"
    sampler: str  # its bits, or "none"
    coordinate: str  # "int" or "float"

    @property
    def symbol(self) -> str:
        return PREFIX + ".".join(astuple(self))

    @staticmethod
    def of(symbol: str) -> "ImageFunction":
        return ImageFunction(*symbol.removeprefix(PREFIX).split("."))

    def source(self, function: str) -> str:
        """Its definition in OpenCL C, under the name `function`."""
        result, parameters, expression = self._definition()
        stored = CHANNEL_TYPES[self.channel_type]
        fields = {
            "rank": len(KINDS[self.kind]),
            "is_array": int("layers" in KINDS[self.kind]),
            "is_shared": int(self.sharing == "shared"),
            "order": ORDERS[self.order].code,
            "type": stored.code,
            "channels": len(ORDERS[self.order].channels),
            "channel_bytes": stored.dtype.itemsize,
        }
        image = ", ".join(f".{name} = {value}" for name, value in fields.items())
        listed = ", ".join(["global uchar *data", *parameters])
        return f"{result} {function}({listed}) {{ Image image = {{data, {image}}}; return {expression}; }}"

    def _definition(self) -> tuple[str, list[str], str]:
        """The result's type, the parameters after the image, and the result."""
        if block := sub_groups.BLOCK.fullmatch(self.name):
            return sub_groups.image_block_access(block)
        access = _ACCESS.fullmatch(self.name)
        if not access:
            is_3d_size = (self.name, self.kind) == ("get_image_dim", "image3d_t")
            result, expression = _DIMENSIONS_3D if is_3d_size else _QUERIES[self.name]
            return result, [], expression
        color, packed, unpacked = (
            ("float", "(float4){}", "{}.x") if "depth" in self.kind else _COLORS[access[2]]
        )
        lanes, padded = _COORDINATES[len(KINDS[self.kind])]
        parameter, at = f"{self.coordinate}{lanes} at", f"({self.coordinate}4)({padded})"
        first = f"image, '{access[2][0]}'"
        if access[1] == "write":
            return (
                "void",
                [parameter, f"{color} color"],
                f"write_pixel({first}, {at}, {packed.format('color')})",
            )
        if self.sampler == "none":
            return color, [parameter], unpacked.format(f"read_without_sampler({first}, {at})")
        read = "read_at_floats" if self.coordinate == "float" else "read_at_integers"
        return color, [parameter], unpacked.format(f"{read}({first}, {self.sampler}, {at})")


def operand_count(name: str) -> int | None:
    """How many arguments the builtin of this name takes, apart from a sampler. None if there is none."""
    if access := _ACCESS.fullmatch(name) or sub_groups.BLOCK.fullmatch(name):
        return 2 if access[1] == "read" else 3
    return 1 if name in _QUERIES else None


def header() -> str:
    """What each function's source needs before it."""
    misuses = "".join(f"#define {misuse.name} {misuse.value}\n" for misuse in Misuse)
    return misuses + Path(__file__).with_suffix(".h").read_text(encoding="utf-8")
