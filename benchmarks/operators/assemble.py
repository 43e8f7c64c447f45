"""Checks that the convolution's builds for NVIDIA cards other than Hopper fit those cards.

    python -m benchmarks.operators.assemble

It needs any NVIDIA card from Ampere on, and CUDA's `ptxas`. The driver compiles each build to PTX and
says how much local memory it takes. ptxas then assembles that PTX for each family of cards.
"""

import argparse
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pyopencl as cl

from dualimpl import ops
from dualimpl.cl import Device, default_device
from dualimpl.ops.conv1x1 import tuned
from dualimpl.ops.conv1x1.costs import GpuTile, all_rows
from dualimpl.ops.conv1x1.product import Product
from dualimpl.ops.plan import Planner

FAMILIES = ("sm_80", "sm_86", "sm_89", "sm_120")


def compiled(tile: GpuTile, device: Device) -> tuple[str, int]:
    """A build's PTX, and its CL_KERNEL_LOCAL_MEM_SIZE."""
    planner = Planner(ops.hardware_of(device), first_scratch=0)
    tuned.launch(planner, Product.dense((1, 8, 8, 8), 8, 1, tile.dtype, tile.layout), tile, ())
    program = device.build(planner.launches[0].program)
    info = cl.kernel_work_group_info.LOCAL_MEM_SIZE
    local_bytes = cl.Kernel(program, tile.kernel).get_work_group_info(info, device.handle)
    return program.binaries[0].decode().rstrip("\0"), local_bytes


def complaint(ptx: Path, family: str, ptxas: str) -> str:
    """Why ptxas refuses the PTX, if it does. Drivers keep the first local address for themselves."""
    text = re.sub(r"\.target sm_\d+", f".target {family}", ptx.read_text())
    own = ptx.with_suffix(f".{family}.ptx")
    own.write_text(text)
    command = [ptxas, "-reserve-null-pointer", f"-arch={family}", "-o", os.devnull, str(own)]
    run = subprocess.run(command, capture_output=True, text=True, check=False)
    return f"{own}: {run.stderr}" if run.returncode else ""


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--ptxas", default="ptxas")
    parser.add_argument("--out", type=Path, default=Path("results/ptx"), help="folder for the PTX")
    options = parser.parse_args()
    os.environ["DUALIMPL_NO_WGMMA"] = "1"
    device = default_device()
    options.out.mkdir(parents=True, exist_ok=True)
    tiles = dict.fromkeys(row.tile for row in all_rows() if row.method != "wgmma")
    sizes, complaints = [], []
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for number, tile in enumerate(tiles):
            ptx, local_bytes = compiled(tile, device)
            sizes.append(local_bytes)
            path = options.out / f"{tile.kernel}-{number}.ptx"
            path.write_text(ptx)
            complaints += [pool.submit(complaint, path, family, options.ptxas) for family in FAMILIES]
    refusals = [text for future in complaints if (text := future.result())]
    print(*refusals, f"{len(tiles)} builds for {', '.join(FAMILIES)}: {len(refusals)} refused", sep="\n")
    print(f"The largest takes {max(sizes):,} bytes of local memory, of {device.local_bytes:,}.")
    return bool(refusals) or max(sizes) > device.local_bytes


if __name__ == "__main__":
    sys.exit(main())
