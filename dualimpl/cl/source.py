"""Turns a Program into the text and options that a driver is given. The driver's own preprocessor reads it.

Drivers split options at spaces, so macros are written into the text and an awkward folder is reached
through a link. Some key their caches on the text alone, so it also holds a digest of all the files.
"""

import atexit
import os
import re
import shutil
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from hashlib import sha256
from pathlib import Path

from dualimpl import cache as disk_cache
from dualimpl.errors import BuildError
from dualimpl.frontend import clang
from dualimpl.frontend.includes import Snapshot
from dualimpl.frontend.invocation import positioned_text, run_on
from dualimpl.frontend.options import parse, without_switches
from dualimpl.launch import Limits

LIMITS = Limits(source_bytes=1 << 26)

_PLAIN_FOLDER = re.compile(r"[\w/\\:.+~-]+", re.ASCII)
_INCLUDABLE_NAME = re.compile(r'[^"\\\n\r\ud800-\udfff]+')


@dataclass(frozen=True, slots=True)
class DriverSource:
    text: str
    options: tuple[str, ...]
    links: Mapping[str, str]  # the folder that each link stands for

    def with_true_positions(self, log: str) -> str:
        """A build log with the user's own files and lines. NVIDIA's compiler ignores `#line`."""
        lines = self.text.split("\n")

        def position(place: re.Match[str]) -> str:
            for distance, line in enumerate(reversed(lines[: int(place[1]) - 1])):
                if marker := re.fullmatch(r'#line (\d+) "(.*)"', line):
                    name = re.sub(r"\\(.)", r"\1", marker[2])
                    return f"{name}:{int(marker[1]) + distance}"
            return place[0]

        for link, folder in self.links.items():
            log = log.replace(link, folder)
        return re.sub(r"<kernel>:(\d+)", position, log)


def driver_source(snapshot: Snapshot, hides_images: bool = False) -> DriverSource:
    """`hides_images` is for a driver that declares image functions only if a macro of OpenCL C 3.0 is set."""
    program = snapshot.live
    options = parse(program.options)
    # A language version is always named: PoCL would take 3.0, where the simulator takes 1.2.
    words = [f"-cl-std={options.standard}", *options.switches]
    macros = options.macros
    if hides_images and options.standard.startswith("CL1."):
        words.append("-D__opencl_c_images")  # for the driver's own header, but not for the source
        macros = ("-U__opencl_c_images", *macros)
    homes = [] if isinstance(program.source, str) else [str(program.source.parent)]
    reached = {folder: _reachable(folder) for folder in [*homes, *options.folders]}
    if not all(reached.values()) or _needs_inlining(snapshot):
        body = _inlined(snapshot)
    else:
        words += [f"-I{reached[folder]}" for folder in options.folders]
        if isinstance(program.source, str):
            body = re.sub(r"\r\n?", "\n", positioned_text(program))
        else:
            body = f'#include "{reached[homes[0]]}/{program.source.name}"\n'
    links = {link: folder for folder, link in reached.items() if link}
    text = "\n".join([f"// {snapshot.digest}", *map(_directive, macros), body, ""])
    return DriverSource(text.encode(errors="replace").decode(), tuple(words), links)


def _needs_inlining(snapshot: Snapshot) -> bool:
    """Whether the driver could not find the right files. PoCL searches the current folder first."""
    source = snapshot.live.source
    is_nameable = isinstance(source, str) or _INCLUDABLE_NAME.fullmatch(source.name)
    return snapshot.live.files is not None or not is_nameable or snapshot.is_hidden_by(Path.cwd())


def _inlined(snapshot: Snapshot) -> str:
    """The source with its headers written in by clang, which also decides each `#if`."""
    arguments = [*clang.PRELUDE_MACROS, "-E", "-w", "-frewrite-includes", "-fuse-line-directives"]
    result = run_on(
        replace(snapshot.live, options=without_switches(snapshot.live.options)), arguments, LIMITS
    )
    if not result.ok:
        raise BuildError(result.log)
    return result.output.decode(errors="replace")


def _directive(option: str) -> str:
    if option.startswith("-U"):
        return f"#undef {option[2:]}\n"
    name, equals, body = option[2:].partition("\n")[0].partition("=")
    return f"#define {name} {body if equals else 1}\n"


def _reachable(folder: str) -> str | None:
    """The folder, or a link to it. The link is the same in every process, so that drivers' caches work."""
    if _PLAIN_FOLDER.fullmatch(folder):
        return folder
    name = sha256(os.fsencode(folder)).hexdigest()[:32]
    for home in (disk_cache.directory, _temporary_folder):
        link = home().absolute() / "links" / name
        with suppress(OSError):
            link.parent.mkdir(parents=True, exist_ok=True)
            with suppress(FileExistsError):
                link.symlink_to(folder, target_is_directory=True)
            if _PLAIN_FOLDER.fullmatch(str(link)) and link.readlink() == Path(folder):
                return str(link)
    return None


@cache
def _temporary_folder() -> Path:
    folder = tempfile.mkdtemp(prefix="dualimpl-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)
