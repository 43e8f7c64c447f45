"""The options of `dualimpl sim`."""

from argparse import ArgumentParser
from pathlib import Path

from dualimpl.cli.options.shared import (
    STATUS,
    add_coverage,
    add_imitation,
    add_json,
    add_simulator,
    integers,
    named,
)

SUMMARY = "replay one launch of your own kernel with every access checked"
_ARGUMENTS = f"""\
arguments, in the kernel's order or as NAME=VALUE:
  64  0.5  1,2,3,4       a number, or a vector's lanes (write a negative one as NAME=-1.5)
  data.npy               an array from a file
  arange:4x8             an array made on the spot; also zeros, ones and random
  out:4x8                an output: every element must be written
  random:4x8:uint16      the same with a type, which a tensor or a void pointer needs
  local:256              bytes of __local memory
  sampler:repeat,linear  a sampler; also normalized, none, clamp_to_edge, mirrored_repeat
  null                   a null pointer
An image takes an array, channels last. A Compute Library tensor takes one array,
which fills its strides and offset too.

example:
  dualimpl sim scale.cl --global 64 --local 16 arange:64 out:64 2.5 --expect dst=want.npy

{STATUS}"""


def add_options(command: ArgumentParser) -> None:
    add_launch_options(command)
    add = command.add_argument
    add("--save", type=named, action="append", default=[], metavar="NAME=FILE.npy", help="write an array out")
    add("--trace", type=integers, metavar="X,Y,Z", help="list this work-item's steps")
    add("--trace-variable", action="append", default=[], metavar="NAME", help="trace only this variable")
    add("--trace-line", action="append", default=[], metavar="[FILE:]LINE", help="trace only this line")
    add("--profile", action="store_true", help="count each line's instructions and memory traffic")
    add_coverage(command)
    add("--device", action="store_true", help="run on the OpenCL device too, and compare")
    add("--html", type=Path, metavar="FILE", help="save the report as a page")
    add("--save-failure", type=Path, metavar="DIR", help="save the launch for replay, if it fails")
    add_json(command)


def add_launch_options(command: ArgumentParser) -> None:
    """Those that describe the launch."""
    command.epilog = _ARGUMENTS
    add = command.add_argument
    add("file", type=Path, metavar="FILE.cl", help="the kernel's source, or a saved launch's folder")
    add("arguments", nargs="*", metavar="ARGUMENT", help="the kernel's arguments, as below")
    add("-k", "--kernel", metavar="NAME", help="needed if the file has several")
    add("-g", "--global", dest="global_size", type=integers, metavar="X,Y,Z", help="global size")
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
    add("-U", dest="build", action="append", type="-U{}".format, metavar="NAME", help="undefine a macro")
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
        ("--step", "X,Y,Z", "a tensor's elements from one work-item to the next"),
        ("--padding", "WIDTHS", "a tensor's padding, as np.pad takes it"),
    ):
        add(flag, type=named, action="append", default=[], metavar=f"NAME={value}", help=purpose)
    add(
        "--normalized",
        action="append",
        default=[],
        metavar="NAME",
        help="an image's integers are UNORM or SNORM",
    )
    add_imitation(command)
    add("--rtol", type=float, metavar="R", help="relative tolerance for --expect (default: bit for bit)")
    add("--atol", type=float, metavar="A", help="absolute tolerance for --expect")
    add_simulator(command)
