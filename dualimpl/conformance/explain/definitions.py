"""Where the values are made that a line uses. A fault often shows where its value is used, far from that."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from dualimpl.conformance.explain import names
from dualimpl.conformance.job import Job
from dualimpl.findings import Position
from dualimpl.frontend.compilation import compile_program
from dualimpl.frontend.ir import instruction as ir
from dualimpl.frontend.signatures import DeclaredKernel, declared_kernel
from dualimpl.numba_sim.compile.builtins.overloads import source_name
from dualimpl.numba_sim.observe.mutation.outline import Outline, Site, functions_of

Place = tuple[str, Position]
"""Words, and the position that they lead up to."""

_COMPUTING = ir.Binary, ir.ElementPointer, ir.Select, ir.Phi


def of_operand(job: Job, site: Site) -> list[Place]:
    """The macros and constants that it comes from."""
    return _places(names.behind(job, site.position, site.literal))


def of_line(job: Job, position: Position) -> list[Place]:
    return _places(names.on_line(job, position))


def _places(found: list[names.Named]) -> list[Place]:
    return [(f"{one.name} is defined at", one.position) for one in found]


def of_variables(outline: Outline, site: Site) -> list[Place]:
    """The one assignment of a variable that an operand is or compares, if the fault could as well lie there.

    That is so if the variable has another type than the operand, or if no other line reads it.
    """
    places = []
    for read in site.parts if site.is_condition else [site]:
        if read.reads and len(assignments := outline.assignments.get(read.reads, [])) == 1:
            lines = {one.line for one in outline.sites if one.reads is read.reads}
            is_widened = read.reads.type != read.type and read.type != "i64"
            if (is_widened or len(lines) == 1) and not assignments[0].is_id:
                places.append((f"{read.text} is set at", assignments[0].position))
    return places


class Address(NamedTuple):
    """What goes into one, the nearest first. `lines` set its variables, or define its helpers."""

    lines: list[Place]
    macros: list[Place]


def of_address(job: Job, load: Position) -> Address:
    """Ids, literals and the steps of loop counters are left out, unless the address has nothing else."""
    lines, positions = list[Place](), [load]
    for function in _functions(job):
        for one in function.at(load):
            if isinstance(one, ir.Call) or (isinstance(one, ir.Load) and not function.variable(one)):
                steps = function.steps(one.operands)
                lines += function.origins(steps)
                positions += map(function.position, steps)
    expanded = [at for at in dict.fromkeys(positions) if names.macro_at(job, at)]
    return Address(lines, _places([one for at in expanded for one in names.behind(job, at)]))


def of_target(job: Job, assignment: Position) -> list[Place]:
    """The declaration of the variable that a position assigns to, and of its type."""
    places = []
    for function in _functions(job):
        for one in function.at(assignment):
            if isinstance(one, ir.Store) and (variable := function.variable(one)):
                places += [
                    (f"{variable.name} is declared at", variable.position),
                    *of_line(job, variable.position),
                ]
    return places


class _Variable(NamedTuple):
    name: str
    position: Position


class _Function:
    def __init__(self, kernel: DeclaredKernel, body: list[ir.Instruction]) -> None:
        self._kernel, self._body = kernel, body
        self._makers = {one.result: one for one in self._body if one.result}
        self._declares = {one.operands[0]: one for one in self._body if isinstance(one, ir.Declare)}
        self._stores: dict[str, list[ir.Store]] = defaultdict(list)
        for one in self._body:
            if isinstance(one, ir.Store):
                self._stores[one.operands[0]].append(one)
        compared = (self._makers.get(one.operands[0]) for one in self._body if isinstance(one, ir.Compare))
        self._compared = {one.operands[0] for one in compared if isinstance(one, ir.Load)}

    def position(self, one: ir.Instruction) -> Position:
        return self._kernel.debug.position(one.where or (self._kernel.location, None))

    def at(self, position: Position) -> list[ir.Instruction]:
        """The accesses and calls there."""
        wanted = position.file, position.line, position.column
        found = ((one, self.position(one)) for one in self._body if isinstance(one, ir.Access | ir.Call))
        return [one for one, at in found if (at.file, at.line, at.column) == wanted]

    def variable(self, access: ir.Instruction) -> _Variable | None:
        if not (declare := self._declares.get(access.operands[0])):
            return None
        return _Variable(self._kernel.debug.declaration(declare.debug_entry).name, self.position(declare))

    def steps(self, values: list[str]) -> list[ir.Instruction]:
        """The instructions of some expressions, down to the variables that they read."""
        steps = list(filter(None, map(self._makers.get, values)))
        for one in steps:  # which grows
            steps += (new for new in map(self._makers.get, one.operands) if new and new not in steps)
        return steps

    def origins(self, pending: list[ir.Instruction]) -> Iterator[Place]:
        """Of some steps, to which it adds those behind each variable."""
        module, seen = self._kernel.module, set()
        is_plain = not any(isinstance(one, ir.Binary) for one in pending)
        direct = set(pending) if is_plain else set()
        for one in pending:  # which grows
            if isinstance(one, ir.Call) and module.defines(one.callee):
                start = self._kernel.debug.position((module.function(one.callee).location, None))
                yield f"{_name(self._kernel, one.callee)} is defined at", start
            elif isinstance(one, ir.Load) and (variable := self.variable(one)) and variable not in seen:
                seen.add(variable)
                for store in self._stores[one.operands[0]]:
                    steps = self.steps(store.operands[1:])
                    pending += steps
                    is_computed = any(isinstance(step, _COMPUTING) for step in steps)
                    is_id = one in direct and any(isinstance(step, ir.Call) for step in steps)
                    if (is_computed or is_id) and not self._counts(store, steps):
                        yield f"{variable.name} is set at", self.position(store)

    def _counts(self, store: ir.Store, steps: list[ir.Instruction]) -> bool:
        address = store.operands[0]
        return address in self._compared and any(address in step.operands for step in steps)


def _name(kernel: DeclaredKernel, symbol: str) -> str:
    return next(source_name(old[1:]) for old, new in kernel.module.names.items() if new == symbol)


def _functions(job: Job) -> Iterator[_Function]:
    """The kernels, and all that they call."""
    for program, name in dict.fromkeys((launch.program, launch.kernel) for launch in job.launches):
        kernel = declared_kernel(compile_program(program, job.limits), name)
        yield from (_Function(kernel, one.body) for one in functions_of(kernel).values())
