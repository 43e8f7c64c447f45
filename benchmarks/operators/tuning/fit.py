"""From timings to tables: fits the costs of the tiles whose builds are kept."""

import csv
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import asdict, fields
from functools import cache
from math import inf, sqrt
from statistics import median
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import nnls

from benchmarks.operators.layers import Layer
from benchmarks.operators.tuning.candidates import Case
from benchmarks.operators.tuning.prune import Calls, Slowdown
from dualimpl.ops.conv1x1.costs import CALL_NANOSECONDS, GpuTile, Method, Row, Terms, count_terms, table_of
from dualimpl.ops.conv1x1.product import Product
from dualimpl.ops.conv1x1.tiles import MmaTile, PlainTile
from dualimpl.ops.conv1x1.tma import TmaTile
from dualimpl.ops.plan import Family

FEWEST_LAYERS = 6  # from which a cost is fitted
KINDS = {kind.kernel: kind for kind in (MmaTile, TmaTile, PlainTile)}
# Tiles are listed by their time for this layer, so that the first also serves all smaller ones.
SMALL_LAYER = Layer(batch=8, channels=128, side=16, filters=196)

Matrix = NDArray[np.float64]


class Timings:
    """Nanoseconds for each tile on each layer, and for each case's packing."""

    def __init__(self, records: Iterable[dict[str, Any]]) -> None:
        self.tiles: dict[tuple[Method, Case], dict[GpuTile, float]] = defaultdict(dict)
        self.packing: dict[Case, float] = {}
        for record in records:
            if "packing" in record:
                self.packing[Case(record["dtype"], "NCHW", Layer(*record["layer"]))] = record["packing"]
                continue
            self.compute_units = record["compute_units"]
            tile = KINDS[record["kernel"]](**record["tile"])
            for layer, is_packed, nanoseconds in record["times"]:
                case = Case(tile.dtype, tile.layout, Layer(*layer), is_packed)
                self.tiles[record["method"], case][tile] = nanoseconds

    def whole_calls(self) -> Calls:
        """How long a layer takes with each build's best tile, packed first if that is faster."""
        calls: Calls = defaultdict(dict)
        for (method, case), times in self.tiles.items():
            direct = case._replace(is_packed=False)
            for tile, time in times.items():
                whole = max(time + (self.packing[direct] if case.is_packed else 0), CALL_NANOSECONDS)
                calls[method, direct][_build(tile)] = min(whole, calls[method, direct].get(_build(tile), inf))
        return calls


@cache
def _build(tile: GpuTile) -> Family:
    return tile.family


@cache
def _product(case: Case) -> Product:
    return case.product


def fit(timings: Timings, kept: Collection[Family]) -> list[Row]:
    """Costs that are not negative, by least squares of the relative error."""
    samples: dict[tuple[Method, Family], dict[GpuTile, list[Any]]] = defaultdict(lambda: defaultdict(list))
    for (method, case), times in timings.tiles.items():
        fastest = min(times.values())
        for tile in (tile for tile in times if _build(tile) in kept):
            counts = np.array(count_terms(tile, _product(case), timings.compute_units))
            # A tile's time matters most where it is nearly the fastest.
            weight = sqrt(fastest / times[tile])
            samples[method, _build(tile)][tile].append(weight * np.append(counts / times[tile], 1))
    rows: list[Row] = []
    single_tiles = {}
    for (method, _), tiles in samples.items():
        if len(tiles) > 1:
            rows += _fit_widths(method, {tile: np.array(lines) for tile, lines in tiles.items()})
        else:
            single_tiles |= {(method, tile): np.array(lines) for tile, lines in tiles.items()}
    rows += _fit_each(single_tiles)

    def order(row: Row) -> tuple[Any, ...]:
        small = _product(Case(row.tile.dtype, row.tile.layout, SMALL_LAYER))
        return row.method, row.tile.dtype, row.tile.layout, row.nanoseconds(small, timings.compute_units)

    return sorted(rows, key=order)


