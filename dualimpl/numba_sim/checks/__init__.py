"""The checks. Each module or package here is one unit, with its rule, its inline form and its wording.

A unit defines `CHECK`. They apply in the order of their first kinds in `findings.KINDS`.
"""

import pkgutil
from importlib import import_module

from dualimpl.findings import KINDS
from dualimpl.numba_sim.engine.access import export_access_check
from dualimpl.numba_sim.engine.scheduler import export_barrier_check
from dualimpl.numba_sim.unit import Check

_UNITS = [import_module(f"{__name__}.{module.name}") for module in pkgutil.iter_modules(__path__)]

CHECKS: tuple[Check, ...] = tuple(
    sorted((unit.CHECK for unit in _UNITS), key=lambda check: list(KINDS).index(check.kind))
)

export_access_check([check.rule for check in CHECKS if check.rule])
export_barrier_check([check.barrier_rule for check in CHECKS if check.barrier_rule])
