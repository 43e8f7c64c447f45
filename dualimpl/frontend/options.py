"""Build options: split as drivers split them, sorted by kind, and turned into clang's arguments.

No word that a user wrote becomes a flag of its own.
"""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from dualimpl.errors import BuildError, OptionError
from dualimpl.profiles import SIMULATOR, VERSION_FOLLOWS_LANGUAGE, DeviceProfile

Options = str | Sequence[str]

DEFAULT_STANDARD = "CL1.2"

_VERSIONS = {"CL1.0": 100, "CL1.1": 110, "CL1.2": 120, "CL2.0": 200, "CL3.0": 300}
_FINITE_MATH = ("-U__FINITE_MATH_ONLY__", "-D__FINITE_MATH_ONLY__=1")

# Permission to be less exact changes only the macros that announce it.
_SWITCHES: dict[str, tuple[str, ...]] = {
    "-Werror": ("-Werror",),
    "-cl-denorms-are-zero": (),
    "-cl-fast-relaxed-math": ("-D__FAST_RELAXED_MATH__=1", *_FINITE_MATH),
    "-cl-finite-math-only": _FINITE_MATH,
    "-cl-fp32-correctly-rounded-divide-sqrt": (),
    "-cl-kernel-arg-info": (),
    "-cl-mad-enable": (),
    "-cl-no-signed-zeros": (),
    "-cl-no-subgroup-ifp": (),
    "-cl-opt-disable": (),
    "-cl-single-precision-constant": ("-cl-single-precision-constant",),
    "-cl-strict-aliasing": (),
    "-cl-uniform-work-group-size": (),
    "-cl-unsafe-math-optimizations": (),
    "-g": (),
    "-w": ("-w",),
}
_VENDOR_PREFIXES = ("-cl-arm-", "-cl-intel-", "-cl-nv-", "-qcom-")

_PIECE = re.compile(
    r"""
      (?P<character>'(?:\\.[0-9a-fA-F]*|[^'\\])')
    | '(?P<single>[^']*)'
    | "(?P<double>(?:\\"|[^"])*)"
    | \\(?P<escaped>[ "])      # any other backslash belongs to C, or to a Windows path
    | (?P<unclosed>['"])
    | (?P<space>\s+)
    | (?P<plain>[^\s'"\\]+|\\)
    """,
    re.VERBOSE,
)


@dataclass(frozen=True, slots=True)
class BuildOptions:
    """Options by kind, each one word."""

    macros: tuple[str, ...]  # -D and -U, in the order given
    folders: tuple[str, ...]  # of -I, as absolute paths
    standard: str
    switches: tuple[str, ...]

    @property
    def language_version(self) -> int:
        if self.standard not in _VERSIONS:
            raise OptionError(
                f"-cl-std={self.standard}: the language version must be one of {', '.join(_VERSIONS)}"
            )
        return _VERSIONS[self.standard]


def words_of(options: Options) -> tuple[str, ...]:
    """One word for each option: `-D X` becomes `-DX`, and the folder of an `-I` becomes absolute."""
    remaining = iter(_split(options) if isinstance(options, str) else map(os.fspath, options))
    words = []
    for word in remaining:
        flag = word[:2]
        if flag in ("-D", "-I", "-U"):
            value = word[2:].lstrip() or next(remaining, "")
            if not value:
                raise OptionError(f"the build option {flag} needs a value")
            word = flag + (str(Path(value).absolute()) if flag == "-I" else value)
        words.append(word)
    return tuple(words)


def parse(options: Options) -> BuildOptions:
    """Switches are not checked here, since a driver may know more of them than the simulator."""
    macros, folders, switches, standard = [], [], [], DEFAULT_STANDARD
    for word in words_of(options):
        if word.startswith(("-D", "-U")):
            macros.append(word)
        elif word.startswith("-I"):
            folders.append(word[2:])
        elif word.startswith("-cl-std="):
            standard = word.removeprefix("-cl-std=").upper()
        else:
            switches.append(word)
    return BuildOptions(tuple(macros), tuple(folders), standard, tuple(switches))


def without_switches(words: Sequence[str]) -> tuple[str, ...]:
    """The options that say which files are read. The others may be ones that only a driver knows."""
    switches = parse(words).switches
    return tuple(word for word in words if word not in switches)


def clang_arguments(options: Options, profile: DeviceProfile = SIMULATOR) -> list[str]:
    """What makes clang read a source as that device's compiler would."""
    parsed = parse(options)
    arguments = _language(parsed, profile)
    for word in parsed.switches:
        if word not in _SWITCHES and not word.startswith(_VENDOR_PREFIXES):
            raise OptionError(
                f"unknown build option {word!r}; the simulator takes -D, -U, -I, -w, -Werror, -g "
                "and the -cl-* options of the OpenCL specification"
            )
        arguments += _SWITCHES.get(word, ())
    if "-Werror" not in arguments:  # Drivers only warn of mismatched pointers, which this clang would refuse.
        arguments.append("-Wno-error=incompatible-pointer-types")
    return [*arguments, *parsed.macros, *(f"-I{folder}" for folder in parsed.folders)]


def _language(options: BuildOptions, profile: DeviceProfile) -> list[str]:
    version, newest = options.language_version, max(profile.language_versions)
    if version > newest:
        raise BuildError(f"-cl-std={options.standard}: {profile.name} goes up to OpenCL C {newest / 100:.1f}")
    offered = [*profile.extensions, *(profile.features if version >= 300 else ())]
    # Clang defines the macros of only those names that it knows.
    macros = [*offered, *profile.macros]
    if VERSION_FOLLOWS_LANGUAGE not in macros:
        macros.append(f"__OPENCL_VERSION__={profile.version or max(version, 120)}")
    return [
        f"-cl-std={options.standard}",
        ",+".join(["-cl-ext=-all", *offered]),
        *(f"-D{macro}" for macro in macros),
        *([] if profile.has_images else ["-U__IMAGE_SUPPORT__"]),
    ]


def _split(options: str) -> list[str]:
    """Quotes and `\\ ` keep spaces in a word. In a macro's value, `'1'` stays a character constant."""
    words = [""]
    for piece in _PIECE.finditer(options):
        if piece["unclosed"]:
            raise OptionError(f"the build options have a {piece[0]} that is never closed: {options}")
        if piece["space"]:
            words.append("")
        elif piece["character"]:
            words[-1] += piece[0] if "=" in words[-1] else piece[0][1:-1]
        elif piece["double"]:
            words[-1] += piece["double"].replace('\\"', '"')
        else:
            words[-1] += piece["single"] or piece["escaped"] or piece["plain"] or ""
    return [word for word in words if word]
