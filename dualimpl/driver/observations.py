"""What a call notes while it holds the worker's lock, for the reporter to send on afterwards."""

from dataclasses import dataclass

from dualimpl import saved
from dualimpl.driver.call_sites import CallSite
from dualimpl.findings import Finding

Place = tuple[str, CallSite]
"""Another call that a finding speaks of, and the words that lead up to its position."""


@dataclass(eq=False, slots=True)
class LaunchRecord:
    """`before` is kept only for a faulty launch that may be saved."""

    kernel: str
    global_size: tuple[int, ...]
    before: saved.SavedLaunch | None = None
    is_faulty: bool = False


@dataclass(frozen=True, slots=True)
class Observation:
    """A fault of the call at `site`, or else the simulator's `finding` in the launch that it made."""

    kind: str
    message: str
    site: CallSite
    kernel: str | None = None
    finding: Finding | None = None
    launch: LaunchRecord | None = None
    places: tuple[Place, ...] = ()


@dataclass(frozen=True, slots=True)
class Remark:
    """A line for one of the summary's tallies. The launch's position goes between `subject` and `reason`."""

    tally: str
    subject: str
    site: CallSite
    reason: str
