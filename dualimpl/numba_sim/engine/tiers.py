"""Chooses the code that a run starts on, and how long it may take before better code is worth having.

There are three tiers. Quick code builds at once, and calls the runtime at every access. Optimised code has
its checks inline. Proved code is optimised too, and lacks the checks that a proof has shown this launch not
to need.
"""

import math
import pickle
import time
from collections.abc import Callable, Hashable
from dataclasses import replace
from typing import NamedTuple

from dualimpl.cache import cached, stored
from dualimpl.numba_sim.compile.build import Build
from dualimpl.numba_sim.compile.garbage import without_garbage_collection
from dualimpl.numba_sim.compile.hooks import Variant
from dualimpl.numba_sim.compile.tracking import Proved

_KEPT_PROOFS = 1024
_SHORTEST_TRY = 0.001  # seconds
_SHORT_RUN = 0.0001  # seconds: not even worth looking for a proof
# Timings wander, so a program's second run would often compile what its first just did without.
_MARGIN_ONCE_CACHED = 4
_SECONDS_PER_PROOF = 0.001
_SECONDS_PER_INSTRUCTION_PROVED = 5e-6
_QUICK_SLOWDOWN = 5  # at the very least, against optimised code
_SECONDS_PER_QUICK_SITE = 2e-9  # at the very least


class TierChoice(NamedTuple):
    variant: Variant
    seconds: float = math.inf  # a run that would take longer starts over, and asks for better code


class Provable(NamedTuple):
    """A launch that proofs may be used for."""

    key: Hashable  # all that a proof depends on, apart from the kernel
    prove: Callable[[], Proved | None]
    variant: Callable[[Proved], Variant]


def least_quick_seconds(build: Build, work_items: int, measured: float) -> float:
    """A low guess at a run on quick code. `measured` is how long the same launch took before, on any code."""
    return min(work_items * build.layout.site_count * _SECONDS_PER_QUICK_SITE, measured * _QUICK_SLOWDOWN)


def choose(
    build: Build,
    optimised: Variant,
    provable: Callable[[], Provable] | None,
    quick_seconds: float,
    refusals: int,
) -> TierChoice:
    """`refusals` counts the choices for this run that have proved too slow."""
    has_optimised, cost = build.has_code(optimised), build.seconds_to_build(None)
    at_hand = optimised if has_optimised else Variant(None, optimised.probe, optimised.settings)
    least = 0 if has_optimised else quick_seconds
    better, margin = optimised, 1 if build.is_new else _MARGIN_ONCE_CACHED
    if provable and not math.isinf(build.seconds_to_optimise):
        proving = margin * (_SECONDS_PER_PROOF + _SECONDS_PER_INSTRUCTION_PROVED * build.layout.instructions)
        may_be_short = not refusals and least < 2 * proving and cost > 0
        # Launches that keep changing would each need a proof, so after a while they share optimised code.
        shares_code = not has_optimised and 0 < margin * cost <= build.seconds_lost
        was_short = at_hand in build.variants and build.variants[at_hand].last_seconds < _SHORT_RUN
        if may_be_short and was_short and not shares_code:
            return TierChoice(at_hand, 2 * proving)
        launch = provable()
        if not _is_known(build, launch.key) and not shares_code:
            if may_be_short:
                return TierChoice(at_hand, 2 * proving)
            _prove(build, launch)
            refusals = max(refusals - 1, 0)
        if proved := build.proofs.get(launch.key):
            better = _proved_variant(build, launch.variant(proved))
            cost = build.seconds_to_build(better.proved)
    if build.has_code(better):
        return TierChoice(better)
    if math.isinf(cost):
        return TierChoice(at_hand)
    # All launches together may lose as much time as the build would take. If that is under a second, one
    # launch may lose only the square of it, since the wait for the build is hardly felt.
    seconds = min(margin * cost - build.seconds_lost, margin * max(cost * min(cost, 1), _SHORTEST_TRY))
    return TierChoice(better) if refusals or seconds <= least else TierChoice(at_hand, seconds)


def _is_known(build: Build, key: Hashable) -> bool:
    if key not in build.proofs and not build.is_new and (entry := stored("proofs", f"{build.key}{key}")):
        _keep(build, key, entry)
    return key in build.proofs


@without_garbage_collection()
def _prove(build: Build, provable: Provable) -> None:
    started = time.perf_counter()
    _keep(
        build,
        provable.key,
        cached("proofs", f"{build.key}{provable.key}", lambda: pickle.dumps(provable.prove())),
    )
    if len(build.proofs) > 1:
        build.seconds_lost += time.perf_counter() - started


def _keep(build: Build, key: Hashable, entry: bytes) -> None:
    if len(build.proofs) >= _KEPT_PROOFS:
        build.proofs = {}
    proved = pickle.loads(entry)
    build.proofs[key] = next((known for known in build.proofs.values() if known == proved), proved)


def _proved_variant(build: Build, variant: Variant) -> Variant:
    """Code that checks a little more than this launch needs is better than another build."""
    if variant in build.variants:
        return variant
    proved = variant.proved
    assert proved
    others = (one for one in build.variants if replace(one, proved=proved) == variant)
    return next((one for one in others if one.proved and proved.includes(one.proved)), variant)
