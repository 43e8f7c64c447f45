"""Finds macros, constants and types by their names in the source's text, since the IR has lost them."""

import math
import re
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from dualimpl.conformance.job import Job
from dualimpl.findings import Position
from dualimpl.launch import Program

WORD = re.compile(r"\w+")

_MACRO = re.compile(
    r"^[ \t]*#[ \t]*define[ \t]+(?P<name>\w+)(?:\((?P<parameters>[^)]*)\))?"
    r"(?P<body>(?:\\\r?\n|(?!/[/*])[^\r\n])*)",
    re.MULTILINE,
)
_TYPE = re.compile(r"\btypedef(?P<body>[\w ]+) (?P<name>\w+) *;")
_CONSTANTS = re.compile(r"\b(?:const|constant|__constant)\b[^;(){}=]*=[^;]*;")
_INITIALIZED = re.compile(r"\b(?P<name>\w+)(?:\s*\[[^]]*\])*\s*=\s*(?P<body>\{[^;=]*\}|[^,;]*)")
_VARIABLE = re.compile(r"(?<![\w.])[a-z_]")  # a name, other than in capitals as a macro's
_DECIMAL = re.compile(r"(?<![\w.])(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?")


class Named(NamedTuple):
    position: Position
    match: re.Match[str]

    @property
    def name(self) -> str:
        return self.match["name"]

    @property
    def body(self) -> str:
        return self.match["body"]

    @property
    def is_macro(self) -> bool:
        return self.match.re is _MACRO

    @property
    def parameters(self) -> str | None:
        return self.match["parameters"] if self.is_macro else None

    @property
    def is_one_value(self) -> bool:
        return self.parameters is None and self.match.re is not _TYPE and not self.body.startswith("{")


def behind(job: Job, position: Position, literal: float | None = None) -> list[Named]:
    """What an operand may come from. clang says only where the outermost macro is used.

    A literal has no position of its own, so it may come from any name on the line.
    """
    if literal is None:
        here = _word_at(position)
        return [one for one in _reached(job, here) if one.name in here or not one.is_one_value]
    reached = _reached(job, WORD.findall(position.text))
    spelling = [one for one in reached if _spells(one.body, literal)]
    if spelling or _spells(position.text, literal):
        return spelling
    return [one for one in reached if one.is_one_value]  # such as FLT_MIN


def macro_at(job: Job, position: Position) -> Named | None:
    """The macro whose expansion has the operation at a position."""
    return next((one for one in _reached(job, _word_at(position))[:1] if one.is_macro), None)


def _word_at(position: Position) -> list[str]:
    return re.findall(r"^\w+", position.text.encode()[position.column - 1 :].decode(errors="ignore"))


def on_line(job: Job, position: Position) -> list[Named]:
    """The formulas, tables and types that a line uses."""
    return [one for one in _reached(job, WORD.findall(position.text)) if not one.is_one_value]


def _reached(job: Job, words: list[str]) -> list[Named]:
    """What the words name, and what that names in turn."""
    listed = [one for program in {launch.program for launch in job.launches} for one in named_in(program)]
    counts = Counter(one.name for one in listed)  # of several, an `#if` or a scope may have chosen any
    known, reached = {one.name: one for one in listed if counts[one.name] == 1}, []
    pending = list(words)
    for word in pending:  # which grows
        if one := known.pop(word, None):
            reached.append(one)
            pending += WORD.findall(one.body)
    return reached


def _spells(text: str, number: float) -> bool:
    return any(math.isclose(float(one), abs(number), rel_tol=1e-3) for one in _DECIMAL.findall(text))


@lru_cache(maxsize=4)
def named_in(program: Program) -> list[Named]:
    """The program is frozen, and so has its headers in it."""
    texts = {program.name: program.source} if isinstance(program.source, str) else {}
    texts |= {one.path: one.content.decode("utf-8-sig", "replace") for one in program.files or ()}
    found = []
    for file, text in texts.items():
        lines, line, counted = text.split("\n"), 0, 0
        for match in sorted(_matches(text), key=lambda match: match.start()):
            line, counted = line + text.count("\n", counted, match.start()), match.start()
            found.append(Named(Position(file, line + 1, text=lines[line].rstrip()), match))
    return found


def _matches(text: str) -> Iterator[re.Match[str]]:
    yield from _MACRO.finditer(text)
    yield from _TYPE.finditer(text)
    for declaration in _CONSTANTS.finditer(text):
        constants = _INITIALIZED.finditer(text, *declaration.span())
        yield from (one for one in constants if not _VARIABLE.search(one["body"]))
