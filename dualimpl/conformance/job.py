"""What a check is given: launches, the memory they start from, and what their outputs should hold."""

import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dualimpl import numba_sim
from dualimpl.conformance.compare import Rule
from dualimpl.findings import KINDS, short_name
from dualimpl.frontend.compilation import compile_program
from dualimpl.frontend.invocation import normal_path
from dualimpl.launch import HostMemory, Launch, Limits, Parameter, Pointer
from dualimpl.numba_sim.results import AccessLog, Step
from dualimpl.tensor import Bytes, View

Index = tuple[int, ...]

_MOST_STEPS_ON_OTHER_DATA = 1 << 26  # made-up data may become a loop's bound


def argument_names(parameters: Sequence[Parameter]) -> list[str]:
    """What reports call each parameter. A pointer loses its `_ptr`, unless another pointer has that name."""
    pointers = {parameter.name for parameter in parameters if parameter.space != "value"}
    return [
        short_name(name) if name in pointers and short_name(name) not in pointers else name
        for name in (parameter.name for parameter in parameters)
    ]


@dataclass(frozen=True, slots=True)
class Reference:
    """What an output should hold, as a function of copies of the operands named `inputs`."""

    inputs: tuple[str, ...]
    function: Callable[..., Any]

    def __reduce__(self) -> tuple[Any, ...]:
        """A report can go to another process, but a lambda cannot, so it arrives as None."""
        return type(None), ()


@dataclass(frozen=True, slots=True, eq=False)
class Operand:
    """An array in a buffer, under the name that reports give it. `slot` is its place in Launch.args."""

    name: str
    pointer: Pointer
    slot: int | None = None
    expected: NDArray[Any] | None = None
    tolerance: Rule = None
    scratch: bool = False  # carries values from one launch to the next
    expected_type: np.dtype[Any] | None = None  # the reference's, where `expected` is more precise than that
    reference: Reference | None = None

    @property
    def view(self) -> View:
        return self.pointer.view

    def over(self, memory: HostMemory) -> NDArray[Any]:
        return self.view.over(memory[self.pointer.buffer])

    def index_at(self, byte_offset: int) -> Index:
        return tuple(map(int, self.view.coordinate(byte_offset)))


@dataclass(frozen=True, slots=True, eq=False)
class Job:
    """Launches that run in order. `memory` is never written: each back end works on a copy."""

    title: str
    launches: Sequence[Launch]
    memory: HostMemory
    operands: Sequence[Operand]
    limits: Limits = Limits()
    ignore: Collection[str] = ()
    defined: Sequence[Bytes | None] = ()  # this and `variables` are a saved launch's
    variables: Mapping[str, Bytes] = field(default_factory=dict)

    def __post_init__(self) -> None:
        names = [operand.name for operand in self.operands]
        if len(set(names)) < len(names):
            raise ValueError(f"{self.title}: each array needs a name of its own, but they are {names}")

    def working_copy(self) -> HostMemory:
        return [buffer.copy() if buffer.flags.writeable else buffer for buffer in self.memory]

    def working_variables(self) -> dict[str, Bytes]:
        return {name: content.copy() for name, content in self.variables.items()}

    def limits_on_other_data(self) -> Limits:
        return replace(self.limits, steps=min(self.limits.steps, _MOST_STEPS_ON_OTHER_DATA))

    def operand(self, name: str) -> Operand:
        return next(operand for operand in self.operands if operand.name == name)

    def operand_at(self, launch: Launch, slot: int) -> Operand | None:
        """The operand that an argument points into."""
        pointer = launch.args[slot]
        if not isinstance(pointer, Pointer):
            return None
        sharing = [operand for operand in self.operands if operand.pointer.buffer == pointer.buffer]
        return next((operand for operand in sharing if operand.slot in (slot, None)), None)

    def frozen(self) -> "Job":
        """The job with its sources inside it, so that a replay is the same run even after they are edited."""
        programs = {launch.program for launch in self.launches}
        frozen = {program: compile_program(program, self.limits).frozen for program in programs}
        return replace(self, launches=[replace(one, program=frozen[one.program]) for one in self.launches])

    def lines_of(self, file: str) -> list[str]:
        """The text of one of the kernels' files. It is empty for a name that `#line` made up."""
        for launch in self.launches:
            sources = compile_program(launch.program, self.limits).sources
            if text := sources.get(file) or sources.get(normal_path(file)):
                return [line.decode("utf-8-sig", "replace") for line in text.splitlines()]
        return []

    def stages(self) -> Iterator["Stage"]:
        """Each launch with the memory that it starts from, which lasts until the next is asked for."""
        memory = self.working_copy() if len(self.launches) > 1 else self.memory
        first_item = 0
        for number, launch in enumerate(self.launches, 1):
            yield Stage(self, launch, memory, first_item)
            first_item += math.prod(launch.global_size)
            if number < len(self.launches):
                numba_sim.simulate(launch, memory, limits=self.limits)


@dataclass(frozen=True, slots=True, eq=False)
class Stage:
    """One launch of a job, ready to be replayed with logging on."""

    job: Job
    launch: Launch
    memory: HostMemory
    first_item: int  # how many work-items the launches before it have

    @property
    def item_count(self) -> int:
        return math.prod(self.launch.global_size)

    def slots_of(self, operand: Operand) -> list[int]:
        """The arguments through which the operand can be reached."""
        buffer = operand.pointer.buffer
        return [
            n for n, arg in enumerate(self.launch.args) if isinstance(arg, Pointer) and arg.buffer == buffer
        ]

    def record(self, **filters: Any) -> AccessLog:
        job = self.job
        return numba_sim.record(
            self.launch, self.memory, limits=job.limits, variables=job.variables, **filters
        )

    def run_on(self, memory: HostMemory) -> None:
        """Simulate the launch on other data, in place."""
        limits, variables = self.job.limits_on_other_data(), self.job.working_variables() or None
        numba_sim.simulate(self.launch, memory, ignore=KINDS, limits=limits, variables=variables)

    def steps(self, global_id: Index) -> list[Step]:
        job = self.job
        return numba_sim.trace(
            self.launch, self.memory, global_id, limits=job.limits, variables=job.variables
        ).steps

    def item_numbers(self, global_ids: NDArray[np.int64]) -> Any:
        """Work-items counted from 0, x first. The last axis of `global_ids` is the dimension."""
        ids = global_ids - np.array(self.launch.global_offset or 0)
        return np.ravel_multi_index(tuple(ids.T), self.launch.global_size, order="F")

    def global_ids(self, item_numbers: NDArray[np.int64]) -> list[Index]:
        """The inverse of `item_numbers`."""
        ids = np.stack(np.unravel_index(item_numbers, self.launch.global_size, order="F"), axis=1)
        return list(map(tuple, (ids + (self.launch.global_offset or 0)).tolist()))
