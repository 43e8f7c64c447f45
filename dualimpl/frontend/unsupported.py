"""Names the features that the simulator leaves out, and lets the rest of a source compile without them."""

import re
from dataclasses import replace

from dualimpl.launch import Program

_FEATURES = {
    "pipes": r"pipe|reserve_id_t|is_valid_reserve_id|CLK_NULL_RESERVE_ID|\w*(read|write|get)_pipe\w*",
    "device-side enqueue": r"(__)?enqueue_(kernel|marker)\w*|ndrange_(t|[123]D)|get_default_queue|queue_t"
    r"|(__)?get_kernel_\w+|(retain|release|create_user|is_valid)_event|set_user_event_status"
    r"|capture_event_\w+|clk_event_t",
}
_VENDORS_NAME = re.compile(r"(amd|arm|intel|qcom)_\w+|CLK_\w+_(AMD|ARM|INTEL|QCOM)|(QCOM)_CLK_\w+")
_BIT_FUNCTIONS = "bitfield_insert", "bitfield_extract_signed", "bitfield_extract_unsigned", "bit_reverse"
_STAND_IN = "__unsupported_"

_OPTIONAL_FEATURES = "__opencl_c_pipes", "__opencl_c_device_enqueue"
_UNDECLARED = re.compile(r": error: (?:use of undeclared identifier|unknown type name) '(\w+)'")
_NEEDS_FEATURE = re.compile(r": error: .*(__opencl_c_(pipes|device_enqueue)|'pipe'|blocks support disabled)")


def feature_of(name: str) -> str | None:
    """The missing feature that `name` belongs to, as in "pipes (read_pipe)", if there is one."""
    for feature, pattern in _FEATURES.items():
        if re.fullmatch(pattern, name):
            return f"{feature} ({name.lstrip('_')})"
    return None


def feature_called(function: str) -> str | None:
    """The same for a function that a kernel calls, which may also be an extension's."""
    name = function.removeprefix(_STAND_IN)
    if _VENDORS_NAME.fullmatch(name) or name in _BIT_FUNCTIONS:
        return f"this extension's builtin ({name})"
    return feature_of(name)


def with_stand_ins(program: Program, log: str) -> Program:
    """A program that gets past those errors in clang's log that only the simulator's limits cause.

    A vendor's name becomes a call of a function that nothing defines, which blocks the kernels that reach it.
    What an imitated device lacks stays an error.
    """
    profile, options, names = program.profile, list(program.options), _UNDECLARED.findall(log)
    imitates = profile.version is not None
    for match in filter(None, map(_VENDORS_NAME.fullmatch, names)):
        name, prefix = match[0], f"cl_{(match[1] or match[2] or match[3]).lower()}_"
        call = f"({{ int {_STAND_IN}{name}(void); {_STAND_IN}{name}(); }})"
        option = f"-D{name}(...)={call}" if match[1] else f"-D{name}={call}"
        is_offered = not imitates or any(extension.startswith(prefix) for extension in profile.extensions)
        if is_offered and option not in options:
            options.append(option)
    if not imitates and (_NEEDS_FEATURE.search(log) or any(map(feature_of, names))):
        profile = replace(profile, features=tuple(dict.fromkeys([*profile.features, *_OPTIONAL_FEATURES])))
    return replace(program, options=tuple(options), profile=profile)
