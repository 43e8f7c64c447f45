"""What a run leaves: its faults, and the tables that say which bytes it touched."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dualimpl.numba_sim import abi
from dualimpl.numba_sim.compile import jit
from dualimpl.numba_sim.compile.build import Code
from dualimpl.numba_sim.engine.cells import sum_cells
from dualimpl.numba_sim.engine.memory import Buffer, Tables
from dualimpl.numba_sim.engine.scratch import address_of
from dualimpl.tensor import Bytes


@dataclass
class Outcome:
    stop: int
    faults: list[Any]  # of abi.FaultRecord, in the order they first happened
    code: Code
    tables: Mapping[Buffer, Tables]
    invalid_conversions: bool  # whether there were any that are not among the faults
    _sums: dict[Buffer, int] = field(default_factory=dict)

    def sum_of_cells(self, buffer: Buffer) -> int:
        cells, cell_size, _, _ = self.tables[buffer]
        if cells is not None and buffer not in self._sums:
            parts = (cells[first * cell_size : end * cell_size] for first, end in _granules_reached(buffer))
            total = jit.callable_from_python(sum_cells)
            self._sums[buffer] = sum(
                total(address_of(part), part.size // cell_size, cell_size) for part in parts
            )
        return self._sums.get(buffer, 0)

    def wrote_all(self, buffer: Buffer) -> bool:
        if self.tables[buffer].cell_size == 1:
            return self.sum_of_cells(buffer) == buffer.granules * abi.WRITTEN_ONCE
        return bool(self._written_granules(buffer).all())

    def written_bytes(self, buffer: Buffer) -> NDArray[np.bool_]:
        return np.repeat(self._written_granules(buffer), buffer.granule)[: buffer.data.size]

    def _written_granules(self, buffer: Buffer) -> NDArray[np.bool_]:
        """Of an output, which has a map of defined bytes if it has no cells."""
        cells, _, defined, _ = self.tables[buffer]
        if cells is None and defined is not None:
            return defined.view(np.bool_)
        return (self._flags(buffer) & abi.EVER_WRITTEN).astype(np.bool_)

    def ranges(self, buffer: Buffer, kinds: int) -> NDArray[np.int64]:
        """The bytes that some kinds of access touched, as a first byte and an end in each row."""
        edges = [np.empty(0, np.int64)]
        for first, end in _granules_reached(buffer) if self.tables[buffer].cells is not None else ():
            touched = self._flags(buffer)[first:end] & kinds << abi.EVER_SHIFT != 0
            edges.append(first + np.flatnonzero(np.diff(touched, prepend=False, append=False)))
        return np.minimum(np.concatenate(edges) * buffer.granule, buffer.data.size).reshape(-1, 2)

    def _flags(self, buffer: Buffer) -> Bytes:
        cells, cell_size, _, _ = self.tables[buffer]
        assert cells is not None
        return cells[::cell_size]  # a cell's flags are in its first byte


def _granules_reached(buffer: Buffer) -> list[tuple[int, int]]:
    return [(part.start // buffer.granule, -(-part.stop // buffer.granule)) for part in buffer.reached()]
