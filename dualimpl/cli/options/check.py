"""The options of `dualimpl check`."""

from argparse import ArgumentParser
from pathlib import Path

from dualimpl.cli.options.shared import STATUS, add_coverage, add_json, named, positive

SUMMARY = "compare the operators on the reference, the simulator and the device"


def add_options(command: ArgumentParser) -> None:
    command.epilog = f"example:\n  dualimpl check upsample --input x.npy --set scale=3\n\n{STATUS}"
    add = command.add_argument
    add("operators", nargs="*", metavar="OPERATOR", help="only these operators")
    mode = command.add_mutually_exclusive_group().add_argument
    mode("--full", action="store_true", help="every type, layout, target and code path")
    mode("--fuzz", type=positive, metavar="N", help="draw N cases at random, and shrink the first that fails")
    mode("--input", type=Path, metavar="X.npy", help="check one operator on this array")
    add("--set", type=named, action="append", default=[], metavar="NAME=VALUE",
        help="with --input, an argument: a Python literal, a word or a .npy file")  # fmt: skip
    add("--seed", type=int, default=0, metavar="S", help="for --fuzz (default: 0)")
    add("--variant", choices=["tuned", "classic"], help="only these kernels")
    add("--target", choices=["gpu", "nvidia", "cpu", "bifrost"], help="only this target's plans")
    add("--jobs", type=positive, metavar="N", help="worker processes (default: one for each core, up to 16)")
    device = command.add_mutually_exclusive_group().add_argument
    device("--require-device", dest="device", action="store_const", const=True, help="fail without a device")
    device("--no-device", dest="device", action="store_const", const=False, help="use only the simulator")
    add("--html", type=Path, metavar="FILE", help="save the first failing case (or the first case) as a page")
    add_coverage(command)
    add_json(command)
