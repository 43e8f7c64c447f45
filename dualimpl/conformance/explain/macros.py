"""The macros of a job's sources: where they are defined, and copies in which one has more parentheses.

Those regroup every expression that the macro is used in, so the source is edited and built again.
"""

import math
import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

from dualimpl.conformance.job import Job
from dualimpl.findings import Position
from dualimpl.launch import Program
from dualimpl.numba_sim.observe.mutation.spelling import outside_brackets

_DEFINITION = re.compile(
    r"^[ \t]*#[ \t]*define[ \t]+(?P<name>\w+)(?:\((?P<parameters>[^)]*)\))?"
    r"(?P<body>(?:\\\r?\n|(?!/[/*])[^\r\n])*)",
    re.MULTILINE,
)
_NO_EXPRESSION = re.compile(r"[;{}#]")
_WORD = re.compile(r"\w+")
_DECIMAL = re.compile(r"(?<![\w.])(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?")
_OPERATOR = re.compile(r"\w\s*[-+*/%<>=!&|^?]")


class EditedMacro(NamedTuple):
    name: str
    position: Position
    job: Job


class _Macro(NamedTuple):
    position: Position
    definition: re.Match[str]


def behind(job: Job, position: Position, literal: float | None = None) -> list[tuple[str, Position]]:
    """The macros that what lies at a position may come from. clang says only where the outermost is used.

    A literal has no position of its own, so it may be any macro's that the line names.
    """
    listed = [one for program in {launch.program for launch in job.launches} for one in _macros(program)]
    counts = Counter(one.definition["name"] for one in listed)  # of several, an `#if` may have chosen any
    macros = {one.definition["name"]: one for one in listed if counts[one.definition["name"]] == 1}
    here = re.findall(r"^\w+", position.text.encode()[position.column - 1 :].decode(errors="ignore"))
    names = [word for word in (here if literal is None else _WORD.findall(position.text)) if word in macros]
    bodies = {}
    for name in names:  # which grows
        bodies[name] = macros[name].definition["body"]
        names += (word for word in _WORD.findall(bodies[name]) if word in macros and word not in names)
    if literal is not None:
        chosen = [name for name, body in bodies.items() if _spells(body, literal)]
        if not (chosen or _spells(position.text, literal)):  # such as FLT_MIN
            chosen = [name for name in bodies if macros[name].definition["parameters"] is None]
    else:
        chosen = [name for name in bodies if name in here or macros[name].definition["parameters"]]
    return [(f"{name} is defined at", macros[name].position) for name in chosen]


def _spells(text: str, number: float) -> bool:
    return any(math.isclose(float(one), abs(number), rel_tol=1e-3) for one in _DECIMAL.findall(text))


def with_parentheses(job: Job, names: Collection[str]) -> Iterator[EditedMacro]:
    """One copy for each definition of one of the names. The job has one launch, and is frozen."""
    (launch,) = job.launches
    for position, macro in _macros(launch.program):
        if macro["name"] not in names or _NO_EXPRESSION.search(macro["body"]):
            continue
        body = _enclosed(macro["body"], _WORD.findall(macro["parameters"] or ""))
        if body != macro["body"]:
            edited = macro.string[: macro.start("body")] + body + macro.string[macro.end("body") :]
            program = _with_text(launch.program, position.file, edited)
            copy = replace(job, launches=[replace(launch, program=program)])
            yield EditedMacro(macro["name"], position, copy)


@lru_cache(maxsize=4)
def _macros(program: Program) -> list[_Macro]:
    found = []
    for file, text in _texts(program).items():
        lines, line, counted = text.split("\n"), 0, 0
        for macro in _DEFINITION.finditer(text):
            line, counted = line + text.count("\n", counted, macro.start()), macro.start()
            found.append(_Macro(Position(file, line + 1, text=lines[line].rstrip()), macro))
    return found


def _enclosed(body: str, parameters: list[str]) -> str:
    """With parentheses around the whole and around each parameter, where an operator could split them."""

    def word(match: re.Match[str]) -> str:
        before, after = body[: match.start()].rstrip(), body[match.end() :].lstrip()
        stands_alone = before.endswith(tuple("([,")) and after.startswith(tuple(")],"))
        return f"({match[0]})" if match[0] in parameters and not stands_alone else match[0]

    inner = _WORD.sub(word, body)
    return f" ({inner})" if _OPERATOR.search(outside_brackets(body)) else inner


def _texts(program: Program) -> dict[str, str]:
    texts = {program.name: program.source} if isinstance(program.source, str) else {}
    return texts | {one.path: one.content.decode("utf-8-sig", "replace") for one in program.files or ()}


def _with_text(program: Program, file: str, text: str) -> Program:
    if isinstance(program.source, str) and file == program.name:
        return replace(program, source=text)
    files = (one._replace(content=text.encode()) if one.path == file else one for one in program.files or ())
    return replace(program, files=tuple(files))
