"""Nothing that a kernel does harms the process."""

import json
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(
    sys.platform != "linux", reason="it caps memory and sends signals as Linux does"
)

ENDLESS = """
import numpy as np, dualimpl as di
source = "kernel void k(global int *p, int stop) { while (!stop) p[get_global_id(0)] ^= 1; }"
kernel, data = di.Kernel(source, "k", limits=di.Limits(steps=1 << 60)), np.zeros(4096, np.int32)
kernel.simulate((4096,), (64,), data, 1)
try:
    print("running", flush=True)
    kernel.simulate((4096,), (64,), data, 0)
except KeyboardInterrupt:
    print(kernel.simulate((4096,), (64,), data, 1).ok)
"""


@pytest.mark.parametrize("seconds_to_optimise", ["inf", "-1"])
def test_each_hostile_kernel_ends_in_a_finding_or_an_error(seconds_to_optimise):
    script = Path(__file__).with_name("hostile_kernels.py")
    done = subprocess.run(
        [sys.executable, script, seconds_to_optimise], capture_output=True, text=True, timeout=120
    )
    verdicts = [json.loads(line) for line in done.stdout.splitlines()]
    assert (done.returncode, verdicts[-1][0]) == (0, "the end"), done.stderr
    assert [(name, said) for name, words, said in verdicts if words not in said] == []


def test_ctrl_c_stops_a_run_and_leaves_the_simulator_usable():
    with subprocess.Popen([sys.executable, "-c", ENDLESS], stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout.readline() == "running\n"
            time.sleep(0.3)
            process.send_signal(signal.SIGINT)
            assert process.communicate(timeout=60)[0] == "True\n"
        finally:
            process.kill()
