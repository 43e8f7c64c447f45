"""What integer instructions do to forms.

A value of n bits is its form modulo 2^n, so sums and products may overflow freely. Whatever needs the true
number, such as a comparison or a widening, must first show that the form stays within the type.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from dualimpl.frontend.ir import instruction as ir
from dualimpl.frontend.ir.syntax import Types, integer
from dualimpl.numba_sim.engine.proofs.forms import MOST_FACTS, Bounds, Facts, Form, Unknowns, type_bounds

# The bounds that `left - right` has if a comparison holds, and the comparison that holds if it does not.
_DIFFERENCES = {"lt": (None, -1), "le": (None, 0), "gt": (1, None), "ge": (0, None), "eq": (0, 0)}
_OPPOSITES = {"lt": "ge", "le": "gt", "gt": "le", "ge": "lt", "eq": "ne", "ne": "eq"}
_EXTREMES = {f"@llvm.{sign}{pick.__name__}": (pick, sign == "s") for sign in "su" for pick in (min, max)}


class Inequality(NamedTuple):
    difference: Form  # left - right, as a true number
    relation: str


class Condition(NamedTuple):
    """A value that is 1 or 0, and the comparisons that hold in each case."""

    if_true: tuple[Inequality, ...] = ()
    if_false: tuple[Inequality, ...] = ()


Value = Form | Condition


def bits_of(type_: str) -> int:
    """The width of an integer or a pointer. Any other type has 0."""
    return int(type_[1:]) if type_[0] == "i" else 64 if type_[0] == "p" else 0


class Integers:
    """`values` and `facts` are those at the instruction that is being looked at."""

    def __init__(self, types: Types) -> None:
        self.types, self.unknowns = types, Unknowns()
        self.values: dict[str, Value] = {}
        self.facts: Facts = {}

    def anything(self, bits: int) -> Form:
        return self.unknowns.new(type_bounds(bits, signed=bits > 1))

    def value(self, operand: str, type_: str) -> Value:
        if operand in self.values:
            return self.values[operand]
        known = integer(operand) if operand not in ("true", "false") else int(operand == "true")
        return self.anything(bits_of(type_)) if known is None else Form(known)

    def form(self, one: ir.Instruction, place: int) -> Form:
        value = self.value(one.operands[place], one.types[place])
        return value if isinstance(value, Form) else self.unknowns.new((0, 1))

    def number(self, one: ir.Instruction, place: int, *, signed: bool) -> Form:
        """An operand as a true number."""
        return self.within_type(self.form(one, place), bits_of(one.types[place]), signed)

    def within_type(self, form: Form, bits: int, signed: bool) -> Form:
        (least, greatest), (low, high) = self.bounds(form), type_bounds(bits, signed)
        if low <= least and greatest <= high:
            return form
        turns = (least - low) >> bits
        if turns == (greatest - low) >> bits:
            return Form(form.constant - (turns << bits), form.terms)
        return self.unknowns.named(form, (low, high))

    def bounds(self, form: Form) -> Bounds:
        return self.unknowns.bounds_of(form, self.facts)

    def operand_bounds(self, one: ir.Instruction, place: int, *, signed: bool) -> Bounds | None:
        """None for anything but a scalar integer."""
        return self.bounds(self.number(one, place, signed=signed)) if bits_of(one.types[place]) else None

    def never_wraps(self, one: ir.Binary) -> bool:
        """Whether the true result of a signed `+`, `-` or `*` always fits its type."""
        result = self._ring(one.operator, *(self.number(one, place, signed=True) for place in (0, 1)))
        (least, greatest), (low, high) = self.bounds(result), type_bounds(bits_of(one.type), signed=True)
        return low <= least and greatest <= high

    def assuming(self, condition: Value, outcome: bool) -> Facts | None:
        """The facts if a condition has some outcome, or None if it cannot have it."""
        if isinstance(condition, Form):
            return None if not condition.terms and bool(condition.constant & 1) != outcome else self.facts
        facts: Facts | None = self.facts
        for difference, relation in condition.if_true if outcome else condition.if_false:
            if facts is None:
                break
            if relation == "ne":  # it says something only at either end
                least, greatest = self.unknowns.bounds_of(difference, facts)
                relation = "gt" if least == 0 else "lt" if greatest == 0 else ""
            if relation:
                facts = self.unknowns.with_fact(facts, difference, *_DIFFERENCES[relation])
        return facts

    def either(self, choices: Sequence[tuple[Value, Facts]], bits: int) -> Value:
        """A value that is one of several, each under facts of its own."""
        first, here = choices[0][0], self.facts
        if all(value == first for value, _ in choices):
            return first
        if bits == 1:
            return self._either_condition([value for value, _ in choices])
        forms, ends = [], list[int]()
        for value, self.facts in choices:
            forms.append(
                self.within_type(value, bits, True) if isinstance(value, Form) else self.unknowns.new((0, 1))
            )
            ends += self.bounds(forms[-1])
        self.facts, least = here, min(ends)
        stride = math.gcd(*(form.stride for form in forms), *(form.constant - least for form in forms)) or 1
        return Form(least).plus(self.unknowns.new((0, (max(ends) - least) // stride)), stride)

    @staticmethod
    def _either_condition(choices: list[Value]) -> Condition:
        """How `a && b` and `a || b` end: with `b`, or with the constant that `a` has decided."""
        open_ones = [one for one in choices if isinstance(one, Condition) or one.terms]
        decided = {one.constant & 1 for one in choices if isinstance(one, Form) and not one.terms}
        if len(open_ones) != 1 or len(decided) != 1 or not isinstance(last := open_ones[0], Condition):
            return Condition()
        return Condition(if_false=last.if_false) if decided == {1} else Condition(if_true=last.if_true)

    def result(self, one: ir.Instruction, bits: int) -> Value:
        """The value of an instruction whose result is an integer or a pointer."""
        if isinstance(one, ir.Binary):
            are_conditions = all(isinstance(self.values.get(operand), Condition) for operand in one.operands)
            is_logic = bits == 1 or (are_conditions and one.operator in ("and", "or"))
            return self._logic(one) if is_logic else self._binary(one, bits)
        if isinstance(one, ir.Cast) and bits_of(one.types[0]):
            return self._cast(one, bits)
        if isinstance(one, ir.ElementPointer):
            return self._element_pointer(one)
        if isinstance(one, ir.Compare) and one.operator == "icmp":
            return self._comparison(one)
        if isinstance(one, ir.Select):
            condition = self.value(one.operands[0], "i1")
            sides = (
                (self.value(one.operands[place], one.type), self.assuming(condition, place == 1))
                for place in (1, 2)
            )
            choices = [(value, facts) for value, facts in sides if facts is not None]
            return self.either(choices, bits) if choices else self.anything(bits)
        if isinstance(one, ir.Call) and (extreme := _EXTREMES.get(one.callee.rpartition(".")[0])):
            return self._extreme(one, *extreme)
        if isinstance(one, ir.Call) and one.callee.startswith("@llvm.cttz"):  # for a sub-group's id
            number = self.number(one, 0, signed=False)
            if not number.terms and number.constant:
                return Form((number.constant & -number.constant).bit_length() - 1)
        return self.anything(bits)

    def _extreme(self, one: ir.Call, pick: Callable[[int, int], int], signed: bool) -> Form:
        left, right = (self.number(one, place, signed=signed) for place in (0, 1))
        low, high = self.bounds(left.plus(right, -1))
        if low >= 0 or high <= 0:
            return left if (low >= 0) == (pick is max) else right
        least, greatest = map(pick, self.bounds(left), self.bounds(right))
        extreme = self.unknowns.named((one.callee, left, right), (least, greatest))
        for side in left, right:
            # For a loop from `first` to `min(first + 4, n)`. These must not crowd out the branches' facts.
            if side.terms and len(self.facts) < MOST_FACTS // 2:
                limits = (0, None) if pick is max else (None, 0)
                self.facts = (
                    self.unknowns.with_fact(self.facts, extreme.plus(side, -1), *limits) or self.facts
                )
        return extreme

    def _ring(self, operator: str, left: Form, right: Form) -> Form:
        if operator != "mul":
            return left.plus(right, 1 if operator == "add" else -1)
        if not (left.terms and right.terms):
            return left.times(right.constant) if left.terms else right.times(left.constant)
        products = [a * b for a in self.bounds(left) for b in self.bounds(right)]
        return self.unknowns.named(("mul", left, right), (min(products), max(products)))

    def _binary(self, one: ir.Binary, bits: int) -> Form:
        operator = one.operator
        if operator in ("add", "sub", "mul"):
            return self._ring(operator, self.form(one, 0), self.form(one, 1))
        signed = operator in ("sdiv", "srem", "ashr")
        right = self.number(one, 1, signed=signed)
        is_shift = operator in ("shl", "lshr", "ashr")
        if is_shift and (right.terms or not 0 <= right.constant < bits):
            return self.anything(bits)
        if operator == "shl":
            return self.form(one, 0).times(1 << right.constant)
        left = self.number(one, 0, signed=signed)
        if is_shift:
            return self._floor_quotient(left, 1 << right.constant)
        if operator in ("and", "or", "xor"):
            return self._bitwise(operator, *((right, left) if not left.terms else (left, right)))
        return self._division(operator, left, right, bits)

    def _floor_quotient(self, form: Form, divisor: int) -> Form:
        """Terms that the divisor divides come out whole."""
        whole = Form(
            form.constant // divisor, tuple((one, f // divisor) for one, f in form.terms if not f % divisor)
        )
        rest = form.plus(whole, -divisor)
        (least, greatest), (low, high) = self.bounds(form), self.bounds(rest)
        split = whole.plus(
            self.unknowns.named(("quotient", rest, divisor), (low // divisor, high // divisor))
        )
        low, high = self.bounds(split)
        if least // divisor <= low and high <= greatest // divisor:
            return split
        return self.unknowns.named(("quotient", form, divisor), (least // divisor, greatest // divisor))

    def _remainder(self, form: Form, divisor: int) -> Form:
        """Of a division that rounds down."""
        rest = Form(form.constant % divisor, tuple(term for term in form.terms if term[1] % divisor))
        least, greatest = self.bounds(rest)
        if least // divisor == greatest // divisor:
            return rest.plus(Form(least // divisor), -divisor)
        stride = math.gcd(rest.stride, divisor)
        steps = self.unknowns.named(("remainder", rest, divisor), (0, divisor // stride - 1))
        return Form(rest.constant % stride).plus(steps, stride)

    def _division(self, operator: str, left: Form, right: Form, bits: int) -> Form:
        (least, greatest), (low, high) = self.bounds(left), self.bounds(right)
        if low <= 0:
            return self.anything(bits)
        is_quotient, name = operator.endswith("div"), (operator, left, right)
        if least >= 0 and low == high:
            return self._floor_quotient(left, low) if is_quotient else self._remainder(left, low)
        if is_quotient:
            return self.unknowns.named(name, (-(max(-least, 0) // low), max(greatest, 0) // low))
        return self.unknowns.named(name, (0 if least >= 0 else 1 - high, min(max(greatest, 0), high - 1)))

    def _bitwise(self, operator: str, left: Form, right: Form) -> Form:
        """If one operand is a constant, it is `right`. Neither is negative."""
        mask, (_, greatest), (_, high) = right.constant, self.bounds(left), self.bounds(right)
        if not left.terms:
            return Form(
                {"and": left.constant & mask, "or": left.constant | mask, "xor": left.constant ^ mask}[
                    operator
                ]
            )
        if operator != "and":
            for upper, lower, most in (left, right, high), (right, left, greatest):
                if not math.gcd(upper.constant, upper.stride) % (1 << most.bit_length()):  # no bit is in both
                    return upper.plus(lower)
            return self.unknowns.named(
                (operator, left, right), (0, (1 << max(greatest, high).bit_length()) - 1)
            )
        if right.terms:
            return self.unknowns.named((operator, left, right), (0, min(greatest, high)))
        if not mask & (mask + 1):
            return self._remainder(left, mask + 1)
        lowest = mask & -mask
        return self.unknowns.named((operator, left, right), (0, min(greatest, mask) // lowest)).times(lowest)

    def _logic(self, one: ir.Binary) -> Value:
        left, right = (self.value(operand, "i1") for operand in one.operands)
        left, right = (value if isinstance(value, Condition) else Condition() for value in (left, right))
        if one.operator == "xor":
            return Condition(left.if_false, left.if_true) if one.operands[1] == "true" else Condition()
        if one.operator == "and":
            return Condition(if_true=left.if_true + right.if_true)
        return Condition(if_false=left.if_false + right.if_false) if one.operator == "or" else Condition()

    def _comparison(self, one: ir.Compare) -> Value:
        left, relation = self.value(one.operands[0], one.types[0]), one.predicate[-2:]
        if isinstance(left, Condition) and one.operands[1] == "0" and relation in ("eq", "ne"):
            return left if relation == "ne" else Condition(left.if_false, left.if_true)
        signed = one.predicate[0] == "s" or (one.predicate[0] != "u" and one.types[0] != "i1")
        difference = self.number(one, 0, signed=signed).plus(self.number(one, 1, signed=signed), -1)
        return Condition((Inequality(difference, relation),), (Inequality(difference, _OPPOSITES[relation]),))

    def _cast(self, one: ir.Cast, bits: int) -> Value:
        value = self.value(one.operands[0], one.types[0])
        if isinstance(value, Condition):
            return self.unknowns.new((-1, 0)) if one.operator == "sext" and one.types[0] == "i1" else value
        return value if bits <= bits_of(one.types[0]) else self.number(one, 0, signed=one.operator == "sext")

    def _element_pointer(self, one: ir.ElementPointer) -> Form:
        indices = [self.number(one, place, signed=True) for place in range(1, len(one.operands))]
        address, type_ = self.form(one, 0).plus(indices[0], self.types[one.indexed].size), one.indexed
        for index in indices[1:]:
            if index.terms:  # only an array's or a vector's can vary
                step, type_ = self.types.member(type_, [1])
                address = address.plus(index, step)
            else:
                offset, type_ = self.types.member(type_, [index.constant])
                address = address.plus(Form(offset))
        return address
