"""Goes through a kernel once, and finds the form of each integer and pointer for one launch.

Where paths meet, a variable gets an unknown that covers them all. At a loop's head, a variable that grows by
the same step in each iteration gets that step times the loop's count, and any other that the loop changes
gets an unknown.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import reduce
from typing import NamedTuple

from dualimpl.frontend.ir import instruction as ir
from dualimpl.frontend.ir.syntax import integer
from dualimpl.numba_sim.compile.analysis import Analysis
from dualimpl.numba_sim.compile.flow import Block, Loop, blocks_of
from dualimpl.numba_sim.compile.simulated import BuiltinResult, Checked
from dualimpl.numba_sim.compile.variables import Place, memory_operands
from dualimpl.numba_sim.compile.work_items import Field, Query
from dualimpl.numba_sim.engine.grid import Grid
from dualimpl.numba_sim.engine.proofs.arguments import Write, argument_parts
from dualimpl.numba_sim.engine.proofs.forms import Facts, Form, common_facts
from dualimpl.numba_sim.engine.proofs.integers import Condition, Integers, Value, bits_of
from dualimpl.numba_sim.engine.proofs.scalars import spelled_out

ENDLESS = 1 << 64  # iterations: no run lasts that long


class _State(NamedTuple):
    variables: dict[Place, Value]
    facts: Facts


class Structure:
    """What `Ranges` needs to know of a kernel, whatever the launch."""

    def __init__(self, analysis: Analysis) -> None:
        self.analysis, self.blocks, self.plain = analysis, blocks_of(analysis.body), dict(analysis.plain)
        self.steps = {block: list(spelled_out(block.body, self.plain)) for block in self.blocks}
        homes = {one: block for block, steps in self.steps.items() for one in steps}
        self.definitions = {one.result: (one, block) for one, block in homes.items()}
        writes: dict[str, list[Write]] = defaultdict(list)
        for one in homes:
            if isinstance(one, (ir.Store, ir.BlockOperation)) and one.operands[0] in self.plain:
                root, offset = self.plain[one.operands[0]]
                nbytes = memory_operands(one, analysis.kernel.types)[-1].nbytes or 0
                writes[root].append(Write(one, offset, offset + nbytes))
        loads = (one for one in homes if isinstance(one, ir.Load) and one.operands[0] in self.plain)
        self.arguments = dict(argument_parts(analysis.kernel.parameters, loads, self.plain, writes))
        # The integers and pointers in plain variables that are only ever written whole.
        self.stores: dict[Place, list[tuple[ir.Instruction, Block]]] = defaultdict(list)
        self.types: dict[Place, str] = {}
        for root, all_writes in writes.items():
            shapes = {
                (start, end, one.types[1] * isinstance(one, ir.Store)) for one, start, end in all_writes
            }
            for start, end, type_ in shapes:
                if type_ and bits_of(type_) and sum(a < end and start < b for a, b, _ in shapes) == 1:
                    self.types[root, start] = type_
            for one, start, _ in all_writes:
                if (root, start) in self.types:
                    self.stores[root, start].append((one, homes[one]))
        self.changed_in: dict[Loop, set[Place]] = defaultdict(set)
        for place, stores in self.stores.items():
            for _, block in stores if len(stores) > 1 else ():
                loop = block.loop
                while loop:
                    self.changed_in[loop].add(place)
                    loop = loop.outer

    def before_cast(self, operand: str, *operators: str) -> str:
        one = self.definitions[operand][0] if operand in self.definitions else None
        return one.operands[0] if isinstance(one, ir.Cast) and one.operator in operators else operand

    def loaded_from(self, operand: str) -> Place | None:
        one = self.definitions[operand][0] if operand in self.definitions else None
        return self.plain.get(one.operands[0]) if isinstance(one, ir.Load) else None


class Ranges(Integers):
    """`visit` is called at each checked instruction that can be reached."""

    def __init__(self, structure: Structure, grid: Grid, constants: Mapping[str, int]) -> None:
        super().__init__(structure.analysis.kernel.types)
        self._structure, self._grid, self._plain = structure, grid, structure.plain
        self.values = {name: Form(value) for name, value in constants.items()}
        self._constants = constants
        self.group_ids = [self.unknowns.new((0, count - 1)) for count in grid.num_groups]
        self.local_ids = [self.unknowns.new((0, size - 1)) for size in grid.local_size]
        (x, y, z), (width, height, _) = self.local_ids, grid.local_size
        self._fields = {
            "item": x.plus(y, width).plus(z, width * height),
            "item_count": Form(grid.group_size),
            "sub_group_size": Form(grid.sub_group_size),
        }
        self.iterations: dict[Loop, int] = {}  # the most times that a loop's head is reached
        self.successors: dict[Block, list[Block]] = {}  # those that can be reached from each block that can
        self._variables: dict[Place, Value] = {}
        self._assigned_once: dict[Place, Value] = {}  # these need not be copied at every branch

    def run(self, visit: Callable[[Checked], None]) -> None:
        arrivals: dict[Block, list[_State]] = defaultdict(list)
        arrivals[self._structure.blocks[0]].append(_State({}, {}))
        for block in self._structure.blocks:
            if block not in arrivals:
                continue
            self._merge(arrivals.pop(block))
            if block.loop and block.loop.head is block:
                self._enter(block.loop)
            self._execute(block, visit)
            exits = self._exits(block)
            self.successors[block] = [successor for successor, _ in exits]
            for successor, facts in exits:
                if successor.number > block.number:
                    arrivals[successor].append(_State(self._variables, facts))

    def _merge(self, states: list[_State]) -> None:
        self.facts, self._variables = (
            reduce(common_facts, (state.facts for state in states)),
            dict(states[0].variables),
        )
        if len(states) == 1:
            return
        for place, value in states[0].variables.items():
            if all(state.variables.get(place) is value for state in states):
                continue
            if all(place in state.variables for state in states):
                choices = [(state.variables[place], state.facts) for state in states]
                self._variables[place] = self.either(choices, bits_of(self._structure.types[place]))
            else:
                del self._variables[place]

    def _execute(self, block: Block, visit: Callable[[Checked], None] | None) -> None:
        values, structure = self.values, self._structure
        for one in structure.steps[block]:
            if visit and isinstance(one, Checked):
                visit(one)
            if isinstance(one, ir.Store):
                if (place := self._plain.get(one.operands[0])) in structure.types:
                    known = self._assigned_once if len(structure.stores[place]) == 1 else self._variables
                    known[place] = self.value(one.operands[1], one.types[1])
            elif one.result and (bits := bits_of(one.type)) and one.result not in self._constants:
                values[one.result] = self._evaluate(one, bits, block)

    def _evaluate(self, one: ir.Instruction, bits: int, block: Block) -> Value:
        if isinstance(one, ir.Load):
            place, structure = self._plain.get(one.operands[0]), self._structure
            if place is None or structure.types.get(place) != one.type:
                return self.anything(bits)
            if place in self._assigned_once and structure.stores[place][0][1].dominates(block):
                return self._assigned_once[place]
            return self._variables.get(place) or self.anything(bits)
        if isinstance(one, Field) and one.name in self._fields:
            return self._fields[one.name]
        if isinstance(one, BuiltinResult):
            return self.value(one.operands[0], one.type)
        return self._query(one) if isinstance(one, Query) else self.result(one, bits)

    def _query(self, one: Query) -> Form:
        grid, axis = self._grid, self.form(one, 0) if one.operands else None
        if axis is None or axis.terms or not 0 <= axis.constant < 3:
            return self.anything(bits_of(one.type))
        place = axis.constant
        if one.name == "global_id":
            first = Form(grid.offset[place]).plus(self.group_ids[place], grid.local_size[place])
            return first.plus(self.local_ids[place])
        if ids := {"local_id": self.local_ids, "group_id": self.group_ids}.get(one.name):
            return ids[place]
        sizes = {"global_size": grid.global_size, "global_offset": grid.offset, "num_groups": grid.num_groups}
        return Form(
            (sizes | dict.fromkeys(("local_size", "enqueued_size"), grid.local_size))[one.name][place]
        )

    def _exits(self, block: Block) -> list[tuple[Block, Facts]]:
        if len(block.successors) != 2 or not isinstance(end := block.body[-1], ir.Branch):
            return [(successor, self.facts) for successor in block.successors]
        condition = self.value(end.operands[0], "i1")
        sides = zip(block.successors, (self.assuming(condition, side) for side in (True, False)), strict=True)
        return [(successor, facts) for successor, facts in sides if facts is not None]

    # Loops

    def _enter(self, loop: Loop) -> None:
        changed, before = self._structure.changed_in[loop], self._variables
        steps = {place: step for place in changed if (step := self._step(loop, place))}
        others = {place: value for place, value in before.items() if place not in changed}
        others |= {place: self._irregular(loop, place) for place in changed - steps.keys() if place in before}

        def start(count: Form) -> None:
            self._variables = dict(others)
            for place, step in steps.items():
                first = before[place]
                assert isinstance(first, Form)
                self._variables[place] = first.plus(count, step)

        def test_at(count: Form) -> Value:
            start(count)
            self._execute(loop.head, None)
            return self.value(loop.head.body[-1].operands[0], "i1")

        last = self._last_iteration(loop, test_at) if steps else ENDLESS
        self.iterations[loop] = last + 1
        start(self.unknowns.new((0, last)))

    def _last_iteration(self, loop: Loop, test_at: Callable[[Form], Value]) -> int:
        """An iteration in which the head's test is sure to end the loop. It is guessed, and then tried."""
        stays = [successor in loop.blocks for successor in loop.head.successors]
        if sorted(stays) != [False, True] or not isinstance(loop.head.body[-1], ir.Branch):
            return ENDLESS
        first, second = test_at(Form(0)), test_at(Form(1))
        if not (
            isinstance(first, Condition)
            and isinstance(second, Condition)
            and first.if_true
            and second.if_true
        ):
            return ENDLESS
        (least, greatest), (low, high) = (self.bounds(one.if_true[0].difference) for one in (first, second))
        if low == least or high == greatest:
            return ENDLESS
        distance, step = (-least, low - least) if low > least else (greatest, greatest - high)
        guess = max(-(-distance // step), 0)
        ends = (
            count for count in (guess, guess + 1) if self.assuming(test_at(Form(count)), stays[0]) is None
        )
        return next(ends, ENDLESS)

    def _update(self, loop: Loop, place: Place) -> ir.Instruction | None:
        """The operation on a variable, if its result is all that a loop stores there."""
        structure = self._structure
        stores = [(one, block) for one, block in structure.stores[place] if block in loop.blocks]
        if len(stores) != 1:
            return None
        # It may be done in a wider type, as in `i += get_local_size(0)`.
        store, block = stores[0]
        one, home = structure.definitions.get(structure.before_cast(store.operands[1], "trunc"), (None, None))
        if not one or home is not block or len(one.operands) != 2:
            return None
        old = structure.before_cast(one.operands[0], "sext", "zext")
        if structure.loaded_from(old) != place or structure.definitions[old][1] is not block:
            return None
        return one if block.loop is loop and all(map(block.dominates, loop.latches)) else None

    def _step(self, loop: Loop, place: Place) -> int:
        """What every iteration adds to a variable, or 0 if there is no such constant."""
        one = self._update(loop, place)
        if (
            not one
            or not isinstance(self._variables.get(place), Form)
            or not self._settle(loop, one.operands[1])
        ):
            return 0
        step = self.number(one, 1, signed=True)
        if step.terms:
            return 0
        if isinstance(one, ir.ElementPointer):
            return step.constant * self.types[one.indexed].size
        return step.constant * {"add": 1, "sub": -1}.get(one.operator, 0) if isinstance(one, ir.Binary) else 0

    def _settle(self, loop: Loop, operand: str) -> bool:
        """Work out, ahead of a loop, a value in it that is the same in every iteration. Say if it is one."""
        structure = self._structure
        one, block = structure.definitions.get(operand, (None, None))
        if not one or block not in loop.blocks or operand in self._constants:
            return True
        if isinstance(one, ir.Load):
            place = structure.loaded_from(operand)
            is_fixed = place in structure.types and all(
                home not in loop.blocks for _, home in structure.stores[place]
            )
        else:
            is_pure = isinstance(one, (ir.Binary, ir.Cast, Query, Field))
            is_fixed = is_pure and all(self._settle(loop, value) for value in one.operands)
        if is_fixed and bits_of(one.type):
            self.values[operand] = self._evaluate(one, bits_of(one.type), loop.head)
        return is_fixed

    def _irregular(self, loop: Loop, place: Place) -> Value:
        """A number that is only ever halved, or the like, stays between 0 and where it began."""
        one, first, bits = (
            self._update(loop, place),
            self._variables[place],
            bits_of(self._structure.types[place]),
        )
        if isinstance(one, ir.Binary) and isinstance(first, Form) and (integer(one.operands[1]) or 0) > 0:
            least, greatest = self.bounds(self.within_type(first, bits, signed=True))
            if least >= 0 and one.operator in ("lshr", "ashr", "udiv", "sdiv"):
                return self.unknowns.new((0, greatest))
        return self.anything(bits)
