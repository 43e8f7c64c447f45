"""The command line: the commands, each with its options from `dualimpl.cli.options`."""

from argparse import Action, ArgumentParser, Namespace, RawDescriptionHelpFormatter
from importlib import import_module
from typing import Any

from dualimpl.cli.options.shared import STATUS

_COMMANDS = ("check", "sim", "debug", "run", "devices")


def parse(argv: list[str]) -> Namespace:
    parser = ArgumentParser(
        prog="dualimpl",
        description="Run OpenCL kernels three ways, and learn which work-item put which element "
        "in the wrong place.",
        epilog=STATUS,
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name in _COMMANDS:
        options = import_module(f"dualimpl.cli.options.{name}")
        summary = options.SUMMARY
        description = f"{summary[0].upper()}{summary[1:]}."
        command = commands.add_parser(
            name, help=summary, description=description, formatter_class=RawDescriptionHelpFormatter
        )
        command.set_defaults(command=name)
        options.add_options(command)
    # Subparsers cannot mix options among positional arguments. The rest of `run`'s line is its program's.
    if argv and argv[0] in _COMMANDS and argv[0] != "run":
        return commands.choices[argv[0]].parse_intermixed_args(argv[1:])
    return parser.parse_args(argv)


class _Version(Action):
    def __call__(self, parser: ArgumentParser, *_: Any, **__: Any) -> None:
        from importlib.metadata import version

        print("dualimpl", version("dualimpl"))
        parser.exit()
