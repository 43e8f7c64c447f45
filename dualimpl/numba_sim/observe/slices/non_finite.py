"""Warns of a NaN or an infinity that a kernel made from finite values, and that reached an output."""

from collections.abc import Mapping, Sequence

import numpy as np

from dualimpl.findings import Finding, Position, element_name, work_item_name
from dualimpl.launch import HostMemory, Launch, Limits, Pointer
from dualimpl.numba_sim.observe.replays import Variables
from dualimpl.numba_sim.observe.slices import slice_of

_SAMPLES = 8  # of an output's NaNs, and as many of its infinities


def non_finite_findings(
    launches: Sequence[Launch],
    before: HostMemory,
    after: HostMemory,
    outputs: Mapping[str, Pointer],
    *,
    limits: Limits = Limits(),
    variables: Variables | None = None,
) -> list[Finding]:
    """One finding for each place where such a value arose, judging by a sample of each output's."""
    findings: dict[Position, Finding] = {}
    for name, pointer in outputs.items():
        view = pointer.view
        if view.dtype.kind not in "fc" or np.isfinite(values := view.over(after[pointer.buffer])).all():
            continue
        nans, infinities = (np.argwhere(test(values)) for test in (np.isnan, np.isinf))
        samples = np.concatenate([some[:: len(some) // _SAMPLES + 1] for some in (nans, infinities)])
        offsets = view.offset_of(list(samples.T))
        found = slice_of(launches, before, pointer, offsets, limits=limits, variables=variables)
        count, first = len(nans) + len(infinities), tuple(samples[0].tolist())
        others = f", and {count - 1:,} more of its elements are not finite" if count > 1 else ""
        reached = f"{element_name(name, first)} ends as {values[first]!s}{others}"
        for one in found.suspicions:
            if one.kind == "non_finite":
                message = f"in {work_item_name(one.global_id)}, {one.text}\n{reached}"
                finding = Finding("non_finite", message, one.position, one.global_id, name, first)
                findings.setdefault(one.position, finding)
    return list(findings.values())
