"""Exit statuses."""

CLEAN, FAULTS, BAD_USAGE, INTERRUPTED = 0, 1, 2, 130
