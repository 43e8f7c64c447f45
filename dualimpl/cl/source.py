"""Turns a Program into one text with its headers and macros written in.

Drivers split options at spaces, and some key their caches on the main file alone, so that an edited
header goes unnoticed. Neither matters to a text that is complete. `#line` keeps the positions true.
"""

import atexit
import hashlib
import re
import shutil
import tempfile
import uuid
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from pathlib import Path

from dualimpl.errors import BuildError
from dualimpl.launch import BUNDLED_HEADERS, Program

LARGEST_TEXT = 1 << 26

# Comments and literals are matched only so that what looks like a directive inside them is passed over.
_TOKEN = re.compile(
    r"""
      ^(?:[ \t]|/\*[^*\n]*\*/)*\#[ \t]*(?P<name>include|pragma[ \t]+once|else|elif|endif)\b
        (?P<rest>(?:"[^"\n]*"|//[^\n]*|/\*.*?\*/|\\\n|[^\n])*)
    | //(?:\\\n|[^\n])* | /\*.*?(?:\*/|\Z) | "(?:\\.|[^"\\\n])*" | '(?:\\.|[^'\\\n])*'
    """,
    re.MULTILINE | re.DOTALL | re.VERBOSE,
)
_HEADER = re.compile(r'(?:\s|\\\n)*(?:"(?P<quoted>[^"]+)"|<(?P<angled>[^>]+)>)')


def self_contained(program: Program) -> tuple[str, tuple[str, ...]]:
    """The text to hand a driver, and the options that remain."""
    macros, folders, options = _sort_options(program.options)
    expander = _Expander([*folders, BUNDLED_HEADERS])
    if isinstance(program.source, Path):
        expander.add(_read(program.source), (program.source,))
        folders.insert(0, program.source.parent)
    else:
        folders.insert(0, Path.cwd())
        expander.add(re.sub(r"\r\n?", "\n", program.source.removeprefix("\ufeff")), ())
    if not any(option.startswith("-cl-std=") for option in options):
        options.append("-cl-std=CL1.2")  # as the simulator assumes; PoCL would take 3.0
    if expander.needs_search_path:
        # Only the driver's preprocessor can find that header, so its cache must not answer.
        macros.append(f"#define DUALIMPL_BUILD_{uuid.uuid4().hex}\n")
        options += [f"-I{_without_spaces(folder.absolute())}" for folder in [*folders, BUNDLED_HEADERS]]
    return "".join(macros + expander.pieces), tuple(options)


@cache
def _without_spaces(folder: Path) -> Path:
    """A link to the folder, if need be: PoCL splits even a quoted option at spaces."""
    if " " not in str(folder):
        return folder
    link = Path(tempfile.mkdtemp(prefix="dualimpl-"), "headers")
    atexit.register(shutil.rmtree, link.parent, ignore_errors=True)
    link.symlink_to(folder, target_is_directory=True)
    return link


def with_true_positions(log: str, text: str) -> str:
    """A build log with files and lines for the places in `text`. NVIDIA's compiler ignores `#line`."""
    lines = text.split("\n")

    def position(place: re.Match[str]) -> str:
        for distance, line in enumerate(reversed(lines[: int(place[1]) - 1])):
            if marker := re.fullmatch(r'#line (\d+) "(.*)"', line):
                name = re.sub(r"\\(.)", r"\1", marker[2])
                return f"{name}:{int(marker[1]) + distance}"
        return place[0]

    return re.sub(r"<kernel>:(\d+)", position, log)


def _sort_options(words: Sequence[str]) -> tuple[list[str], list[Path], list[str]]:
    macros, folders, others = [], [], []
    remaining = iter(words)
    for word in remaining:
        flag = word[:2]
        if flag not in ("-D", "-U", "-I"):
            others.append(word)
        elif not (value := word[2:].strip() or next(remaining, "")):
            raise BuildError(f"the option {flag} needs a value")
        elif flag == "-I":
            folders.append(Path(value))
        elif flag == "-U":
            macros.append(f"#undef {value}\n")
        else:
            name, equals, body = value.partition("\n")[0].partition("=")
            macros.append(f"#define {name} {body if equals else 1}\n")
    return macros, folders, others


def _read(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        raise BuildError(f"cannot read {path}: {error.strerror}") from None


@lru_cache(maxsize=128)
def _split(text: str) -> list[tuple[str, re.Match[str] | None, int]]:
    """Each stretch of text, the directive that ends it, and the number of the line after that."""

    def stretches() -> Iterator[tuple[str, re.Match[str] | None, int]]:
        start, line = 0, 1
        for token in _TOKEN.finditer(text):
            if token["name"]:
                line += text.count("\n", start, token.end()) + 1
                yield text[start : token.start()], token, line
                start = token.end() + 1
        yield text[start:] + "\n\n", None, 0

    return list(stretches())


class _Expander:
    def __init__(self, folders: list[Path]) -> None:
        self.folders = folders
        self.pieces: list[str] = []
        self.length = 0
        self.needs_search_path = False

    def add(self, text: str, stack: tuple[Path, ...]) -> None:
        """Append the text of the last file in `stack`, which the others include."""
        name = str(stack[-1]) if stack else "<source>"
        self.needs_search_path |= "__has_include" in text
        self.length += len(text)
        if self.length > LARGEST_TEXT:
            raise BuildError(f"{name}: the source and its headers exceed {LARGEST_TEXT >> 20} MiB")
        literal = re.sub(r'["\\]', r"\\\g<0>", name.encode(errors="replace").decode()).replace("\n", " ")
        stretches = _split(text)
        once = stack and any(token and token["name"].startswith("pragma") for _, token, _ in stretches)
        if once:
            guard = "DUALIMPL_ONCE_" + hashlib.sha256(bytes(stack[-1].resolve())).hexdigest()[:16]
            self.pieces.append(f"#ifndef {guard}\n#define {guard}\n")
        self.pieces.append(f'#line 1 "{literal}"\n')
        for stretch, token, next_line in stretches:
            self.pieces.append(stretch)
            if token is None:
                break
            if token["name"] == "include":
                self._include(token, stack)
            elif not token["name"].startswith("pragma"):
                self.pieces.append(token[0] + "\n")
            # Also after #else and #endif, since a #line in a skipped branch has no effect.
            self.pieces.append(f'#line {next_line} "{literal}"\n')
        if once:
            self.pieces.append("#endif\n")

    def _include(self, directive: re.Match[str], stack: tuple[Path, ...]) -> None:
        header = _HEADER.match(directive["rest"])
        if header is None:
            self.needs_search_path = True
            self.pieces.append(directive[0] + "\n")
            return
        beside = [stack[-1].parent if stack else Path.cwd()] if header["quoted"] else []
        paths = (folder / (header["quoted"] or header["angled"]) for folder in beside + self.folders)
        path = next((path for path in paths if path.is_file()), None)
        if path is None:  # The driver reports it, unless the branch is skipped.
            self.pieces.append(directive[0] + "\n")
        elif any(stack[-1].samefile(outer) for outer in stack[:-1]):
            self.pieces.append("#error headers include one another without a guard\n")
        else:
            self.add(_read(path), (*stack, path))
