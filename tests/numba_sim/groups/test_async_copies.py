"""A copy owns its source and target from its call until a wait on its event, which orders nothing else."""

import numpy as np
import pytest

HEAD = """#define COPY async_work_group_copy
#define STRIDED async_work_group_strided_copy
#define WAIT(event) wait_group_events(1, &event)
kernel void k(global int *in, global int *out) {
    local int x[4], y[4];
    int i = get_local_id(0);
    event_t e, f, list[3];
    in += 8 * get_group_id(0), out += 8 * get_group_id(0);
"""
IN = np.arange(8)

CLEAN = {
    "e = COPY(x, in, 4, 0); WAIT(e); out[i] = x[3 - i];": [3, 2, 1, 0],
    "e = COPY(x, in, 4, 0); out[i] = in[i]; WAIT(e); in[i] = 0;": [0, 1, 2, 3],
    "e = COPY(x, in, 4, 0); WAIT(e); e = COPY(out, x, 4, 0); WAIT(e); out[3 - i] += 1; x[i] = 0;": [
        1,
        2,
        3,
        4,
    ],
    "e = COPY(x, in, 4, 0); f = COPY(y, in + 4, 4, 0); WAIT(f); out[i] = y[i]; barrier(3); WAIT(e);": [
        4,
        5,
        6,
        7,
    ],
    "e = COPY(x, in, 2, 0); COPY(x + 2, in, 2, e); WAIT(e); out[i] = x[i];": [0, 1, 0, 1],
    "list[0] = list[2] = COPY(x, in, 4, 0); list[1] = COPY(y, in, 4, 0); wait_group_events(3, list);"
    "out[i] = x[i] + y[i];": [0, 2, 4, 6],
    "x[i] = 1, y[i] = 2; barrier(1); e = STRIDED(out, x, 4, 2, 0); STRIDED(out + 1, y, 4, 2, e); WAIT(e);": [
        1,
        2,
        1,
        2,
    ],
    "x[i] = 1; barrier(1); e = STRIDED(out, x, 4, 2, 0); out[2 * i + 1] = i; WAIT(e);": [1, 0, 1, 1],
    "e = COPY(x, in, 0, 0); x[i] = 5; WAIT(e); out[i] = x[i];": [5, 5, 5, 5],
    # Double buffering: one half is read while the other fills.
    "e = COPY(x, in, 2, 0); for (int n = 0; n < 4; n++) { WAIT(e); barrier(1);"
    "if (n < 3) e = COPY(x + 2 * (~n & 1), in + 2 * n + 2, 2, 0); out[i] += x[2 * (n & 1) + i % 2]; }": [
        12,
        16,
        12,
        16,
    ],
}

FAULTY = {
    "e = COPY(x, in, 4, 0); f = COPY(y, in, 4, 0); WAIT(e); out[i] = y[i]; WAIT(f);": (
        "data_race",
        "work-item (0) reads y[0], which an async copy writes",
    ),
    "e = COPY(x, in, 4, 0); barrier(3); out[i] = x[i]; barrier(3); WAIT(e);": (
        "data_race",
        "until wait_group_events",
    ),
    "e = COPY(x, in, 4, 0); if (!i) *out = x[3]; WAIT(e);": ("data_race", "reads x[3]"),
    "e = COPY(x, in, 4, 0); in[i] = 0; WAIT(e);": ("data_race", "writes in[0], which an async copy reads"),
    "x[i] = i; e = COPY(out, x, 4, 0); WAIT(e);": (
        "data_race",
        "no barrier(CLK_LOCAL_MEM_FENCE) between this",
    ),
    "x[i] = out[i] = i; barrier(1); e = COPY(out, x, 4, 0); WAIT(e);": ("data_race", "CLK_GLOBAL_MEM_FENCE"),
    "e = COPY(x, in, 4, 0); WAIT(e); out[i] = x[i]; e = COPY(x, in, 4, 0); WAIT(e);": (
        "data_race",
        "start of the copy",
    ),
    "e = COPY(x, in, 4, 0); COPY(x + 3, in, 1, e); WAIT(e);": (
        "data_race",
        "x[3], which an unfinished async copy writes",
    ),
    "e = COPY(x, in, 4, 0); COPY(out, x, 4, e); WAIT(e);": ("data_race", "this async copy reads x[0]"),
    "y[i] = i; e = COPY(x, in, 4, 0); WAIT(e); out[i] = y[3 - i] * 0;": ("data_race", "no barrier"),
    "x[i] = get_group_id(0); barrier(1); e = COPY(out + (get_group_id(0) ? -8 : 0), x, 4, 0); WAIT(e);": (
        "data_race",
        "different work-groups",
    ),
    "x[i] = i; barrier(1); COPY(out, x, 4, 0);": ("invalid_async_copy", "without waiting"),
    "e = COPY(x, in, 4, 0); COPY(y, in, 4, 0); WAIT(e);": ("invalid_async_copy", "without waiting"),
    "event_t none = 0; WAIT(none);": ("invalid_async_copy", "no async copy has returned"),
    "e = COPY(x, in, 4, 0); WAIT(e); WAIT(e);": ("invalid_async_copy", "already waited for"),
    "e = COPY(x, in, 4, 0); WAIT(e); e = COPY(y, in, 4, e); WAIT(e);": (
        "invalid_async_copy",
        "already waited for",
    ),
    "e = COPY(x, in, 4 - (i == 3), 0); WAIT(e);": ("barrier_divergence", "other arguments"),
    "e = COPY(x, in, 4, 0); if (i) WAIT(e);": ("barrier_divergence", "has left the kernel"),
    "e = COPY(x, in, 5, 0); WAIT(e);": ("out_of_bounds", "x[4]"),
}


