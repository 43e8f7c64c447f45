"""Checks the launches of an unmodified pyopencl program. Importing this package loads pyopencl."""

from dualimpl.intercept.hooks import Enqueued, intercepting
from dualimpl.intercept.monitor import Monitor

__all__ = ["Enqueued", "Monitor", "intercepting"]
