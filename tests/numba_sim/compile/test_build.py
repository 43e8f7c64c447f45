"""What a second process takes from the cache."""

import subprocess
import sys
import uuid

LAUNCHES = """
import sys, numpy as np, dualimpl as di
from dualimpl.frontend.ir.module import Module
from dualimpl.numba_sim.compile import jit
if sys.argv[2] == "warm":
    Module.function = jit.compile_kernel = None
kernel = di.Kernel('''kernel void k(global int *data, global int *total) {
    local int tile[64];
    tile[get_local_id(0)] = data[get_global_id(0)];
    barrier(CLK_LOCAL_MEM_FENCE);
    data[get_global_id(0)] = tile[63 - get_local_id(0)] + NUMBER;
    atomic_inc(total);
}''', "k", f"-DNUMBER={sys.argv[1]}")
for size in 64, 1 << 22:
    data, total = np.zeros(size, np.int32), np.zeros(1, np.int32)
    assert not kernel.simulate((size,), (64,), data, total).findings
    assert (data == int(sys.argv[1])).all() and total == size
"""


def test_a_second_run_reads_no_instruction_and_compiles_nothing():
    number = str(uuid.uuid4().int % 10**9)
    for run in "cold", "warm":
        subprocess.run([sys.executable, "-c", LAUNCHES, number, run], check=True)
