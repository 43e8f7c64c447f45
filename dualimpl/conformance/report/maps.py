"""The state of every element of an output, and who wrote it: what the page's map draws.

Every element has a state. Values and writers take more room, so of a large output the page has them only for
the faulty elements and for as many of the first ones as fit.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from dualimpl.conformance.explain import elements
from dualimpl.conformance.explain.elements import Integers
from dualimpl.conformance.job import Operand, Stage
from dualimpl.conformance.report.result import CheckResult
from dualimpl.findings import Position

MOST_DETAILED = 1 << 22  # elements of one output
NOBODY, NOT_LOGGED = -1, -2

_WINDOW = 1 << 22  # elements whose stores one replay logs
_MOST_WINDOWS = 8


class ElementState(IntEnum):
    """The faults come first."""

    WRONG = 0
    WRONG_ON_CL = 1
    UNWRITTEN = 2
    WRITTEN_TWICE = 3
    RIGHT = 4
    SAME_ON_SIM_AND_CL = 5
    NOT_COMPARED = 6
    UNCHANGED = 7


@dataclass(slots=True)
class OutputMap:
    """An output's elements in C order. Work-items are numbered x first, on through all launches."""

    operand: Operand
    state: NDArray[np.uint8]
    writer: NDArray[np.int32]
    site: NDArray[np.int32]  # of the last store

    @staticmethod
    def of(result: CheckResult, output: Operand) -> "OutputMap":
        """What the comparisons say, with no writers yet."""
        comparisons = [one for one in result.comparisons if one.argument == output.name]
        passed = ElementState.SAME_ON_SIM_AND_CL if output.expected is None else ElementState.RIGHT
        state = np.full(output.view.size, passed if comparisons else ElementState.NOT_COMPARED, np.uint8)
        for one in reversed(comparisons):  # the simulator's verdict comes last, and stays
            state[one.wrong().reshape(-1)] = (
                ElementState.WRONG if one.backend == "sim" else ElementState.WRONG_ON_CL
            )
        return OutputMap(
            output, state, np.full(state.size, NOT_LOGGED, np.int32), np.zeros(state.size, np.int32)
        )

    def faults(self) -> Integers:
        return np.flatnonzero(self.state <= ElementState.UNWRITTEN)

    def detailed(self) -> Integers | None:
        """The elements whose values and writers the page holds, or None for all."""
        if self.state.size <= MOST_DETAILED:
            return None
        chosen = np.zeros(self.state.size, bool)
        faults = spread(self.faults(), MOST_DETAILED // 2)
        chosen[faults] = chosen[: MOST_DETAILED - len(faults)] = True
        return np.flatnonzero(chosen)

    def windows(self) -> list[range]:
        """The stretches of elements whose stores are logged: all, or else first those with faults."""
        starts = range(0, self.state.size, _WINDOW)
        faulty = [
            start for start in starts if self.state[start : start + _WINDOW].min() <= ElementState.UNWRITTEN
        ]
        chosen = dict.fromkeys([*spread(np.array(faulty, np.int64), _MOST_WINDOWS).tolist(), *starts])
        return [range(start, min(start + _WINDOW, self.state.size)) for start in chosen][:_MOST_WINDOWS]


def spread(numbers: Integers, most: int) -> Integers:
    """All of them, or else an even choice that has the first and the last."""
    if len(numbers) <= most:
        return numbers
    return numbers[np.linspace(0, len(numbers) - 1, most).round().astype(np.int64)]


def add_writers(result: CheckResult, output: OutputMap, sites: dict[Position, int]) -> None:
    """Replay the launches to learn who wrote each element. `sites` numbers the stores' positions."""
    windows = output.windows()
    for window in windows:
        output.writer[window.start : window.stop] = NOBODY
    # Atomics and stores that a barrier orders may meet as they like, so the findings say which lines clash.
    clashes = {
        (position.file, position.line)
        for finding in result.findings
        if finding.kind in ("duplicate_write", "data_race")
        for position in (finding.position, finding.other_position)
        if position
    }
    for stage in result.job.stages():
        for window in windows if stage.slots_of(output.operand) else ():
            _log_stores(stage, output, window, sites, clashes)
    unwritten = output.writer == NOBODY
    if output.operand.pointer.role == "output":
        output.state[unwritten] = ElementState.UNWRITTEN
    else:
        output.state[unwritten & (output.state > ElementState.UNWRITTEN)] = ElementState.UNCHANGED


def _log_stores(
    stage: Stage, output: OutputMap, window: range, sites: dict[Position, int], clashes: set[tuple[str, int]]
) -> None:
    operand, size = output.operand, output.operand.view.dtype.itemsize
    log = stage.record(
        arguments=stage.slots_of(operand),
        loads=False,
        window=_bytes_of(operand, window),
        capacity=2 * _WINDOW,
    )
    part = slice(window.start, window.stop)
    writer, site, state = output.writer[part], output.site[part], output.state[part]
    if not log.complete:  # a store that is not in the log may be the last
        writer[:] = NOT_LOGGED
        return
    access, offsets = elements.split(operand, log.byte_offset, log.nbytes)
    place = elements.flat_index(operand, offsets) - window.start
    if not (inside := (place >= 0) & (place < len(window))).all():
        access, place = access[inside], place[inside]
    items = stage.item_numbers(log.global_id)[access] + stage.first_item
    numbers = np.array([sites.setdefault(position, len(sites)) for position in log.positions], np.int32)
    writer[place], site[place] = items, numbers[log.site[access]]  # the last store wins
    if clashes:
        clashing = np.array([(position.file, position.line) in clashes for position in log.positions])
        overwritten = np.bincount(place, np.minimum(log.nbytes[access], size), len(window)) > size
        shared = place[(items != writer[place]) & overwritten[place]]
        shared = np.intersect1d(shared, place[clashing[log.site[access]]])
        state[shared] = np.minimum(state[shared], int(ElementState.WRITTEN_TWICE))


def _bytes_of(operand: Operand, window: range) -> tuple[int, int]:
    """A range of bytes that holds those elements."""
    view = operand.view
    if len(window) == view.size or sorted(view.strides, reverse=True) != list(view.strides):
        return view.span()
    first, last = (int(view.offset_of(np.unravel_index(n, view.shape))) for n in (window[0], window[-1]))
    return (first, last + view.dtype.itemsize) if min(view.strides) >= 0 else view.span()


def wanted_places(result: CheckResult, output: OutputMap) -> Iterator[tuple[Operand, Integers, Integers]]:
    """For each input that the kernel was seen to copy: faulty elements, and where their values lie in it."""
    stories = [one for one in result.mismatches if one.argument == output.operand.name and one.expected_at]
    for source in result.job.operands:
        told = {
            np.ravel_multi_index(one.index, output.operand.view.shape): np.ravel_multi_index(
                one.expected_at[1], source.view.shape
            )
            for one in stories
            if one.expected_at and one.expected_at[0] == source.name
        }
        if not told:
            continue
        at, places = np.array(sorted(told.items()), np.int64).T
        yield source, at, places
        if output.operand.expected is not None and not source.scratch:
            faults = spread(output.faults(), MOST_DETAILED // 2)
            values = output.operand.expected.flat[faults].astype(source.view.dtype)
            places = elements.sole_places(source.over(result.job.memory), values)
            yield source, faults[places >= 0], places[places >= 0]
