"""Times any commands under `dualimpl run` and on PoCL, each with empty caches and then again.

    python benchmarks/programs/commands.py "clblast_test_xgemv -q" --oclgrind 600

An empty cache still has the simulator's runtime, which is compiled once after installing.
"""

import argparse
import os
import shlex
import subprocess
import sys
import time
from tempfile import TemporaryDirectory

from rich.console import Console
from rich.table import Table

CHECKED = [sys.executable, "-m", "dualimpl", "run", "--keep-going"]
COMPILE_RUNTIME = """
from dualimpl.driver import shim
from dualimpl.numba_sim import native
from dualimpl.numba_sim.compile import jit
shim.libraries(), list(map(jit.address, native.EXPORTS))
"""


def timed(command: list[str], cache: str, limit: float | None = None) -> str:
    environment = os.environ | dict.fromkeys(
        ("DUALIMPL_CACHE_DIR", "POCL_CACHE_DIR", "XDG_CACHE_HOME"), cache
    )
    started = time.perf_counter()
    try:
        status = subprocess.run(command, env=environment, capture_output=True, timeout=limit).returncode
    except subprocess.TimeoutExpired:
        return f"over {limit:.0f} s"
    return f"{time.perf_counter() - started:.3g} s" + f" (status {status})" * bool(status)


def row(command: list[str], oclgrind_seconds: float) -> list[str]:
    with TemporaryDirectory() as cache:
        timed([sys.executable, "-c", COMPILE_RUNTIME], cache)
        cells = [timed([*runner, *command], cache) for runner in (CHECKED, CHECKED, [], [])]
        oclgrind = ["oclgrind", "--data-races", "--uninitialized", *command]
        return [*cells, timed(oclgrind, cache, oclgrind_seconds) if oclgrind_seconds else "not run"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("commands", nargs="+", type=shlex.split)
    parser.add_argument(
        "--oclgrind", type=float, default=0, metavar="SECONDS", help="run it for up to so long"
    )
    options = parser.parse_args()
    table = Table("", "dualimpl, first", "second", "PoCL, first", "second", "Oclgrind with checks")
    for command in options.commands:
        table.add_row(shlex.join(command), *row(command, options.oclgrind))
    Console(markup=False).print(table)


if __name__ == "__main__":
    main()
