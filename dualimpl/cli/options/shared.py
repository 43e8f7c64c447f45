"""Options and value types that several commands take."""

from argparse import ArgumentParser, ArgumentTypeError
from pathlib import Path

from dualimpl.findings import KINDS
from dualimpl.profiles import FAMILIES

STATUS = "Exit status: 0 clean, 1 faults, 2 bad usage."


def add_json(command: ArgumentParser) -> None:
    command.add_argument("--json", action="store_true", help="print the result as JSON")


def add_coverage(command: ArgumentParser) -> None:
    command.add_argument(
        "--coverage",
        type=Path,
        metavar="FILE",
        help="write the lines and branches that were reached, as LCOV",
    )


def add_simulator(command: ArgumentParser) -> None:
    add = command.add_argument
    add(
        "--ignore",
        action="append",
        default=[],
        choices=KINDS,
        metavar="KIND",
        help="switch a kind of finding off",
    )
    add_limit(command)


def add_imitation(command: ArgumentParser) -> None:
    add = command.add_argument
    add("--imitate", choices=FAMILIES, help="take on this family of devices' extensions, macros and limits")
    add("--sub-group-size", type=positive, metavar="N", help="in place of the family's size, or of 32")


def add_limit(command: ArgumentParser) -> None:
    command.add_argument(
        "--limit",
        type=named,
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


def positive(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise ArgumentTypeError(f"{text!r} is not a positive whole number")
    return int(text)


def named(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not (name and equals and value):
        raise ArgumentTypeError(f"{text!r} is not NAME=VALUE")
    return name, value
