"""The options of `dualimpl run`."""

from argparse import REMAINDER, ArgumentParser
from pathlib import Path

from dualimpl.cli.options.shared import add_coverage, add_imitation, add_limit

SUMMARY = "run any OpenCL program on the simulator, and check its launches and calls"

_EPILOG = """\
examples:
  dualimpl run ./blur photo.png
  dualimpl run --keep-going --json findings.json train.py --epochs 1

Exit status: 1 if there is an error, 2 if no launch was checked, and otherwise the program's own."""


def add_options(command: ArgumentParser) -> None:
    command.epilog = _EPILOG
    command.usage = "dualimpl run [options] (COMMAND | SCRIPT.py | -m MODULE) [ARGUMENT ...]"
    add = command.add_argument
    add("-m", dest="module", action="store_true", help="run a Python module, as python -m does")
    add("--keep-going", action="store_true", help="do not stop the program at its first error")
    add("--device", action="store_true", help="run each launch on the OpenCL device too, and compare")
    add(
        "--ignore",
        action="append",
        default=[],
        metavar="KIND[:KERNEL[:LINE]]",
        help="switch a kind of finding off: everywhere, in a kernel, or at one line",
    )
    add("--json", type=Path, metavar="FILE", help="write the findings and counts as JSON")
    add(
        "--save-failure",
        type=Path,
        metavar="DIR",
        help="save the first faulty launch, for `dualimpl sim DIR`",
    )
    add_coverage(command)
    add_imitation(command)
    add_limit(command)
    add("program", nargs=REMAINDER, help="the program and its arguments")
