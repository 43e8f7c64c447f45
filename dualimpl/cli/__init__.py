"""The `dualimpl` command. Each subcommand's module is imported only when it runs, so `--help` is quick."""

import sys
from collections.abc import Sequence
from importlib import import_module

from dualimpl.cli.parser import parse
from dualimpl.cli.status import BAD_USAGE, FAULTS, INTERRUPTED
from dualimpl.errors import BuildError, DeviceError


def main(argv: Sequence[str] | None = None) -> int:
    options = parse(sys.argv[1:] if argv is None else list(argv))
    try:
        status: int = import_module(f"dualimpl.cli.{options.command}").main(options)
    except (BuildError, DeviceError, MemoryError, OSError, TypeError, ValueError) as error:
        print(f"dualimpl {options.command}: {error}", file=sys.stderr)
        return FAULTS if isinstance(error, DeviceError) else BAD_USAGE
    except KeyboardInterrupt:
        return INTERRUPTED
    return status
