"""Names the OpenCL features that the simulator leaves out, from the functions and types that use them."""

import re

_FEATURES = {
    "pipes": r"pipe|reserve_id_t|is_valid_reserve_id|\w*(read|write|get)_pipe\w*",
    "device-side enqueue": r"(__)?enqueue_(kernel|marker)\w*|ndrange_[123]D|get_default_queue"
    r"|__get_kernel_\w+|(retain|release|create_user|is_valid)_event|set_user_event_status|capture_event_\w+",
}


def feature_of(name: str) -> str | None:
    """The missing feature that `name` belongs to, as in "pipes (read_pipe)", if there is one."""
    for feature, pattern in _FEATURES.items():
        if re.fullmatch(pattern, name):
            return f"{feature} ({name.lstrip('_')})"
    return None
