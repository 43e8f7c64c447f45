"""Times whole C programs under `dualimpl run`, under Oclgrind, and unchecked on the machine's own driver.

It needs a C compiler, and OpenCL's headers and loader. Each figure is the best of a few runs.
"""

import argparse
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from rich.console import Console
from rich.table import Table

# Without a unit, the figure is the whole command's time. With one, it is what the program prints.
TASKS = {
    "open": ("start, make a context and end", None),
    "first": ("the same, with a build and one launch", None),
    "call": ("clSetKernelArg", "µs"),
    "launch": ("launch of 64 work-items, and clFinish", "µs"),
    "transfer": ("64 MiB written and read", "% of memcpy"),
    "diffusion": ("20 stencil steps on 256 x 256", None),
    "product": ("tiled matrix product, 256 x 256", None),
}
RUNNERS = {
    "dualimpl run": [sys.executable, "-m", "dualimpl", "run"],
    "Oclgrind": ["oclgrind"],
    "Oclgrind, same checks": ["oclgrind", "--data-races", "--uninitialized", "--check-api"],
    "driver, no checks": ["env"],
}
LONG_SECONDS = 5  # A run that takes this long is not repeated.


def measure(command: list[str], unit: str | None, repeats: int) -> str:
    figures = []
    for _ in range(repeats):
        started = time.perf_counter()
        done = subprocess.run(command, capture_output=True, text=True)
        seconds = time.perf_counter() - started
        if (done.returncode and "checked 0 kernel launches" not in done.stderr) or "failed" in done.stderr:
            return "failed"
        figures.append(float(done.stdout) if unit else seconds)
        if seconds > LONG_SECONDS:
            break
    best = max(figures) if unit and "%" in unit else min(figures)
    return f"{best:.3g} {unit or 's'}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=list(TASKS), help=", ".join(TASKS))
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    runners = {name: words for name, words in RUNNERS.items() if shutil.which(words[0])}
    table = Table("", *runners)
    with TemporaryDirectory() as folder:
        # An installed package has its bytecode, whatever this checkout and shell do.
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        os.environ["PYTHONPYCACHEPREFIX"] = folder
        host = str(Path(folder, "host"))
        subprocess.run(
            ["cc", "-O2", Path(__file__).with_name("host.c"), "-lOpenCL", "-lm", "-o", host], check=True
        )
        for task in options.tasks:
            title, unit = TASKS[task]
            table.add_row(
                title, *(measure([*words, host, task], unit, options.repeats) for words in runners.values())
            )
    Console().print(table)


if __name__ == "__main__":
    main()
