"""Every command's options."""

from argparse import (
    REMAINDER,
    Action,
    ArgumentParser,
    ArgumentTypeError,
    Namespace,
    RawDescriptionHelpFormatter,
)
from pathlib import Path
from typing import Any

from dualimpl.findings import SEVERITIES

_STATUS = "Exit status: 0 clean, 1 faults, 2 bad usage."
_SIM_ARGUMENTS = f"""\
arguments, in the kernel's order or as NAME=VALUE:
  64  0.5  1,2,3,4     a number, or a vector's lanes (write a negative one as NAME=-1.5)
  data.npy             an array from a file
  arange:4x8           an array made on the spot; also zeros, ones and random
  out:4x8              an output: every element must be written
  random:4x8:uint16    the same with a type, which a byte or void pointer needs
  local:256            bytes of __local memory
  null                 a null pointer
A Compute Library tensor takes one array, which fills its strides and offset too.

example:
  dualimpl sim scale.cl --global 64 --local 16 arange:64 out:64 2.5 --expect dst=want.npy

{_STATUS}"""


def parse(argv: list[str]) -> Namespace:
    parser = ArgumentParser(
        prog="dualimpl",
        description="Run OpenCL kernels three ways, and learn which work-item put which element "
        "in the wrong place.",
        epilog=_STATUS,
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary, add_options in (
        ("check", "compare the operators on the reference, the simulator and the device", _check),
        ("sim", "replay one launch of your own kernel with every access checked", _sim),
        ("run", "run a pyopencl program, and check each of its launches first", _run),
        ("devices", "list the OpenCL devices, and say which one is used", _json),
    ):
        description = f"{summary[0].upper()}{summary[1:]}."
        command = commands.add_parser(
            name, help=summary, description=description, formatter_class=RawDescriptionHelpFormatter
        )
        command.set_defaults(command=name)
        add_options(command)
    if argv[:1] in (["check"], ["sim"]):  # subparsers cannot mix options among positional arguments
        return commands.choices[argv[0]].parse_intermixed_args(argv[1:])
    return parser.parse_args(argv)


class _Version(Action):
    def __call__(self, parser: ArgumentParser, *_: Any, **__: Any) -> None:
        from importlib.metadata import version

        print("dualimpl", version("dualimpl"))
        parser.exit()


def _check(command: ArgumentParser) -> None:
    command.epilog = f"example:\n  dualimpl check upsample --input x.npy --set scale=3\n\n{_STATUS}"
    add = command.add_argument
    add("operators", nargs="*", metavar="OPERATOR", help="only these operators")
    mode = command.add_mutually_exclusive_group().add_argument
    mode("--full", action="store_true", help="every type, layout, target and code path")
    mode(
        "--fuzz", type=_positive, metavar="N", help="draw N cases at random, and shrink the first that fails"
    )
    mode("--input", type=Path, metavar="X.npy", help="check one operator on this array")
    add("--set", type=_named, action="append", default=[], metavar="NAME=VALUE",
        help="with --input, an argument: a Python literal, a word or a .npy file")  # fmt: skip
    add("--seed", type=int, default=0, metavar="S", help="for --fuzz (default: 0)")
    add("--variant", choices=["tuned", "classic"], help="only these kernels")
    add("--target", choices=["gpu", "nvidia", "cpu", "bifrost"], help="only this target's plans")
    add("--jobs", type=_positive, metavar="N", help="worker processes (default: one for each core, up to 16)")
    device = command.add_mutually_exclusive_group().add_argument
    device("--require-device", dest="device", action="store_const", const=True, help="fail without a device")
    device("--no-device", dest="device", action="store_const", const=False, help="use only the simulator")
    add("--html", type=Path, metavar="FILE", help="save the first failing case (or the first case) as a page")
    _json(command)


def _sim(command: ArgumentParser) -> None:
    command.epilog = _SIM_ARGUMENTS
    add = command.add_argument
    add("file", type=Path, metavar="FILE.cl")
    add("arguments", nargs="*", metavar="ARGUMENT", help="the kernel's arguments, as below")
    add("-k", "--kernel", metavar="NAME", help="needed if the file has several")
    add(
        "-g",
        "--global",
        dest="global_size",
        type=integers,
        required=True,
        metavar="X,Y,Z",
        help="global size",
    )
    add("-l", "--local", dest="local_size", type=integers, metavar="X,Y,Z", help="local size")
    add("--offset", type=integers, metavar="X,Y,Z", help="global offset")
    add(
        "-D",
        dest="build",
        action="append",
        default=[],
        type="-D{}".format,
        metavar="NAME[=VALUE]",
        help="a macro",
    )
    add("-I", dest="build", action="append", type="-I{}".format, metavar="FOLDER", help="where headers are")
    add(
        "--option",
        dest="build",
        action="append",
        metavar="WORD",
        help="another build option: --option=-cl-std=CL2.0",
    )
    for flag, value, purpose in (
        ("--expect", "FILE.npy", "what an array should hold afterwards"),
        ("--save", "FILE.npy", "write an array out afterwards"),
        ("--step", "X,Y,Z", "a tensor's elements from one work-item to the next"),
        ("--padding", "WIDTHS", "a tensor's padding, as np.pad takes it"),
    ):
        add(flag, type=_named, action="append", default=[], metavar=f"NAME={value}", help=purpose)
    add("--rtol", type=float, metavar="R", help="relative tolerance for --expect (default: bit for bit)")
    add("--atol", type=float, metavar="A", help="absolute tolerance for --expect")
    add("--trace", type=integers, metavar="X,Y,Z", help="list this work-item's steps")
    add("--device", action="store_true", help="run on the OpenCL device too, and compare")
    add("--html", type=Path, metavar="FILE", help="save the report as a page")
    _json(command)
    _simulator(command)


def _run(command: ArgumentParser) -> None:
    command.epilog = "Exit status: 1 if a launch has an error, and otherwise the program's own."
    command.usage = "dualimpl run [options] (SCRIPT.py | -m MODULE) [ARGUMENT ...]"
    command.add_argument("-m", dest="module", action="store_true", help="run a module, as python -m does")
    _simulator(command)
    command.add_argument("program", nargs=REMAINDER, help="the script or module, and its arguments")


def _json(command: ArgumentParser) -> None:
    command.add_argument("--json", action="store_true", help="print the result as JSON")


def _simulator(command: ArgumentParser) -> None:
    add = command.add_argument
    add(
        "--ignore",
        action="append",
        default=[],
        choices=SEVERITIES,
        metavar="KIND",
        help="switch a kind of finding off",
    )
    add(
        "--limit",
        type=_named,
        action="append",
        default=[],
        metavar="NAME=N",
        help="raise a limit, such as steps",
    )


def integers(text: str) -> tuple[int, ...]:
    try:
        return tuple(int(word) for word in text.replace("x", ",").split(","))
    except ValueError:
        raise ArgumentTypeError(f"{text!r} is not a list of whole numbers such as 64,64") from None


def _positive(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise ArgumentTypeError(f"{text!r} is not a positive whole number")
    return int(text)


def _named(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not (name and equals and value):
        raise ArgumentTypeError(f"{text!r} is not NAME=VALUE")
    return name, value
