"""How a launch is run. A run starts in the cheapest way, and starts over when that proves wrong."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from dualimpl.numba_sim import abi
from dualimpl.numba_sim.compile.hooks import Screen

WIDE_CELLS, NARROW_CELLS = 8, 4


@dataclass(frozen=True, slots=True)
class Strategy:
    refusals: int  # how often the code that it ran has proved too slow
    threaded: bool
    stamp_size: int  # the bytes in a race cell
    stamps_outputs: bool  # without it, a buffer that is never read gets cells of one byte
    screen: Screen | None


class Ending(NamedTuple):
    """How an attempt ended."""

    stop: int  # why it stopped early, or abi.RUNNING
    suspect: bool  # it ran with a screen, which could not clear it
    too_slow: bool  # it would have run for long enough to pay for better code
    threads_met: bool  # it ran on several threads, and what it found may depend on their timing


def next_strategy(strategy: Strategy, ending: Ending) -> Strategy | None:
    """How to start over, or None if the attempt stands."""
    if ending.stop == abi.NEEDS_STAMPS:
        return replace(strategy, stamps_outputs=True)
    if ending.stop == abi.OUT_OF_STAMPS and strategy.stamp_size == NARROW_CELLS:
        return replace(strategy, stamp_size=WIDE_CELLS)
    if ending.suspect:
        return replace(strategy, screen=None)
    if ending.too_slow:
        return replace(strategy, refusals=strategy.refusals + 1)
    if ending.threads_met:
        return replace(strategy, threaded=False)
    return None