def arrays():
    return np.tile(IN, 2).astype("i4"), np.zeros(16, "i4")


@pytest.mark.parametrize("body", CLEAN)
def test_correct_copies(one_of, body):
    source, out = arrays()
    assert one_of(HEAD, CLEAN, body).simulate((8,), (4,), source, out).findings == []
    assert out[:4].tolist() == out[8:12].tolist() == CLEAN[body]


@pytest.mark.parametrize("body", FAULTY)
def test_faulty_copies(one_of, findings, body):
    kind, words = FAULTY[body]
    [finding] = findings(one_of(HEAD, FAULTY, body), (8,), (4,), *arrays())
    assert finding.kind == kind
    assert words in finding.message


def test_a_race_stands_at_the_access_and_points_to_the_copy(kernel, findings):
    source = HEAD + "e = COPY(x, in, 4, 0);\nif (i == 2) *out = x[1];\nWAIT(e); }"
    [finding] = findings(kernel(source), (8,), (4,), *arrays())
    assert (finding.line, finding.other_position.line, finding.global_id, finding.index) == (
        10,
        9,
        (2,),
        (1,),
    )


@pytest.mark.parametrize(
    ("items", "body", "kinds"),
    [
        (1, "x[0] = 7; e = COPY(out, x, 1, 0); WAIT(e);", []),
        (1, "x[0] = 7; e = COPY(out, x, 1, 0); x[0] = 8; WAIT(e);", ["data_race"]),
        (1, "*out = 7; e = COPY(x, out, 1, 0); WAIT(e); *out = *x; e = COPY(out, x, 1, 0); WAIT(e);", []),
        (1, "*x = 7; e = COPY(out, x, 1, 0); *x = 8; COPY(out + 1, x, 1, e); WAIT(e);", ["data_race"]),
        (2, "x[i] = 7; sub_group_barrier(1); e = COPY(out, x, 2, 0); WAIT(e);", []),
        (4, "x[i] = 7; sub_group_barrier(1); e = COPY(out, x, 4, 0); WAIT(e);", ["data_race"]),
        (4, "e = COPY(x, in, 4, 0); x[i] = 7; sub_group_barrier(1); WAIT(e);", ["data_race"]),
    ],
)
def test_what_orders_an_access_before_a_copy(kernel, findings, items, body, kinds):
    found = findings(kernel(f"{HEAD}{body} }}", sub_group_size=2), (items,), (items,), *arrays())
    assert [finding.kind for finding in found] == kinds


def test_many_unfinished_copies(kernel, findings):
    source = """kernel void k(global int *in, int last) {
        local int tile[5000];
        event_t e = 0;
        for (int n = 0; n < 5000; n++) e = async_work_group_copy(tile + (n < 4999 ? n : last), in, 1, e);
        wait_group_events(1, &e);
    }"""
    assert findings(kernel(source), (2,), (2,), np.zeros(1, "i4"), 4999) == []
    [finding] = findings(kernel(source), (2,), (2,), np.zeros(1, "i4"), 17)
    assert (finding.kind, finding.index) == ("data_race", (17,))


def test_a_lone_work_item_races_only_with_the_copies_that_it_has_started(kernel, findings):
    source = """kernel void k(global int *out, int spoilt) {
        local int tile[5000];
        event_t e = 0;
        for (int n = 0; n < 5000; n++) {
            tile[n] = n;
            e = async_work_group_copy(out + get_group_id(0) * 5000 + n, tile + n, 1, e);
        }
        if (spoilt) tile[spoilt] = 0;
        wait_group_events(1, &e);
    }"""
    out = np.zeros((4, 5000), "i4")
    assert findings(kernel(source), (4,), (1,), out, 0) == []
    assert (out == np.arange(5000)).all()
    [finding] = findings(kernel(source), (4,), (1,), out, 17)
    assert (finding.kind, finding.index, finding.line) == ("data_race", (17,), 8)


def test_many_events_waited_for_in_any_order(kernel, findings):
    source = """kernel void k(global int *order, int waits, int touched) {
        local int tile[600];
        event_t e[300];
        for (int n = 0; n < 300; n++) e[n] = (event_t)0;
        for (int n = 0; n < 600; n++) e[n % 300] = async_work_group_copy(tile + n, order, 1, e[n % 300]);
        for (int n = 0; n < waits; n++) {
            wait_group_events(1, e + order[n]);
            if (!get_local_id(0)) tile[order[n]] = tile[order[n + touched] + 300];
        }
    }"""
    order = np.resize(np.random.default_rng(0).permutation(300).astype("i4"), 301)
    for waits, touched, kind in (
        (300, 0, ""),
        (300, 1, "data_race"),
        (299, 0, "without waiting"),
        (301, 0, "already"),
    ):
        found = findings(kernel(source), (4,), (2,), order, waits, touched)
        assert [kind in str(finding) for finding in found] == [True] * bool(kind)


@pytest.mark.parametrize("version", ["1.2", "2.0"])
@pytest.mark.parametrize(("waited", "kinds"), [(2, set()), (1, {"data_race", "invalid_async_copy"})])
def test_an_array_of_events_may_start_as_zeros(kernel, findings, version, waited, kinds):
    body = f"""event_t many[300] = {{0}}, pair[2] = {{0, 0}};
        pair[0] = COPY(x, in, 2, COPY(x + 2, in + 2, 2, many[299]));
        pair[1] = STRIDED(y, in, 4, 2, pair[1]);
        wait_group_events({waited}, pair);
        out[i] = x[i] + y[i]; }}"""
    out = np.zeros(4, np.int32)
    found = findings(kernel(HEAD + body, f"-cl-std=CL{version}"), (4,), (4,), IN.astype(np.int32), out)
    assert ({one.kind for one in found}, out.tolist()) == (kinds, [0, 3, 6, 9])
