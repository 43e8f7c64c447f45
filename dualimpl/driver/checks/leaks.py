"""`leaked_object`: what a program has made and not released by the time that it exits."""

from collections import Counter

from dualimpl.driver.observations import Observation
from dualimpl.driver.process import Process


def leaks(process: Process) -> Observation | None:
    """One note for them all. In Python, releasing is up to the garbage collector, which skips it at exit."""
    left = [one for one in process.handles.objects.values() if one.references]
    if process.python or not left:
        return None
    counts = Counter(one.noun for one in left)
    listing = ", ".join(f"{count:,} {noun}{'s' * (count > 1)}" for noun, count in counts.items())
    # The call that leaked most is the one worth mending.
    ((frames, count),) = Counter(one.site.frames for one in left).most_common(1)
    example = next(one for one in left if one.site.frames == frames)
    share = f"{count:,} of them were" if count > 1 else f"the {example.noun} was"
    return Observation("leaked_object", f"never released: {listing}; {share} made here", example.site)