def _fit_widths(method: Method, systems: dict[GpuTile, Matrix]) -> Iterator[Row]:
    """The tiles of one build. Their costs run in a straight line from the narrowest to the widest."""
    ends = min(tile.filters for tile in systems), max(tile.filters for tile in systems)
    blends = {tile: [np.interp(tile.filters, ends, end) for end in np.eye(2)] for tile in systems}
    counts = np.vstack([np.kron(blends[tile], system[:, :-1]) for tile, system in systems.items()])
    costs, _ = nnls(counts, np.concatenate([system[:, -1] for system in systems.values()]))
    return (_row(method, tile, blend @ costs.reshape(2, -1)) for tile, blend in blends.items())


def _fit_each(systems: dict[tuple[Method, GpuTile], Matrix]) -> Iterator[Row]:
    # A term that only a few layers have would soak up their noise. It costs what it does, for each output,
    # in the tiles of that type that have enough.
    usual: dict[tuple[Method, str, int], list[float]] = defaultdict(list)
    for (method, tile), system in systems.items():
        costs, _ = nnls(system[:, :-1], system[:, -1])
        for term in np.flatnonzero(_is_common(system)):
            usual[method, tile.dtype, term].append(costs[term] / (tile.pixels * tile.filters))
    for (method, tile), system in systems.items():
        costs, is_common = np.zeros(len(Terms._fields)), _is_common(system)
        for term in np.flatnonzero(~is_common):
            costs[term] = median(usual[method, tile.dtype, term] or [0]) * tile.pixels * tile.filters
        counts, left = system[:, :-1], system[:, -1] - system[:, :-1] @ costs
        costs[is_common], _ = nnls(counts[:, is_common], left)
        yield _row(method, tile, costs)


def _row(method: Method, tile: GpuTile, costs: Matrix) -> Row:
    return Row(method, tile, Terms(*(float(f"{cost:.3g}") for cost in costs)))


def _is_common(system: Matrix) -> NDArray[np.bool_]:
    return np.count_nonzero(system[:, :-1], axis=0) >= FEWEST_LAYERS


def fit_packing(timings: Timings) -> tuple[float, float]:
    """Nanoseconds for a launch, and for each byte."""
    system = np.array(
        [(1 / time, _product(case).packing_bytes / time) for case, time in timings.packing.items()]
    )
    (launch, byte), _ = nnls(system, np.ones(len(system)))
    return launch, byte


def losses(timings: Timings, rows: Sequence[Row]) -> dict[tuple[Method, str], Slowdown]:
    """How much longer the tile that the model chooses takes than the fastest of all that were tried."""
    ratios: dict[tuple[Method, str], list[float]] = defaultdict(list)
    for (method, case), times in timings.tiles.items():
        usable = [row for row in rows if row.method == method and row.tile in times]
        if usable and not case.is_packed:
            chosen = min(
                usable,
                key=lambda row: max(row.nanoseconds(_product(case), timings.compute_units), CALL_NANOSECONDS),
            )
            own, least = (max(time, CALL_NANOSECONDS) for time in (times[chosen.tile], min(times.values())))
            ratios[method, case.dtype].append(own / least)
    return {group: Slowdown.of(each) for group, each in ratios.items()}


def write_tables(rows: Sequence[Row]) -> None:
    for kind in KINDS.values():
        with table_of(kind).open("w", encoding="utf-8", newline="") as file:
            writer = csv.writer(file, lineterminator="\n")
            writer.writerow(
                [
                    "method",
                    *(field.name for field in fields(kind)),
                    *(f"per_{term}" for term in Terms._fields),
                ]
            )
            for method, tile, costs in rows:
                if isinstance(tile, kind):
                    writer.writerow([method, *asdict(tile).values(), *(f"{cost:g}" for cost in costs)])
