"""Source, build options and kinds to ignore, as users write them."""

import os
from collections.abc import Collection
from pathlib import Path

from dualimpl.findings import KINDS
from dualimpl.frontend.options import Options, words_of
from dualimpl.launch import Program


def program_of(source: str | os.PathLike[str], options: Options = ()) -> Program:
    """Paths become absolute, so that the program stays the same when the working folder changes."""
    if not isinstance(source, str):
        return Program(Path(source).absolute(), words_of(options))
    if source.endswith(".cl") and "\n" not in source:
        raise ValueError(f"a str is source text: to read the file, pass Path({source!r})")
    return Program(source, words_of(options))


def kinds(ignore: Collection[str]) -> tuple[str, ...]:
    """Kinds of finding, from one name or several."""
    names = (ignore,) if isinstance(ignore, str) else tuple(ignore)
    for name in names:
        if name not in KINDS:
            raise ValueError(f"{name!r} is not a kind of finding; those are {', '.join(KINDS)}")
    return names
