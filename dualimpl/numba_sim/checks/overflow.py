"""A signed scalar `+`, `-` or `*` must not overflow. One that does wraps around."""

from dualimpl.findings import Finding
from dualimpl.frontend.ir.instruction import Binary, Instruction
from dualimpl.frontend.ir.syntax import vector
from dualimpl.numba_sim.compile.prepare import FunctionContext
from dualimpl.numba_sim.compile.simulated import Checked, KnownRanges
from dualimpl.numba_sim.compile.writer import Writer
from dualimpl.numba_sim.unit import Check, Fault, fault_code

SYMBOLS = {"add": "+", "sub": "-", "mul": "*", "sdiv": "/", "udiv": "/", "srem": "%", "urem": "%"}


def may_overflow(one: Binary) -> bool:
    """Narrower types are computed as `int`, and vectors wrap around by definition."""
    return one.operator in ("add", "sub", "mul") and one.type in ("i32", "i64")


def overflowing(out: Writer, one: Binary) -> tuple[str, str]:
    """An expression for the result, and whether it overflowed."""
    pair, sign = f"{{{one.type}, i1}}", "s" if one.is_signed else "u"
    both = out.let(f"call {pair} @llvm.{sign}{one.operator}.with.overflow.{one.type}({one.listed()})")
    return f"extractvalue {pair} {both}, 0", out.let(f"extractvalue {pair} {both}, 1")


class CheckedArithmetic(Binary, Checked):
    depends_on_operands_alone = True

    def emit_unchecked(self, out: Writer) -> None:
        out.do(
            f"{self.result} = {self.operator}{' nsw' * self.is_signed} {self.typed(0)}, {self.operands[1]}"
        )

    def report(self, out: Writer, code: int, site: str = "") -> None:
        with out.first_fault(self.site, code):  # hash functions overflow on purpose, at every step
            left, right = (out.word(self.type, value, self.operator[0] != "u") for value in self.operands)
            out.report(code, site or self.site, left, right)


class SignedArithmetic(CheckedArithmetic):
    def cannot_fail(self, ranges: KnownRanges) -> bool:
        return ranges.never_wraps(self)

    def emit(self, out: Writer) -> None:
        if out.optimised:
            self._compute(out)
            return
        # Quick code shares one function for each operation, since a call is far less to compile.
        name, type_ = f"@signed.{self.operator}.{self.type}", self.type
        if name not in out.declarations:
            with out.helper(name, type_, f"i64 %site, {type_} %left, {type_} %right", "%result") as helper:
                shared = self.renamed("%result", ["%left", "%right"], None)
                shared._compute(helper, "%site")
        out.do(
            f"{self.result} = call {type_} {name}(ptr %state, i64 %item, i64 {self.site}, {self.listed()})"
        )

    def _compute(self, out: Writer, site: str = "") -> None:
        result, overflowed = overflowing(out, self)
        out.do(f"{self.result} = {result}")
        with out.rarely(overflowed):
            self.report(out, INTEGER_OVERFLOW, site)


def mark(one: Binary, _: FunctionContext) -> list[Instruction]:
    return [one.as_a(SignedArithmetic) if one.is_signed and may_overflow(one) else one]


def calculation(fault: Fault, in_a_lane: str) -> str:
    """Who computes what. The values of a vector's lanes are not recorded, so `in_a_lane` stands for them."""
    operator, record = fault.site.operator, fault.record
    if vector(fault.site.type)[0]:
        return f"{fault.who} computes {in_a_lane.format(SYMBOLS[operator])} in a lane of a vector"
    left = record.a % (1 << 64) if operator[0] == "u" else record.a
    return f"{fault.who} computes {left} {SYMBOLS[operator]} {record.b}"


def wording(fault: Fault) -> Finding:
    bits = vector(fault.site.type)[1][1:]
    return fault.finding(
        f"{calculation(fault, 'the smallest integer {} -1')}, which overflows {bits} signed bits"
    )


INTEGER_OVERFLOW = fault_code("integer_overflow", wording)
CHECK = Check(kind="integer_overflow", marks={Binary: mark})
