"""Gets past the one crash of clang's that is known, and finds the line behind any other."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import replace
from time import monotonic

from dualimpl.errors import BuildError
from dualimpl.frontend import clang
from dualimpl.frontend.includes import freeze
from dualimpl.frontend.invocation import run_on
from dualimpl.launch import Limits, Program

_WORKAROUND = "-D__EVENTS_AS_POINTERS"  # see events.h
_LONGEST_QUOTE = 100


def run_past_crashes(program: Program, arguments: Sequence[str], limits: Limits) -> clang.Result:
    arguments = [*arguments, _WORKAROUND]
    for attempt in arguments[:-1], arguments:
        try:
            return run_on(program, attempt, limits)
        except clang.Crash as error:
            crash = error
    raise _located(crash, freeze(program, limits), arguments, limits)


def _located(crash: clang.Crash, program: Program, arguments: Sequence[str], limits: Limits) -> BuildError:
    """Find the shortest start of the source that crashes. clang compiles most functions as it reads them."""
    source, deadline = program.source, monotonic() + limits.build_seconds
    files = {file.path: file for file in program.files or ()}
    text = source if isinstance(source, str) else files[str(source)].content.decode(errors="replace")
    lines = text.split("\n")

    def crashes(count: int) -> bool:
        start = "\n".join(lines[:count])
        if isinstance(source, str):
            shorter = replace(program, source=start)
        else:
            main = files[str(source)]._replace(content=start.encode())
            shorter = replace(program, files=tuple((files | {main.path: main}).values()))
        try:
            run_on(shorter, arguments, replace(limits, build_seconds=max(deadline - monotonic(), 0.001)))
        except clang.Crash:
            return True
        return False

    try:
        line = bisect_left(range(len(lines)), True, key=crashes)
    except BuildError:  # out of time
        return crash
    if not line:
        return crash
    return BuildError(
        f"{crash.subject}:{line}: error: {crash.reason}, on this line or on the code that ends here\n"
        f"    {lines[line - 1].strip()[:_LONGEST_QUOTE]}\n"
        "  the code may be valid; write it in another way, or split an expression that is nested very deep"
    )
