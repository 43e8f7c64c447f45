"""Marks the functions that numba compiles, and gives them raw memory and function pointers.

Marking imports nothing: `compile/runtime.py` hands the functions to numba when the cache lacks their machine
code, so most processes never import it. In such a function every address is a plain integer, and nothing
allocates or raises.
"""

import ctypes
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from dualimpl.numba_sim import abi

Record = Any
"""A ctypes structure, as numba sees it."""

_Function = TypeVar("_Function", bound=Callable[..., Any])

FUNCTIONS: list[Callable[..., Any]] = []
EXPORTS: dict[str, Callable[..., int]] = {}
VIEWS: dict[Callable[[int], Any], Any] = {}

STATE_SIZE, REGION_SIZE, _SITE_SIZE = map(ctypes.sizeof, (abi.State, abi.Region, abi.Site))


def native(function: _Function) -> _Function:
    """A function that other native ones may call."""
    FUNCTIONS.append(function)
    return function


def exported(function: _Function) -> _Function:
    """A function that kernels or Python may call. It takes 64-bit words, and returns one."""
    EXPORTS[function.__name__] = function
    return function


def view(viewed: Any) -> Callable[[int], Any]:
    """A native function that sees an address as a ctypes structure, or as an array of a NumPy type."""

    def at(address: int) -> Any:
        raise NotImplementedError

    VIEWS[at] = viewed
    return at


def all_of(rules: Sequence[Callable[[Any, Any], bool]]) -> Callable[[Any, Any], bool]:
    """A native function that applies rules in order, until one returns False."""
    if len(rules) == 1:
        return rules[0]
    first, others = rules[0], all_of(rules[1:])

    def both(state: Record, event: Any) -> bool:
        return first(state, event) and others(state, event)

    return native(both)


state_at, shared_at, region_at, site_at, fault_at, event_at = map(
    view, (abi.State, abi.Shared, abi.Region, abi.Site, abi.FaultRecord, abi.Event)
)
bytes_at, ints_at, words_at = map(view, (np.uint8, np.uint32, np.int64))


def address_of(record: Record) -> int:
    raise NotImplementedError


def word(number: Any) -> int:
    """As a signed 64-bit integer. Mixed with a signed one, an unsigned integer would become a float."""
    raise NotImplementedError


def call(function: int, arguments: tuple[int, ...]) -> int:
    """Call the exported function at an address."""
    raise NotImplementedError


def fetch_add(address: int, amount: int) -> int:
    """Add to a word atomically, and return what it was."""
    raise NotImplementedError


@native
def region_in(state: Record, slot: int) -> Record:
    return region_at(address_of(state) + STATE_SIZE + slot * REGION_SIZE)


@native
def site_in(state: Record, site: int) -> Record:
    return site_at(state.sites + site * _SITE_SIZE)


@native
def copy_bytes(target: int, source: int, count: int) -> None:
    for place in range(count):
        bytes_at(target)[place] = bytes_at(source)[place]


@native
def fill_bytes(target: int, value: int, count: int) -> None:
    for place in range(count):
        bytes_at(target)[place] = value


@native
def same_bytes(first: int, second: int, count: int) -> bool:
    for place in range(count):  # noqa: SIM110 (numba has no generator expressions)
        if bytes_at(first)[place] != bytes_at(second)[place]:
            return False
    return True
