"""What an NVIDIA card and its driver grant beyond OpenCL, found by trying it."""

import os
from collections.abc import Callable
from typing import NamedTuple

import pyopencl as cl

from dualimpl.errors import BuildError

# A compute unit's local memory, less the driver's share. ops/plan.py plans for this much.
HOPPER_LOCAL_BYTES = 226 << 10
# Older drivers lack the instruction that writes a tensor map, or take its strides in other units.
TENSOR_MAP_DRIVER = 570

_WGMMA_PROBE = """
__kernel void probe(__global uint *out) {
    __local volatile uint memory[LOCAL_BYTES / 4] __attribute__((aligned(1024)));
    asm volatile(".target sm_90a");
    asm volatile("wgmma.fence.sync.aligned;");
    uint last = LOCAL_BYTES / 4 - 1 - get_local_id(0);
    memory[last] = 1;
    out[get_local_id(0)] = memory[last];
}
"""

Compiler = Callable[[str, tuple[str, ...]], cl.Program]


class Grants(NamedTuple):
    """The options that tell kernels which PTX they may use, and what a planner may count on."""

    options: tuple[str, ...] = ()
    has_large_local: bool = False  # HOPPER_LOCAL_BYTES
    has_tensor_maps: bool = False


def probe(queue: cl.CommandQueue, compile_text: Compiler) -> Grants:
    """For a card from Ampere on. DUALIMPL_NO_WGMMA=1 makes a Hopper card run what the others do.

    The warp-group matrix instructions exist on Hopper alone, and not with every driver. With them a kernel
    may declare more local memory than the device reports, but how much depends on the driver's version.
    """
    capability = queue.device.compute_capability_major_nv, queue.device.compute_capability_minor_nv
    if capability == (9, 0) and os.environ.get("DUALIMPL_NO_WGMMA", "") in ("", "0"):
        for local_bytes in (HOPPER_LOCAL_BYTES, 1024):
            if _runs_wgmma(queue, compile_text, local_bytes):
                is_recent = int(queue.device.driver_version.partition(".")[0]) >= TENSOR_MAP_DRIVER
                options = "-DDUALIMPL_PTX", "-DDUALIMPL_WGMMA"
                return Grants(options, local_bytes == HOPPER_LOCAL_BYTES, is_recent)
    return Grants(("-DDUALIMPL_PTX",))


def _runs_wgmma(queue: cl.CommandQueue, compile_text: Compiler, local_bytes: int) -> bool:
    try:
        kernel = cl.Kernel(compile_text(_WGMMA_PROBE, (f"-DLOCAL_BYTES={local_bytes}",)), "probe")
        out = cl.Buffer(queue.context, cl.mem_flags.WRITE_ONLY, 4 * 128)
        kernel.set_arg(0, out)
        cl.enqueue_nd_range_kernel(queue, kernel, (128,), (128,)).wait()
    except (BuildError, cl.Error):
        return False
    return True
