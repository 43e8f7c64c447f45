"""A report as one HTML page. The page draws from packed arrays, so millions of elements stay quick."""

import math
from functools import cache
from itertools import accumulate
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import escape
from numpy.typing import NDArray

from dualimpl.conformance.job import Operand
from dualimpl.conformance.report import maps, reads
from dualimpl.conformance.report.maps import OutputMap
from dualimpl.conformance.report.packing import pack_indices, pack_numbers, pack_values
from dualimpl.conformance.report.result import CheckResult
from dualimpl.conformance.report.source_view import file_labels, source_files
from dualimpl.findings import Position
from dualimpl.numba_sim.observe.traffic import profile
from dualimpl.numba_sim.observe.traffic.result import Profile

_LABELLED_ELEMENTS = 1 << 18  # a larger input is drawn without its values
_LARGEST_DRAWN = 1 << 28
_STORIES = 3  # for each output and back end, beside the first; each takes a slice and calls of the reference


def render(result: CheckResult, with_profile: bool) -> str:
    job, omissions = result.job, []
    written = [operand for operand in job.operands if operand.name in result.outputs["sim"]]
    outputs = [
        OutputMap.of(result, operand) for operand in written if 0 < operand.view.size <= _LARGEST_DRAWN
    ]
    if any(operand.view.size > _LARGEST_DRAWN for operand in written):
        omissions.append(f"An output of more than {_LARGEST_DRAWN:,} elements is not drawn.")

    sites: dict[Position, int] = {}
    logged = reads.Reads(np.zeros((len(reads.COLUMNS), 0), np.int64), False)
    item_counts = [math.prod(launch.global_size) for launch in job.launches]
    if sum(item_counts) >= 1 << 31 or not result.replayable:
        omissions.append("The launch cannot be replayed, so writers and reads are not shown.")
    elif outputs:
        for output in outputs:
            maps.add_writers(result, output, sites)
        writers = np.sort(np.concatenate([output.writer[output.faults()] for output in outputs]))
        logged = reads.log_reads(
            job, writers[(writers >= 0) & (np.diff(writers, prepend=-1) > 0)].astype(np.int64)
        )

    used = {
        n for output in outputs for n in np.flatnonzero(np.bincount(output.site[output.writer >= 0])).tolist()
    }
    stores = {number: position for position, number in sites.items() if number in used}
    profiles = _profiles(result) if with_profile and result.replayable else []
    sources = source_files(result, stores.values(), [line for one in profiles for line in one.lines])
    labels = file_labels(sources)
    data = {
        "launches": [
            {
                "size": launch.global_size,
                "local": launch.local_size,
                "offset": launch.global_offset,
                "first": first,
            }
            for launch, first in zip(job.launches, accumulate(item_counts, initial=0), strict=False)
        ],
        "sites": {
            number: {
                "label": f"{labels[at.file]}:{at.line}",
                "id": f"line-{list(sources).index(at.file)}-{at.line}",
            }
            for number, at in stores.items()
        },
        "operands": [_operand_data(result, operand) for operand in job.operands],
        "reads": dict(zip(reads.COLUMNS, map(pack_indices, logged.runs), strict=True)),
        "allReads": logged.complete,
        "outputs": [_output_data(result, output) for output in outputs],
    }
    template = _templates().get_template("report.html")
    return template.render(
        report=result, sources=sources, profiles=profiles, labels=labels, data=data, omissions=omissions
    )


def embed(page: str) -> str:
    """The page in a frame, so that its styles and script stay out of a notebook's."""
    style = "width: 100%; height: 46rem; border: 0; resize: vertical"
    return f'<iframe sandbox="allow-scripts" style="{style}" srcdoc="{escape(page)}"></iframe>'


@cache
def _templates() -> Environment:
    loader = PackageLoader("dualimpl.conformance.report")
    return Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True)


def _profiles(result: CheckResult) -> list[Profile]:
    job = result.job
    return [
        profile(stage.launch, stage.memory, limits=job.limits, variables=job.variables)
        for stage in job.stages()
    ]


def _operand_data(result: CheckResult, operand: Operand) -> dict[str, Any]:
    view, is_input = operand.view, operand.pointer.role != "output"
    labelled = is_input and 0 < view.size <= _LABELLED_ELEMENTS and not operand.scratch
    return {
        "name": operand.name,
        "shape": view.shape,
        "dtype": "struct" if view.dtype.names else str(view.dtype),
        "isInput": is_input and 0 < view.size < 1 << 31,
        "values": pack_values(operand.over(result.job.memory).reshape(-1)) if labelled else None,
    }


def _output_data(result: CheckResult, output: OutputMap) -> dict[str, Any]:
    operands, name, detailed = list(result.job.operands), output.operand.name, output.detailed()

    def details(array: NDArray[Any]) -> NDArray[Any]:
        return array.reshape(-1) if detailed is None else array.reshape(-1)[detailed]

    # A back end that equals the simulator shares its values, which keeps the page small.
    values: dict[str, Any] = {}
    simulated = details(result.outputs["sim"][name])
    for backend, arrays in result.outputs.items():
        if name in arrays and arrays[name].shape == output.operand.view.shape:
            own = details(arrays[name])
            is_same = (
                backend != "sim" and own.dtype == simulated.dtype and own.tobytes() == simulated.tobytes()
            )
            values[backend] = None if is_same else pack_values(own)
    return {
        "operand": operands.index(output.operand),
        "state": pack_numbers(output.state),
        "detailed": None if detailed is None else pack_indices(detailed),
        "writer": pack_indices(details(output.writer)),
        "site": pack_indices(details(output.site)),
        "values": values,
        "wanted": [
            {"operand": operands.index(source), "elements": pack_indices(at), "places": pack_indices(places)}
            for source, at, places in maps.wanted_places(result, output)
        ],
        "stories": _stories(result, output.operand),
    }


def _stories(result: CheckResult, output: Operand) -> dict[int, dict[str, Any]]:
    """By element, the input that a report speaks of and the elements of it that matter."""
    operand = result.job.operand

    def places(elements: list[tuple[str, tuple[int, ...]]]) -> dict[str, Any]:
        by_name: dict[str, list[int]] = {}
        for name, index in elements:
            if operand(name).view.contains(index):
                by_name.setdefault(name, []).append(_flat(operand(name), index))
        return {name: pack_indices(np.sort(numbers)) for name, numbers in by_name.items()}

    told = [
        difference.mismatches[n]
        for difference in result.differences
        if difference.argument == output.name and difference.mismatches[0].is_computed
        for n in range(min(difference.count, 1 + _STORIES))
        if difference.mismatches[n].is_computed
    ]
    return {
        _flat(output, one.index): {
            "sources": places(one.sources),
            "missing": places(one.missing),
            "extra": places(one.extra),
            "text": "\n".join(one.flow_lines()),
        }
        for one in reversed(told)
    }


def _flat(operand: Operand, index: tuple[int, ...]) -> int:
    return int(np.ravel_multi_index(index, operand.view.shape))
