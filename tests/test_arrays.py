"""Arrays from other libraries."""

import array

import numpy as np
import pytest

import dualimpl as di

DOUBLE = di.Kernel("kernel void k(global float *x) { x[get_global_id(0)] *= 2; }", "k")


class WithProtocol:
    def __init__(self, data):
        self.data = data

    def __array__(self, dtype=None, copy=None):
        return self.data


class WithCopies(WithProtocol):
    def __array__(self, dtype=None, copy=None):
        return self.data.copy()


class WithDLPack:
    def __init__(self, data, memory=1):
        self.__dlpack__ = data.__dlpack__
        self.__dlpack_device__ = lambda: (memory, 0)


class WithGradient:
    requires_grad = True

    def __init__(self, data):
        self.detach = lambda: WithProtocol(data)


@pytest.mark.parametrize("wrap", [WithProtocol, WithDLPack, WithGradient, memoryview])
def test_an_array_is_written_in_place(wrap):
    x = np.arange(3, dtype="f4")
    if wrap is WithDLPack and not np.from_dlpack(x).flags.writeable:
        pytest.skip("this NumPy takes DLPack arrays as read-only")
    DOUBLE.simulate(3, None, di.InOut(wrap(x)))
    assert x.tolist() == [0, 2, 4]


def test_an_expected_value():
    x = np.ones(3, "f4")
    assert DOUBLE.check(3, None, di.InOut(x, WithGradient(2 * x)), device=False).ok


def test_on_the_device(device):
    DOUBLE.run(2, None, x := array.array("f", [1, 2]))
    assert x.tolist() == [2, 4]


def test_a_write_to_a_copy_is_not_silently_lost():
    with pytest.raises(di.KernelFault, match="read_only_write"):
        DOUBLE.simulate(1, None, WithCopies(np.ones(1, "f4")))


def test_a_cuda_array_is_refused():
    with pytest.raises(TypeError, match=r"x is in the memory of a CUDA device.*\.cpu\(\)"):
        DOUBLE.simulate(1, None, WithDLPack(np.ones(1, "f4"), memory=2))


def test_half_is_not_taken_for_sixteen_floats():
    kernel = di.Kernel("kernel void k(global float16 *x) {}", "k")
    with pytest.raises(TypeError, match="float16 is sixteen floats, and NumPy's float16 is OpenCL's half"):
        kernel.simulate(1, None, np.ones(16, np.float16))
