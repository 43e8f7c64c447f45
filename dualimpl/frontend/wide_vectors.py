"""Qualcomm's compiler has a vector of 32 floats, whose upper lanes are `.sg` to `.sv`.

clang names only 16 lanes. Where it refuses one of the others, the `s` becomes a `$`, which makes the name
that of a macro. No name in OpenCL C has a `$`, so the source's own stay as they are, and so do its columns.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from dualimpl.frontend.includes import freeze
from dualimpl.frontend.invocation import normal_path, run_on
from dualimpl.launch import Limits, Program

_TYPE = "-Dfloat32=__float32"
_LANES = (
    *(f"-D${lane:x}=s{lane:x}" for lane in range(16)),  # for a macro that pastes any lane after an `s`
    # One of the two lanes that each picks is past the eighth, so a float16 is still refused.
    *(f"-D${name}=hi.s{lane:x}{15 - lane:x}.x" for lane, name in enumerate("ghijklmnopqrstuv")),
)
_LOCATING = (
    *("-w", "-ferror-limit", "0", "-fno-caret-diagnostics"),
    "-fno-diagnostics-use-presumed-location",
)
_TEXT = "<stdin>"
_REFUSAL = re.compile(r"error: illegal vector component name '([g-v])'")
_PLACE = re.compile(r"(.+?):(\d+):(\d+): (?:error|note: expanded from)")


def with_wide_vectors(program: Program, log: str, arguments: Sequence[str], limits: Limits) -> Program:
    """For an imitated Adreno, a program that gets past those errors in clang's log that the type causes."""
    if program.profile.version is None or program.profile.vendor != "QUALCOMM":
        return program
    if _TYPE not in program.options:
        is_used = "identifier 'float32'" in log or "type name 'float32'" in log
        return replace(program, options=(*program.options, _TYPE, *_LANES)) if is_used else program
    if not _REFUSAL.search(log):
        return program
    frozen = freeze(program, limits)
    texts = {normal_path(file.path): bytearray(file.content) for file in frozen.files or ()}
    if isinstance(frozen.source, str):
        texts[_TEXT] = bytearray(frozen.source.removeprefix("\ufeff").encode(errors="replace"))
    for text, offset in list(_refused_lanes(run_on(frozen, [*arguments, *_LOCATING], limits).log, texts)):
        text[offset] = ord("$")
    files = tuple(file._replace(content=bytes(texts[normal_path(file.path)])) for file in frozen.files or ())
    return replace(frozen, files=files, source=texts[_TEXT].decode() if _TEXT in texts else frozen.source)


def _refused_lanes(log: str, texts: dict[str, bytearray]) -> Iterator[tuple[bytearray, int]]:
    """Where each lane's `s` is spelled: at the error, in a macro that it comes from, or in an argument.

    clang points at the letter after it.
    """
    for lane, places in _refusals(log, texts):
        spelling = re.compile(rb"s(?:%s\b|\s*##)" % lane.encode())
        argument = re.compile(rb"\bs%s(?=\s*[,)])" % lane.encode())
        spelled = [(text, offset - 1) for text, offset in places if spelling.match(text, offset - 1)]
        passed = [
            (text, found.start()) for text, offset in places if (found := argument.search(text, offset))
        ]
        yield from (spelled or passed)[:1]


def _refusals(log: str, texts: dict[str, bytearray]) -> list[tuple[str, list[tuple[bytearray, int]]]]:
    """Each refused lane's letter, with the places of its error and its notes."""
    refusals: list[tuple[str, list[tuple[bytearray, int]]]] = []
    places: list[tuple[bytearray, int]] = []
    for message in log.splitlines():
        if " error: " in message:
            places = []
        if refusal := _REFUSAL.search(message):
            refusals.append((refusal[1], places))
        if place := _PLACE.match(message):
            is_text = place[1] == _TEXT  # which clang gets after a `#line`
            text = texts.get(_TEXT if is_text else normal_path(place[1]), bytearray())
            lines_before = text.splitlines(keepends=True)[: int(place[2]) - 1 - is_text]
            places.append((text, sum(map(len, lines_before)) + int(place[3]) - 1))
    return refusals
