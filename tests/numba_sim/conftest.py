import math

import pytest

import dualimpl as di
from dualimpl.numba_sim.compile.build import Build


@pytest.fixture(params=["quick", "optimised"])
def kernel(request, monkeypatch):
    """Makes a kernel named k. A test runs twice: with every check in the runtime, and with inline checks."""
    monkeypatch.setattr(Build, "seconds_to_optimise", math.inf if request.param == "quick" else -1)

    def make(source, options="", **keywords):
        return di.Kernel(source, "k", f"{options} -DBUILD={request.param}", **keywords)

    return make


@pytest.fixture
def findings():
    """Simulates, and returns the findings whether or not one is an error."""

    def simulate(kernel, *arguments, **keywords):
        try:
            return kernel.simulate(*arguments, **keywords).findings
        except di.KernelFault as fault:
            return fault.findings

    return simulate
