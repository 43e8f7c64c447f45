"""`dualimpl run`"""

import json
import os
import shutil
import signal
import sys
from argparse import Namespace
from contextlib import AbstractContextManager, closing, nullcontext
from importlib.machinery import PathFinder
from importlib.util import find_spec
from pathlib import Path

from dualimpl.cli.status import BAD_USAGE, FAULTS
from dualimpl.driver.settings import Ignore, Settings, require_linux
from dualimpl.driver.summary import Summary
from dualimpl.files import require_replaceable, write_whole

_SIGNAL_STATUS = 128  # plus the signal's number, as shells report it


def main(options: Namespace) -> int:
    require_linux("`dualimpl run`")
    from dualimpl.driver.program import run_program
    from dualimpl.driver.server import Server

    command, settings = _command(options), _settings(options)
    with _coverage(options.coverage) as counted, closing(Server(settings, prints_errors=True)) as server:
        if settings.device:  # Without a device, the program should not even start.
            server.load()
        own_status = run_program(server, command)
        summary = server.summarise()
    if own_status < 0:
        summary.failures.append(f"the program was ended by a signal: {signal.strsignal(-own_status)}")
    print(*filter(None, [summary, counted]), sep="\n", file=sys.stderr)
    status = _status(summary, own_status)
    if options.json:
        write_whole(
            options.json, (json.dumps(summary.as_json() | {"status": status}, indent=2) + "\n").encode()
        )
    return status


def _coverage(path: Path | None) -> AbstractContextManager[object]:
    if not path:
        return nullcontext()
    from dualimpl.coverage import collecting

    return collecting(path.absolute())


def _command(options: Namespace) -> list[str]:
    words: list[str] = options.program[options.program[:1] == ["--"] :]
    if not words:
        raise ValueError("give a program, a Python script, or -m and a module")
    name = words[0]
    if options.module:
        package = name.partition(".")[0]
        if not PathFinder.find_spec(package, [str(Path.cwd())]) and not find_spec(package):
            raise ValueError(f"there is no module {name}")
        return [sys.executable, "-m", *words]
    if _is_python(Path(name)):
        return [sys.executable, *words]
    if shutil.which(name):
        return words
    if not Path(name).exists():
        raise ValueError(f"there is no script or program {name}")
    if not os.access(name, os.X_OK):
        raise ValueError(f"{name} is neither executable nor a Python script")
    return [f"./{name}", *words[1:]]


def _is_python(path: Path) -> bool:
    return path.exists() and (path.suffix in (".py", ".pyw", ".pyz") or (path / "__main__.py").is_file())


def _settings(options: Namespace) -> Settings:
    if options.device and options.imitate:
        raise ValueError("--device imitates the real device, so it does not go with --imitate")
    limits = None
    if options.limit:  # These two load NumPy, which otherwise happens while the program starts.
        from dualimpl.cli.values import limits_of

        limits = limits_of(options.limit)
    if options.save_failure:
        from dualimpl.saved import check_destination

        check_destination(options.save_failure)
    if options.json and not options.json.absolute().parent.is_dir():
        raise ValueError(f"--json: there is no folder {options.json.parent}")
    if options.json:
        require_replaceable(options.json, "JSON", b"{")
    return Settings(
        tuple(map(Ignore.parse, options.ignore)),
        limits,
        options.keep_going,
        options.imitate,
        options.sub_group_size,
        options.device,
        options.save_failure,
    )


def _status(summary: Summary, own_status: int) -> int:
    if own_status < 0:
        return _SIGNAL_STATUS - own_status
    if summary.errors:
        return FAULTS
    return own_status or (0 if summary.is_complete else BAD_USAGE)
