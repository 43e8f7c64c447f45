"""How an operation passes undefined bits on.

A value's shadow is an integer, or a vector of integers, of the same size, in which a set bit means that the
value's bit is undefined. A result's bit is defined only if it is the same whatever those bits are.
"""

from dualimpl.frontend.ir import instruction as ir
from dualimpl.frontend.ir.syntax import vector, with_lanes
from dualimpl.numba_sim.compile.writer import Writer

DEFINED = "zeroinitializer"

_SAME_BITS = ("trunc", "zext", "sext")
_BIT_PERMUTATIONS = ("@llvm.bswap.", "@llvm.bitreverse.")
_FUNNEL_SHIFTS = ("@llvm.fshl.", "@llvm.fshr.")
_EXTREMA = ("@llvm.umin.", "@llvm.umax.", "@llvm.smin.", "@llvm.smax.")
_SIGN_CHANGES = ("@llvm.fabs.", "@llvm.copysign.")


def _lane_bits(type_: str) -> int:
    return int(vector(type_)[1][1:])


def _sign_bit(type_: str) -> int:
    return -1 << _lane_bits(type_) - 1


class Bits:
    def __init__(self, out: Writer) -> None:
        self.out = out

    def type_of(self, type_: str) -> str:
        """The type of a value's shadow.

        That of a struct or an array is one integer, laid out as in memory.
        """
        lane = vector(type_)[1]
        return type_ if lane[0] == "i" else with_lanes(type_, f"i{8 * self.out.types[lane].accessed}")

    def propagate(self, one: ir.Instruction, shadows: list[str]) -> str:
        """The shadow of an instruction's result, from those of its operands."""
        out, type_ = self.out, self.type_of(one.type)
        if isinstance(one, ir.Binary) and one.operator[0] != "f":
            return self.arithmetic(one.operator, type_, one.operands, shadows)
        if isinstance(one, ir.Compare) and one.operator == "icmp":
            return self._comparison(one, shadows)
        if isinstance(one, ir.Select):
            return self._selection(one, shadows)
        if isinstance(one, ir.Cast) and "fp" not in one.operator:
            return self._cast(one, shadows[0])
        if isinstance(one, ir.Unary):
            return shadows[0]
        if isinstance(one, ir.ExtractLane | ir.InsertLane):
            return self._lane(one, shadows)
        if isinstance(one, ir.Shuffle):
            source = self.type_of(one.types[0])
            return out.let(f"shufflevector {source} {shadows[0]}, {source} {shadows[1]}, {one.typed(2)}")
        if isinstance(one, ir.Member):
            return self._member(one, shadows)
        if isinstance(one, ir.Call):
            return self._intrinsic(one, shadows)
        return self.whole_lanes(one.type, one.types, shadows)

    def _intrinsic(self, one: ir.Call, shadows: list[str]) -> str:
        out, type_ = self.out, self.type_of(one.type)
        if one.callee.startswith(_EXTREMA):
            return self._extremum(one, shadows)
        if one.callee.startswith(_SIGN_CHANGES):
            sign = _sign_bit(type_)
            signs = self._apply("and", type_, shadows[1], sign) if shadows[1:] else DEFINED
            return self.union(type_, self._apply("and", type_, shadows[0], ~sign), signs)
        if one.callee.startswith(_BIT_PERMUTATIONS):
            return out.let(f"call {type_} {one.callee}({type_} {shadows[0]})")
        if one.callee.startswith(_FUNNEL_SHIFTS):
            moved = out.let(
                f"call {type_} {one.callee}({type_} {shadows[0]}, {type_} {shadows[1]}, {one.typed(2)})"
            )
            return self.union(type_, moved, self.whole_lanes(one.type, one.types[2:], shadows[2:]))
        return self.whole_lanes(one.type, one.types, shadows)

    def arithmetic(self, operator: str, type_: str, values: list[str], shadows: list[str]) -> str:
        either = self.union(type_, *shadows)
        if operator == "xor":
            return either
        if operator in ("and", "or"):  # a defined 0, or a defined 1, decides alone
            flip = 0 if operator == "and" else -1
            left, right = (
                self.union(type_, self._apply("xor", type_, value, flip), shadow)
                for value, shadow in zip(values, shadows, strict=True)
            )
            return self._apply("and", type_, either, self._apply("and", type_, left, right))
        if operator in ("shl", "lshr", "ashr"):
            moved = self._apply(operator, type_, shadows[0], values[1])
            return self.union(type_, moved, self.whole_lanes(type_, [type_], shadows[1:]))
        if operator in ("add", "sub"):
            return self.union(type_, either, self._carries(operator, type_, values, shadows))
        if operator == "mul":  # each factor's trailing zeros move the other's undefined bits up
            factors = (
                self.union(type_, value, shadow) for value, shadow in zip(values, shadows, strict=True)
            )
            moved_up = (self._apply("mul", type_, *pair) for pair in zip(factors, shadows[::-1], strict=True))
            lowest = self.union(type_, *moved_up)
            return self._apply("or", type_, lowest, self._apply("sub", type_, DEFINED, lowest))
        return self.whole_lanes(type_, [type_, type_], shadows)

    def whole_lanes(self, type_: str, types: list[str], shadows: list[str]) -> str:
        """A lane is undefined if any bit is, in that lane of an operand or in one of another shape."""
        out, flags, undefined = self.out, with_lanes(type_, "i1"), DEFINED
        for source, shadow in zip(types, shadows, strict=True):
            if shadow == DEFINED:
                continue
            if vector(source)[0] == vector(type_)[0]:
                lanes = self._apply("icmp ne", self.type_of(source), shadow, DEFINED)
            else:
                lanes = out.splat(flags, self.any(source, shadow))
            undefined = self.union(flags, undefined, lanes)
        return self._resized("sext", flags, undefined, self.type_of(type_))

    def any(self, type_: str, shadow: str) -> str:
        """Whether a value has an undefined bit."""
        lanes = self._apply("icmp ne", self.type_of(type_), shadow, DEFINED)
        return self.out.reduce("or", with_lanes(type_, "i1"), lanes)

    def union(self, type_: str, left: str, right: str) -> str:
        return (
            left if right == DEFINED else right if left == DEFINED else self._apply("or", type_, left, right)
        )

    def _carries(self, operator: str, type_: str, values: list[str], shadows: list[str]) -> str:
        """The bits in which the least and the greatest result differ."""
        (least, greatest), others = (
            self._extremes(type_, *pair) for pair in zip(values, shadows, strict=True)
        )
        lowers, raises = others if operator == "add" else others[::-1]
        low, high = (
            self._apply(operator, type_, least, lowers),
            self._apply(operator, type_, greatest, raises),
        )
        return self._apply("xor", type_, low, high)

    def _extremes(self, type_: str, value: str, shadow: str) -> tuple[str, str]:
        """The least and the greatest that an unsigned value may be."""
        greatest = self.union(type_, value, shadow)
        return self._apply("xor", type_, greatest, shadow), greatest

    def _comparison(self, one: ir.Compare, shadows: list[str]) -> str:
        type_, flags = self.type_of(one.types[0]), one.type
        values = [self._as_integer(one.types[0], value) for value in one.operands]
        if one.predicate in ("eq", "ne"):  # a defined bit that differs decides
            either = self.union(type_, *shadows)
            least, _ = self._extremes(type_, self._apply("xor", type_, *values), either)
            is_open = self._apply("icmp eq", type_, least, DEFINED)
            return self._apply("and", flags, is_open, self._apply("icmp ne", type_, either, DEFINED))
        if one.predicate[0] == "s":  # with the sign flipped, signed numbers compare as unsigned ones do
            values = [self._apply("xor", type_, value, _sign_bit(type_)) for value in values]
        left, right = (self._extremes(type_, *pair) for pair in zip(values, shadows, strict=True))
        compare = f"icmp u{one.predicate[1:]}"
        ends = self._apply(compare, type_, left[0], right[1]), self._apply(compare, type_, left[1], right[0])
        return self._apply("xor", flags, *ends)

    def _extremum(self, one: ir.Call, shadows: list[str]) -> str:
        """The least and the greatest result share their leading bits with all that lie between."""
        type_, values, name = one.type, one.operands, one.callee.split(".")[1]
        if name[0] == "s":
            values = [self._apply("xor", type_, value, _sign_bit(type_)) for value in values]
        left, right = (self._extremes(type_, *pair) for pair in zip(values, shadows, strict=True))
        least, greatest = (
            self.out.let(f"call {type_} @llvm.u{name[1:]}({type_} {first}, {type_} {second})")
            for first, second in zip(left, right, strict=True)
        )
        differing = self._apply("xor", type_, least, greatest)
        for power in range((_lane_bits(type_) - 1).bit_length()):  # set each bit below the highest
            differing = self.union(type_, differing, self._apply("lshr", type_, differing, 1 << power))
        return differing

    def _selection(self, one: ir.Select, shadows: list[str]) -> str:
        out, type_ = self.out, self.type_of(one.type)
        chosen = out.let(f"select {one.typed(0)}, {type_} {shadows[1]}, {type_} {shadows[2]}")
        if shadows[0] == DEFINED:
            return chosen
        differing = "-1"
        if one.type[0] not in "%[{":
            choices = (self._as_integer(one.type, value) for value in one.operands[1:])
            differing = self.union(
                type_, self._apply("xor", type_, *choices), self.union(type_, *shadows[1:])
            )
        return out.let(f"select {one.types[0]} {shadows[0]}, {type_} {differing}, {type_} {chosen}")

    def _cast(self, one: ir.Cast, shadow: str) -> str:
        source, target = self.type_of(one.types[0]), self.type_of(one.type)
        if one.operator in (*_SAME_BITS, "bitcast"):
            return self._resized(one.operator, source, shadow, target)
        is_narrower = self.out.types[target].accessed < self.out.types[source].accessed
        return self._resized("trunc" if is_narrower else "zext", source, shadow, target)

    def _lane(self, one: ir.Instruction, shadows: list[str]) -> str:
        out, type_ = self.out, self.type_of(one.type)
        index = out.let(f"urem {one.typed(-1)}, {vector(one.types[0])[0]}")
        moved = [
            f"{self.type_of(source)} {shadow}"
            for source, shadow in zip(one.types[:-1], shadows, strict=False)
        ]
        picked = out.let(f"{one.opcode} {', '.join(moved)}, {one.types[-1]} {index}")
        return self.union(type_, picked, self.whole_lanes(one.type, one.types[-1:], shadows[-1:]))

    def _member(self, one: ir.Member, shadows: list[str]) -> str:
        out, whole = self.out, self.type_of(one.types[0])
        offset, member = out.types.member(one.types[0], one.indices)
        memory, part = out.variable(whole), self.type_of(member)
        out.do(f"store {whole} {shadows[0]}, ptr {memory}, align 1")
        if len(shadows) == 1:
            return out.let(f"load {part}, ptr {out.at(memory, offset)}, align 1")
        out.do(f"store {part} {shadows[1]}, ptr {out.at(memory, offset)}, align 1")
        return out.let(f"load {whole}, ptr {memory}, align 1")

    def _as_integer(self, type_: str, value: str) -> str:
        return self._resized("ptrtoint" if "ptr" in type_ else "bitcast", type_, value, self.type_of(type_))

    def _resized(self, cast: str, source: str, value: str, target: str) -> str:
        return (
            value
            if source == target or value == DEFINED
            else self.out.let(f"{cast} {source} {value} to {target}")
        )

    def _apply(self, operation: str, type_: str, left: str, right: int | str) -> str:
        right = self.out.splat(type_, right) if isinstance(right, int) else right
        return self.out.let(f"{operation} {type_} {left}, {right}")
