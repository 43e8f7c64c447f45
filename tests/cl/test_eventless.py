"""What we assume of pyopencl's insides, which a new release of it may change."""

import numpy as np
import pyopencl as cl
import pyopencl.array
import pytest

from dualimpl.cl import eventless
from dualimpl.cl.transfer.pool import pool_of
from dualimpl.launch import Launch, Program
from dualimpl.tensor import View


@pytest.mark.parametrize("gets_event", [False, True])
def test_an_array_from_a_template_is_like_one_from_the_constructor(device, gets_event):
    made = pyopencl.array.to_device(device.queue, np.arange(6, dtype="f4").reshape(2, 3))
    template = eventless.template(View.dense(made.dtype, made.shape), pool_of(device.queue))
    array = eventless.from_template(template, made.base_data, gets_event)
    assert vars(array).keys() == vars(made).keys() - {"events"}
    if gets_event:
        array.events = []
    assert array[1].get().tolist() == [3, 4, 5]


def test_pyopencl_s_own_library_can_enqueue_its_kernels(device):
    if not eventless.suits(device.queue):
        pytest.skip("launches have events on this system")
    program = Program("kernel void k(global int *out) { out[get_global_id(0)] = 7; }")
    kernel, out = (
        cl.Kernel(device.build(program), "k"),
        pyopencl.array.to_device(device.queue, np.zeros(3, "i4")),
    )
    kernel.set_arg(0, out.data)
    assert eventless.enqueuer(device.queue, kernel, Launch(program, "k", (2,), None, (), (1,)))() == 0
    assert out.get().tolist() == [0, 7, 7]
