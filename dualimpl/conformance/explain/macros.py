"""Copies of a job in which one macro has the parentheses that it lacks.

Those regroup every expression that the macro is used in, so the source is edited and built again.
"""

import re
from collections.abc import Collection, Iterator
from dataclasses import replace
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
_OPERATOR = re.compile(r"\w\s*[-+*/%<>=!&|^?]")


class EditedMacro(NamedTuple):
    name: str
    position: Position
    job: Job


def with_parentheses(job: Job, names: Collection[str]) -> Iterator[EditedMacro]:
    """One copy for each definition of one of the names. The job has one launch, and is frozen."""
    (launch,) = job.launches
    for file, text in _texts(launch.program).items():
        for macro in _DEFINITION.finditer(text):
            if macro["name"] not in names or _NO_EXPRESSION.search(macro["body"]):
                continue
            body = _enclosed(macro["body"], re.findall(r"\w+", macro["parameters"] or ""))
            if body != macro["body"]:
                edited = text[: macro.start("body")] + body + text[macro.end("body") :]
                program = _with_text(launch.program, file, edited)
                line = text.count("\n", 0, macro.start())
                position = Position(file, line + 1, text=text.split("\n")[line].rstrip())
                copy = replace(job, launches=[replace(launch, program=program)])
                yield EditedMacro(macro["name"], position, copy)


def _enclosed(body: str, parameters: list[str]) -> str:
    """With parentheses around the whole and around each parameter, where an operator could split them."""

    def word(match: re.Match[str]) -> str:
        before, after = body[: match.start()].rstrip(), body[match.end() :].lstrip()
        stands_alone = before.endswith(tuple("([,")) and after.startswith(tuple(")],"))
        return f"({match[0]})" if match[0] in parameters and not stands_alone else match[0]

    inner = re.sub(r"\w+", word, body)
    return f" ({inner})" if _OPERATOR.search(outside_brackets(body)) else inner


def _texts(program: Program) -> dict[str, str]:
    texts = {program.name: program.source} if isinstance(program.source, str) else {}
    return texts | {one.path: one.content.decode("utf-8-sig", "replace") for one in program.files or ()}


def _with_text(program: Program, file: str, text: str) -> Program:
    if isinstance(program.source, str) and file == program.name:
        return replace(program, source=text)
    files = (one._replace(content=text.encode()) if one.path == file else one for one in program.files or ())
    return replace(program, files=tuple(files))
