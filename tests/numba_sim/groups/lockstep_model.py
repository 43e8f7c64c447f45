"""Random kernels with sub-group functions, and a NumPy model that runs each sub-group in lockstep.

The model has no stops and no scheduler: it walks the program once, with a mask of the lanes that are active.
"""

import random

import numpy as np

VARIABLES = 4
UFUNCS = {"add": np.add, "min": np.minimum, "max": np.maximum}
MORE_UFUNCS = {
    **UFUNCS,
    "mul": np.multiply,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
}
IDENTITIES = {"add": 0, "min": 2**32 - 1, "max": 0, "mul": 1, "and": 2**32 - 1, "or": 0, "xor": 0}


def combined(form, name, values):
    totals = MORE_UFUNCS[name].accumulate(values, dtype="u4")
    if form == "reduce":
        return np.full_like(values, totals[-1])
    return totals if form == "scan_inclusive" else np.array([IDENTITIES[name], *totals[:-1]], "u4")


def clustered(name, values, lanes, size):
    return np.array([combined("reduce", name, values[lanes // size == lane // size])[0] for lane in lanes])


def any_lanes_function(draw):
    """Its source, of `x` and `y`, and a function of the active lanes' values and numbers."""
    name, form = draw.choice(list(MORE_UFUNCS)), draw.choice(["reduce", "scan_inclusive", "scan_exclusive"])
    size = draw.choice([1, 2, 4])
    return draw.choice(
        [
            (f"sub_group_non_uniform_{form}_{name}(x)", lambda x, y, lanes: combined(form, name, x)),
            (
                f"sub_group_clustered_reduce_{name}(x, {size})",
                lambda x, y, lanes: clustered(name, x, lanes, size),
            ),
            ("sub_group_broadcast_first(x)", lambda x, y, lanes: x[0]),
            ("!!sub_group_elect()", lambda x, y, lanes: lanes == lanes[0]),
            ("!!sub_group_non_uniform_any(x % 8 == 0)", lambda x, y, lanes: (x % 8 == 0).any()),
            ("!!sub_group_non_uniform_all(x % 8)", lambda x, y, lanes: (x % 8).all()),
            ("!!sub_group_non_uniform_all_equal(x % 2)", lambda x, y, lanes: len(set(x % 2)) == 1),
            (
                "sub_group_ballot(x & 4).x",
                lambda x, y, lanes: sum(1 << int(n) for n in lanes[x & 4 != 0] if n < 32),
            ),
            ("sub_group_ballot_bit_count(sub_group_ballot(x > y))", lambda x, y, lanes: (x > y).sum()),
            (
                "sub_group_ballot_inclusive_scan(sub_group_ballot(x > y))",
                lambda x, y, lanes: (x > y).cumsum(),
            ),
            (
                "sub_group_shuffle(x, sub_group_ballot_find_msb(sub_group_ballot(1)))",
                lambda x, y, lanes: x[-1],
            ),
        ]
    )


def all_lanes_function(draw):
    name, form = draw.choice(list(UFUNCS)), draw.choice(["reduce", "scan_inclusive", "scan_exclusive"])
    step = draw.randrange(1, 4)

    def moved(x, sources, otherwise):
        return np.where((sources >= 0) & (sources < len(x)), x[sources % len(x)], otherwise)

    return draw.choice(
        [
            (f"sub_group_{form}_{name}(x)", lambda x, y, lanes: combined(form, name, x)),
            (f"sub_group_broadcast(x, {step} % size)", lambda x, y, lanes: x[step % len(x)]),
            ("!!sub_group_any(x % 8 == 0)", lambda x, y, lanes: (x % 8 == 0).any()),
            ("!!sub_group_all(x % 8)", lambda x, y, lanes: (x % 8).all()),
            ("sub_group_shuffle(x, y % size)", lambda x, y, lanes: x[y % len(x)]),
            (
                f"either((lane ^ {step}) < size, sub_group_shuffle_xor(x, {step}), y)",
                lambda x, y, lanes: moved(x, lanes ^ step, y),
            ),
            (
                f"either(lane >= {step}, sub_group_shuffle_up(x, {step}), y)",
                lambda x, y, lanes: moved(x, lanes - step, y),
            ),
            (
                f"either(lane + {step} < size, sub_group_shuffle_down(x, {step}), y)",
                lambda x, y, lanes: moved(x, lanes + step, y),
            ),
        ]
    )


class Program:
    """`diverges` adds branches and loops that lanes take differently, with the non-uniform functions."""

    def __init__(self, seed, diverges=True):
        self.draw, self.diverges = random.Random(seed), diverges
        self.statements = [self.statement(0, uniform=True) for _ in range(6)]

    def statement(self, depth, uniform, in_loop=False):
        draw = self.draw
        a, b, c = (draw.randrange(VARIABLES) for _ in range(3))
        kinds = ["call", "call"] + ["repeat"] * (depth < 2 and uniform)
        kinds += ["if", "loop"] * (depth < 3 and self.diverges) + ["continue", "break"] * in_loop
        kind = draw.choice(kinds)
        if kind == "call":
            whole = uniform and not (self.diverges and draw.random() < 0.3)
            return kind, a, b, c, *(all_lanes_function if whole else any_lanes_function)(draw)
        if kind in ("continue", "break"):
            return kind, a
        inner = depth + 1, kind == "repeat", kind == "loop" or (in_loop and kind == "if")
        return kind, a, *([self.statement(*inner) for _ in range(2)] for _ in range(1 + (kind == "if")))

    def source(self, attributes=""):
        return f"""uint either(int condition, uint a, uint b) {{ return condition ? a : b; }}
            kernel {attributes} void k(global uint4 *data) {{
            uint lane = get_sub_group_local_id(), size = get_sub_group_size(), x, y;
            uint4 v = data[get_global_id(0)];
            {self.text(self.statements)}
            data[get_global_id(0)] = v;
        }}"""

    def text(self, statements):
        lines = []
        for kind, a, *rest in statements:
            if kind == "call":
                lines.append(f"x = v.s{rest[0]}, y = v.s{rest[1]}; v.s{a} = v.s{a} * 3 + {rest[2]};")
            elif kind == "if":
                lines.append(f"if (v.s{a} & 2) {{ {self.text(rest[0])} }} else {{ {self.text(rest[1])} }}")
            elif kind in ("loop", "repeat"):
                count = f"v.s{a} % 4" if kind == "loop" else 2
                lines.append(f"for (uint n = {count}; n > 0; n--) {{ {self.text(rest[0])} }}")
            else:
                lines.append(f"if (v.s{a} % 3 == 0) {kind};")
        return "\n".join(lines)

    def expected(self, data, group_size, sub_group_size):
        result = data.copy()
        for start in range(0, len(data), group_size):
            group = result[start : start + group_size]
            for first in range(0, len(group), sub_group_size):
                values = group[first : first + sub_group_size]
                self.run(self.statements, values, np.ones(len(values), bool), None)
        return result

    def run(self, statements, v, active, looping):
        """Return the lanes that are still active. A `break` also takes lanes out of `looping`."""
        for kind, a, *rest in statements:
            if kind == "call" and active.any():
                result = rest[3](v[active, rest[0]], v[active, rest[1]], np.flatnonzero(active))
                v[active, a] = v[active, a] * np.uint32(3) + np.asarray(result).astype("u4")
            elif kind == "if":
                taken = v[:, a] & 2 != 0
                active = self.run(rest[0], v, active & taken, looping) | self.run(
                    rest[1], v, active & ~taken, looping
                )
            elif kind in ("loop", "repeat"):
                counts, inside = v[:, a] % 4 if kind == "loop" else 2, active.copy()
                for iteration in range(3):
                    self.run(rest[0], v, inside & (counts > iteration), inside)
            elif kind != "call":
                leaving = active & (v[:, a] % 3 == 0)
                active = active & ~leaving
                if kind == "break":
                    looping &= ~leaving
        return active
