"""Every variant of the copy kernels that a planner can choose. `dualimpl check --full` runs each."""

from dualimpl.launch import Launch
from dualimpl.ops.copy.mapping import CHUNK, PATTERNS, TYPES
from dualimpl.ops.plan import Family

_FLAG = (True, False)
_INDEXED = {"INDEX_BITS": (32, 64)}

# For each kernel, the macros that choose between pieces of its code, with their values.
CHOICES: dict[str, dict[str, tuple[object, ...]]] = {
    "copy_gather": {
        **_INDEXED,
        "UNIT": tuple(TYPES),
        "LANES": (1, 2, 4, 8, 16),
        "SECTIONS": (1, 2, 4),
        "STORES": (1, 2, 4),
        "STREAMING": _FLAG,
    },
    "copy_rows": {
        **_INDEXED,
        "PATTERN": (*PATTERNS, "SHUFFLED"),
        "GRAIN": (1, 2),
        "LOAD": (4, 8),
        "PIECES": (2, 4),
        "SECTIONS": (1, 2, 3),
        "STORES": (1, 2, 4),
        "ROW_ENDS_APART": _FLAG,
        "STREAMING": _FLAG,
    },
    "copy_records": {
        **_INDEXED,
        "GRAIN": (1, 2, 4),
        "RUN": (1, 2, 4),
        **dict.fromkeys(("REPEATS", "WORDWISE", "CROPPED", "BY_BATCH", "STREAMING"), _FLAG),
    },
    "copy_planes": {**_INDEXED, "UNIT": (1, 2, 4), "LOAD": (False, 4, 8, 16), "WHOLE_IMAGES": _FLAG},
    "copy_transpose": {**_INDEXED, "UNIT": (1, 2, 4, 8), "LOAD": (8, 16)},
    "copy_scatter": {**_INDEXED},
    "copy_cpu": {**_INDEXED, "PATTERN": (*PATTERNS, "ANY"), "WHOLE_UNITS": _FLAG},
    "copy_cpu_transpose": {**_INDEXED, "LANES": (4, 8, 16)},
    "copy_clear": {},
}
# Any other macro is one of these, which give the same code another number or type.
SIZES = frozenset(
    """AXES BLOCK BLOCKED CHANNELS CHUNK GRAIN GROUP LINE LOADS PIXELS RUNS SKIP STEP TYPE UNIT UNITS
    WITHIN""".split()
)


def _family(kernel: str, macro: str, value: object) -> Family:
    if value is False:
        return Family(kernel, lacking=(macro,))
    return Family(kernel, (macro if value is True else f"{macro}={value}",))


FAMILIES = (
    *map(Family, CHOICES),
    *(_family(k, macro, value) for k in CHOICES for macro, values in CHOICES[k].items() for value in values),
    # Pairs of choices that meet in one piece of code.
    *(Family("copy_gather", (f"UNIT={unit}", f"LANES={CHUNK // unit}")) for unit in TYPES),
    *(Family("copy_gather", (f"UNIT={unit}", f"LANES={max(4 // unit, 1)}")) for unit in (1, 2, 4, 8)),
    *(Family("copy_rows", (f"PATTERN={p}", f"GRAIN={n}")) for p in (*PATTERNS, "SHUFFLED") for n in (1, 2)),
    *(Family("copy_rows", (f"PATTERN={p}", "ROW_ENDS_APART")) for p in ("REPEATED", "INTERLEAVED")),
    *(Family("copy_records", ("BY_BATCH", other)) for other in ("CROPPED", "WORDWISE")),
    Family("copy_records", ("WORDWISE", "UNITS=4", "UNIT=4")),  # whole chunks go to the tile
    Family("copy_cpu", ("PATTERN=STRAIGHT", "UNIT=1")),
)


def undeclared(launch: Launch) -> list[str]:
    """The macros of a copy's launch that the tables above do not allow for."""
    choices = CHOICES[launch.kernel]
    found = []
    for option in launch.program.options:
        macro, _, value = option.removeprefix("-D").partition("=")
        is_known = (value or "True") in map(str, choices[macro]) if macro in choices else macro in SIZES
        found += [] if is_known else [option]
    return found
