"""Waiting for commands on other queues."""

from collections.abc import Iterable

import pyopencl as cl


def flush_others(events: Iterable[cl.Event], queue: cl.CommandQueue) -> None:
    """Call this before `queue` waits for `events`: another queue need not start its commands until asked."""
    for other in {event.command_queue for event in events} - {None, queue}:
        other.flush()
