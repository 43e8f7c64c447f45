"""Runs inside a Python host, under whichever Python that is, and so imports nothing of dualimpl."""

import ctypes
import json
import linecache
import re
import sys
import traceback
from contextlib import suppress
from itertools import islice

_BINDINGS = re.compile(r"/(pyopencl|pytools|ctypes)/|<pyopencl invoker|<generated")
_INSTALLED = re.compile(r"/(site|dist)-packages/|/lib/python[\d.]+/|/bin/pytest$|^<frozen")


def describe(address: int, capacity: int, package: bytes) -> None:
    """Write the line that called the bindings and, if that is in a library, the program's own line too."""
    places: list[tuple[str, int, str]] = []
    for frame, line in islice(traceback.walk_stack(sys._getframe()), 1, None):
        file = frame.f_code.co_filename
        if _BINDINGS.search(file) or file.startswith(package.decode()):
            continue
        if not places or not _INSTALLED.search(file):
            places.append((file, line, linecache.getline(file, line).strip()[:200]))
        if not _INSTALLED.search(file):
            break
    answer = json.dumps(places).encode()[: capacity - 1] + b"\0"
    ctypes.memmove(address, answer, len(answer))


def flush() -> None:
    for stream in (sys.stdout, sys.stderr):
        with suppress(AttributeError, OSError, ValueError):  # missing, broken or closed
            stream.flush()


_CALLBACKS = (
    ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_size_t, ctypes.c_char_p)(describe),
    ctypes.CFUNCTYPE(None)(flush),
)


def export(address: int) -> None:
    (ctypes.c_void_p * 2).from_address(address)[:] = [ctypes.cast(one, ctypes.c_void_p) for one in _CALLBACKS]
