"""Source, build options and kinds to ignore, as users write them."""

import os
import shlex
from collections.abc import Collection, Sequence
from pathlib import Path

from dualimpl.findings import SEVERITIES
from dualimpl.launch import Program

Options = str | Sequence[str]


def program_of(source: str | os.PathLike[str], options: Options = ()) -> Program:
    """Paths become absolute, so that the program stays the same when the working folder changes."""
    if not isinstance(source, str):
        return Program(Path(source).absolute(), _words(options))
    if source.endswith(".cl") and "\n" not in source:
        raise ValueError(f"a str is source text: to read the file, pass Path({source!r})")
    return Program(source, _words(options))


def kinds(ignore: Collection[str]) -> tuple[str, ...]:
    """Kinds of finding, from one name or several."""
    names = (ignore,) if isinstance(ignore, str) else tuple(ignore)
    for name in names:
        if name not in SEVERITIES:
            raise ValueError(f"{name!r} is not a kind of finding; those are {', '.join(SEVERITIES)}")
    return names


def _words(options: Options) -> tuple[str, ...]:
    """One word for each option: `-D X` becomes `-DX`."""
    remaining = iter(_split(options) if isinstance(options, str) else map(os.fspath, options))
    words = []
    for word in remaining:
        flag = word[:2]
        if flag in ("-D", "-I", "-U"):
            value = word[2:].lstrip() or next(remaining, "")
            if not value:
                raise ValueError(f"the build option {flag} needs a value")
            word = flag + (str(Path(value).absolute()) if flag == "-I" else value)
        words.append(word)
    return tuple(words)


def _split(options: str) -> list[str]:
    lexer = shlex.shlex(options, posix=True)
    lexer.whitespace_split = True
    lexer.commenters = lexer.escape = ""  # a backslash belongs to a Windows path
    return list(lexer)
