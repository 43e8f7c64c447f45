"""What the simulator needs from names of numba's and llvmlite's that are not public."""

import re
import subprocess
import sys

import llvmlite.binding as llvm
import numba

from dualimpl.numba_sim import native
from dualimpl.numba_sim.compile import jit
from dualimpl.numba_sim.compile.runtime import compile_export
from dualimpl.numba_sim.engine.cells import sum_cells

LAUNCH = """
import sys, numpy as np, dualimpl as di
di.Kernel("kernel void k(global int *p) { *p = 1; }", "k").simulate((1,), None, np.zeros(1, np.int32))
print("numba" in sys.modules)
"""


def test_a_compiled_function_needs_no_reference_counts():
    text, symbol = compile_export(sum_cells.__name__)
    assert symbol in text
    assert not re.search(r"call .*@NRT_", text)


def test_every_exported_function_loads():
    assert all(map(jit.address, native.EXPORTS))
    assert "see_access" in native.EXPORTS


def test_numba_still_compiles_the_user_s_own_functions():
    compile_export("check_barrier")
    assert numba.njit(lambda count: sum([min(step, 2) for step in range(count)]))(5) == 7


def test_a_process_with_a_warm_cache_does_not_import_numba():
    runs = [subprocess.check_output([sys.executable, "-c", LAUNCH], text=True) for _ in range(2)]
    assert runs[1] == "False\n"


def test_the_optimiser_frees_its_passes(monkeypatch):
    manager, freed = llvm.newpassmanagers.NewPassManager, []
    dispose = manager._dispose
    monkeypatch.setattr(manager, "_dispose", lambda passes: freed.append(dispose(passes)))
    jit._optimise(jit._parse("define void @f() {\nret void\n}"))
    assert len(freed) == 1
