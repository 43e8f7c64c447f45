"""The options of `dualimpl run`."""

from argparse import REMAINDER, ArgumentParser

from dualimpl.cli.options.shared import add_simulator

SUMMARY = "run a pyopencl program, and check each of its launches first"


def add_options(command: ArgumentParser) -> None:
    command.epilog = "Exit status: 1 if a launch has an error, and otherwise the program's own."
    command.usage = "dualimpl run [options] (SCRIPT.py | -m MODULE) [ARGUMENT ...]"
    command.add_argument("-m", dest="module", action="store_true", help="run a module, as python -m does")
    add_simulator(command)
    command.add_argument("program", nargs=REMAINDER, help="the script or module, and its arguments")
