"""Finds the plain reads that only seed a compare-and-swap loop, and lets them count as atomic loads.

    old = *total;
    do { guess = old; old = atomic_cmpxchg(total, guess, f(guess)); } while (old != guess);

Such a read may return anything, since the swap fails unless it was right. A read is a seed if its value
becomes the expected one of a swap at the same address, in a loop, and is stored nowhere outside that loop.
"""

from collections import Counter
from collections.abc import Hashable

from dualimpl.frontend.ir import instruction as ir
from dualimpl.numba_sim.checks.races.uses import Uses, variable_places
from dualimpl.numba_sim.compile.analysis import Analysis
from dualimpl.numba_sim.compile.simulated import Translate
from dualimpl.numba_sim.compile.variables import Place

_SAME_BITS = ("bitcast", "addrspacecast", "ptrtoint", "inttoptr")
_MOVED = "the address has changed"


def mark_seeds(analysis: Analysis) -> None:
    if not any(isinstance(one, ir.CompareExchange) for one in analysis.body):
        return
    search = _Search(analysis)
    swapped = {search.numbers.get(swap.operands[0]) for swap in search.loops}
    for place, one in enumerate(analysis.body):
        is_candidate = isinstance(one, Translate) and type(one.access) is ir.Load
        if isinstance(one, Translate) and is_candidate and search.numbers[one.result] in swapped:
            one.may_peek = search.is_seed(place + 1)


def _keeps_bits(one: ir.Instruction) -> bool:
    if isinstance(one, ir.ElementPointer):  # as in `p[0]`, or for a first member
        return all(index == "0" for index in one.operands[1:])
    return isinstance(one, ir.Cast) and one.operator in _SAME_BITS


class _Search:
    def __init__(self, analysis: Analysis) -> None:
        self.body, self.types, self.places = analysis.body, analysis.kernel.types, variable_places(analysis)
        self.labels = {one.result: place for place, one in enumerate(self.body) if isinstance(one, ir.Label)}
        self.loops = self._retry_loops(Uses(analysis))
        self.numbers: dict[str, int] = {}  # equal for values that are computed in the same way
        self.inputs: list[frozenset[str]] = []  # for each number, the variables that it depends on
        self._number_values()

    def _retry_loops(self, uses: Uses) -> dict[ir.Instruction, range]:
        """For each swap whose result is looked at, the innermost loop around it."""
        ends = {
            self.labels[target]: place
            for place, one in enumerate(self.body)
            if isinstance(one, ir.Terminator)
            for target in one.targets
            if self.labels[target] < place
        }
        loops: dict[ir.Instruction, range] = {}
        for start, end in sorted(ends.items()):
            for one in self.body[start:end]:
                if isinstance(one, ir.CompareExchange) and uses.is_used(one.result):
                    loops[one] = range(start, end)
        return loops

    def _number_values(self) -> None:
        known: dict[Hashable, int] = {}
        writes = Counter(root for one in self.body if (root := self._written_variable(one)))
        constants: dict[Place, int] = {}  # the variables that are set once

        def number(key: Hashable, inputs: frozenset[str] = frozenset()) -> int:
            if key not in known:
                known[key] = len(self.inputs)
                self.inputs.append(inputs)
            return known[key]

        for one in self.body:
            operands = [
                self.numbers[value] if value in self.numbers else number(value) for value in one.operands
            ]
            place = self.places.get(one.operands[0]) if operands else None
            if isinstance(one, ir.Store) and place and writes[place[0]] == 1:
                constants[place] = operands[1]
            elif isinstance(one, ir.Load) and place:
                self.numbers[one.result] = constants.get(place, number(place, frozenset(place[:1])))
            elif isinstance(one, Translate) or _keeps_bits(one):
                self.numbers[one.result] = operands[0]
            elif one.result and not isinstance(one, ir.Ordered | ir.Alloca | ir.Label):
                inputs = frozenset().union(*(self.inputs[operand] for operand in operands))
                self.numbers[one.result] = number((self._operation(one), *operands), inputs)

    def _operation(self, one: ir.Instruction) -> Hashable:
        if isinstance(one, ir.ElementPointer):  # a float array and its cast to uint step alike
            return self.types[one.indexed].size if len(one.operands) == 2 else one.indexed
        details = (getattr(one, name, "") for name in ("operator", "predicate", "callee", "name"))
        return type(one).__name__, one.type, *details

    def _written_variable(self, one: ir.Instruction) -> str:
        writes = isinstance(one, ir.Store | ir.BlockOperation) and one.operands[0] in self.places
        return self.places[one.operands[0]][0] if writes else ""

    def is_seed(self, start: int) -> bool:
        """Follow the value of the load at `start` along every path, until a swap checks it."""
        load = self.body[start]
        address = self.numbers[load.operands[0]]
        loops, leaks = list[range](), list[int]()
        seen: dict[str, set[str]] = {}
        paths = [(start + 1, {load.result}, {load.result})]
        while paths:
            # `copies` holds the value itself, and `derived` anything that is computed from it.
            place, copies, derived = paths.pop()
            while place < len(self.body) and place != start:
                one = self.body[place]
                is_swap = one in self.loops and self.numbers[one.operands[0]] == address
                if is_swap and one.operands[1] in copies and _MOVED not in copies:
                    loops.append(self.loops[one])
                    break
                if isinstance(one, ir.Terminator):
                    for target in one.targets:
                        if not derived <= seen.setdefault(target, set()):
                            seen[target] |= derived
                            paths.append((self.labels[target], set(copies), set(derived)))
                    break
                if self._written_variable(one) in self.inputs[address]:
                    copies.add(_MOVED)
                if self._leaks(one, copies, derived):
                    leaks.append(place)
                place += 1
        return bool(loops) and all(any(place in loop for loop in loops) for place in leaks)

    def _leaks(self, one: ir.Instruction, copies: set[str], derived: set[str]) -> bool:
        """Add what an instruction makes of the value. Return whether it puts any of it into memory."""
        # A variable is named by its root, and holds the value once any part of it does.
        names = [self.places[value][0] if value in self.places else value for value in one.operands]
        target = self._written_variable(one)
        sources = names[1:] if target else names
        if derived.isdisjoint(sources):
            return False
        derived.add(target or one.result)
        if (target or _keeps_bits(one) or isinstance(one, ir.Load)) and sources[0] in copies:
            copies.add(target or one.result)
        return not target and isinstance(one, ir.Access | ir.BlockOperation) and not isinstance(one, ir.Load)
