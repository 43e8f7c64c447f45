"""The idioms that are built on atomics: clean when written correctly, and otherwise a race that says why."""

# ruff: noqa: E501 (a table of cases reads best with one on each line)

import numpy as np
import pytest

import dualimpl as di
from dualimpl.numba_sim.checks.races import replays

FENCE = "mem_fence(CLK_GLOBAL_MEM_FENCE);"
START = """kernel void k(global int *sync, global int *data) {
    int id = get_global_id(0), lid = get_local_id(0), group = get_group_id(0);
    global atomic_int *atom = (global atomic_int *)sync;
"""


@pytest.fixture
def run(kernel, findings):
    def simulate(body, version="1.2", items=32, group=8):
        start = START if version != "1.2" else START.rpartition("global atomic_int *atom")[0]
        sync, data = np.zeros(items + 1, np.int32), np.zeros(items + 1, np.int32)
        found = findings(kernel(f"{start}{body}\n}}", f"-cl-std=CL{version}"), (items,), (group,), sync, data)
        return found, data

    return simulate


def assert_verdict(found, reason):
    assert bool(found) == bool(reason), "\n".join(map(str, found))
    for race in found:
        assert race.kind == "data_race"
        assert reason in race.message


@pytest.mark.parametrize(
    "add",
    [
        "int guess, seen = *p; do { guess = seen; seen = atomic_cmpxchg(p, guess, guess + 1); }"
        "while (seen != guess);",
        "int old; do old = data[id % 1]; while (atomic_cmpxchg(&data[id % 1], old, old + 1) != old);",
        "union { int i; float f; } old, next; do { old.f = *(global float *)p; next.i = old.i + 1; }"
        "while (atomic_cmpxchg(p, old.i, next.i) != old.i);",
        "int old = *p; while (!atomic_compare_exchange_weak((global atomic_int *)p, &old, old + 1));",
        "int old; do old = data[0]; while (atomic_cmpxchg(data, old, old + 1) != old);",
        "int old = *p; while (old < id + 1) old = atomic_cmpxchg(p, old, id + 1);",
    ],
)
def test_a_read_that_seeds_a_swap_needs_no_replay(run, monkeypatch, add):
    monkeypatch.delattr(replays.Schedule, "__init__")
    found, data = run(f"volatile global int *p = data; {add}", "2.0")
    assert (found, data[0]) == ([], 32)


@pytest.mark.parametrize(
    "add",
    [
        "int old = *data; atomic_cmpxchg(data, old, old + 1);",
        "int old; do old = *data; while (atomic_cmpxchg(data, old, *data + 1) != old);",
        "int old = *data; sync[id] = old; while (atomic_cmpxchg(data, old, old + 1) != old) old++;",
        "int old = data[1]; while (atomic_cmpxchg(data, old, old + 1) != old) old++; atomic_inc(data + 1);",
        "int old; do old = *data; while (atomic_cmpxchg(data, old, old + 1) != old); if (id == 9) *data = 0;",
    ],
)
def test_any_other_plain_access_races_with_the_swap(run, add):
    assert {race.kind for race in run(add)[0]} == {"data_race"}


@pytest.mark.parametrize(
    ("lock", "acquire", "release", "reason"),
    [
        ("0", FENCE, FENCE, ""),
        ("0", "read_" + FENCE, "write_" + FENCE, ""),
        ("0", FENCE, "", "work-item (0) needs mem_fence(CLK_GLOBAL_MEM_FENCE) before its atomic"),
        ("0", "", FENCE, "work-item (1) needs mem_fence(CLK_GLOBAL_MEM_FENCE) after its atomic"),
        ("0", FENCE, FENCE.replace("GLOBAL", "LOCAL"), "a fence is missing"),
        ("0", "", "", "fences are missing"),
        ("id % 2", FENCE, FENCE, "work-item (1) holds sync[1], and work-item (0) holds sync[0]"),
    ],
)
def test_a_spin_lock(run, lock, acquire, release, reason):
    found, data = run(
        f"while (atomic_cmpxchg(sync + {lock}, 0, 1)); {acquire}"
        f"*data += 1; {release} atomic_xchg(sync + {lock}, 0);"
    )
    assert_verdict(found, reason)
    assert data[0] == 32


@pytest.mark.parametrize(
    ("acquire", "release", "scope", "group", "reason"),
    [
        ("acquire", "release", "device", 8, ""),
        ("seq_cst", "seq_cst", "work_group", 32, ""),
        ("acquire", "release", "work_group", 8, "too narrow a scope"),
        ("acquire", "relaxed", "device", 8, "work-item (0) needs memory_order_release"),
        ("relaxed", "release", "device", 8, "work-item (1) needs memory_order_acquire"),
    ],
)
def test_a_spin_lock_with_orders_and_scopes(run, acquire, release, scope, group, reason):
    body = f"""while (atomic_exchange_explicit(atom, 1, memory_order_{acquire}, memory_scope_{scope}));
        *data += 1;
        atomic_store_explicit(atom, 0, memory_order_{release}, memory_scope_{scope});"""
    assert_verdict(run(body, "2.0", group=group)[0], reason)


@pytest.mark.parametrize(
    ("fence", "reason"),
    [
        ("atomic_work_item_fence(CLK_GLOBAL_MEM_FENCE, memory_order_acq_rel, memory_scope_device);", ""),
        (FENCE, "too narrow a scope"),
    ],
)
def test_a_flag_between_fences(run, fence, reason):
    body = f"""if (id == 0) {{ *data = 5; {fence} atomic_store_explicit(atom, 1, memory_order_relaxed); }}
        while (!atomic_load_explicit(atom, memory_order_relaxed));
        {fence} data[id + 1] = *data;"""
    assert_verdict(run(body, "2.0")[0], reason)


def test_a_lock_in_local_memory(run):
    body = """local int lock, total;
        if (!lid) lock = total = 0;
        barrier(CLK_LOCAL_MEM_FENCE);
        while (atomic_xchg(&lock, 1));
        mem_fence(FLAGS); total++; mem_fence(FLAGS);
        atomic_xchg(&lock, 0);
        barrier(CLK_LOCAL_MEM_FENCE);
        data[id] = total;"""
    assert_verdict(run(body.replace("FLAGS", "CLK_LOCAL_MEM_FENCE"))[0], "")
    assert_verdict(run(body.replace("FLAGS", "CLK_GLOBAL_MEM_FENCE"))[0], "mem_fence(CLK_LOCAL_MEM_FENCE)")


@pytest.mark.parametrize(
    ("fence", "flags", "reason"),
    [
        (FENCE, "CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE", ""),
        ("", "CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE", "a fence is missing"),
        (FENCE, "CLK_LOCAL_MEM_FENCE", "lacks CLK_GLOBAL_MEM_FENCE"),
    ],
)
def test_the_last_group_sums(run, fence, flags, reason):
    body = f"""local int is_last;
        if (!lid) {{ data[1 + group] = group; {fence} is_last = atomic_inc(sync) == 3; }}
        barrier({flags});
        if (is_last && lid < 4) atomic_add(data, data[1 + lid]);
        if (is_last && !lid) *sync = 0;"""
    found, data = run(body)
    assert_verdict(found[:1], reason)
    assert data[0] == 6


@pytest.mark.parametrize(
    "body",
    [
        f"data[id + 1] = id; {FENCE} atomic_inc(sync); {FENCE} sync[id + 1] = data[id];",
        f"""if (id == 0) *data = 1;
        {FENCE} while (atomic_xchg(sync, 1)); {FENCE} atomic_xchg(sync, 0);
        if (id == 31) data[1] = *data;""",
    ],
)
def test_an_order_that_only_the_schedule_gave_is_a_race(run, body):
    assert {race.kind for race in run(body)[0]} == {"data_race"}


LOCK, UNLOCK = f"while (atomic_xchg(sync, 1)); {FENCE}", f"{FENCE} atomic_xchg(sync, 0);"
IN_LOCAL_MEMORY = """local int lock, x; if (!lid) lock = 0; barrier(CLK_LOCAL_MEM_FENCE);
    #define sync &lock
    #define data (&x)
    #undef CLK_GLOBAL_MEM_FENCE
    #define CLK_GLOBAL_MEM_FENCE CLK_LOCAL_MEM_FENCE
"""


@pytest.mark.parametrize(
    "start",
    [
        "",
        IN_LOCAL_MEMORY,
        "barrier(CLK_GLOBAL_MEM_FENCE);",
        "if (!lid && group) while (!atomic_or(sync + group, 0)); if (!lid) atomic_xchg(sync + group + 1, 1);"
        "barrier(CLK_GLOBAL_MEM_FENCE);",
        "if (sub_group_scan_inclusive_add(1) != lid % 32 + 1) return;",
    ],
    ids=["global", "local", "after a barrier", "groups in a chain", "sub-groups"],
)
def test_a_lucky_order_within_a_group_hides_no_race(run, start):
    write, read = "if (id == 0) *data = 1;", f"{LOCK} {UNLOCK} if (id == 63) id += *data; sums += id;"
    start, end = f"int sums = 0; {start}", "if (sums < 0) *data = 0;"
    [race] = run(f"{start} {write} {read} {end}", items=128, group=64)[0]
    assert (race.kind, race.global_id, race.other_global_id) == ("data_race", (0,), (63,))
    assert run(f"{start} {LOCK} {write} if (id == 63) id += *data; {UNLOCK}", items=128, group=64)[0] == []


@pytest.mark.parametrize(
    ("faulty", "clean"),
    [
        ("if (!atomic_inc(sync)) *data = 5; if (!id) data[1] = *data;", "if (!atomic_inc(sync)) *data = 5;"),
        ("data[atomic_inc(sync)] = id; data[id] += 2;", "data[atomic_inc(sync)] = id;"),
        ("if (atomic_max(sync, 99 - id) < 99 - id) *data = id;", "atomic_max(sync, 99 - id); data[id] = id;"),
        ("if (!atomic_cmpxchg(sync, 0, id + 1) || !id) *data = id;",
         "if (!atomic_cmpxchg(sync, 0, id + 1)) *data = id;"),
    ],
)  # fmt: skip
@pytest.mark.parametrize(("items", "group"), [(32, 32), (8, 1), (1 << 14, 64)])
def test_a_race_that_needs_another_work_item_to_come_first(run, faulty, clean, items, group):
    assert {one.kind for one in run(faulty, items=items, group=group)[0]} == {"data_race"}
    assert run(clean, items=items, group=group)[0] == []


LOCKS = [
    ("while (atomic_load(atom)); atomic_store(atom, 1);", "atomic_store(atom, 0);", False),
    ("do while (atomic_load(atom)); while (atomic_exchange(atom, 1));", "atomic_store(atom, 0);", True),
    ("while (atomic_fetch_add(atom, 1) > 1) atomic_fetch_sub(atom, 1);", "atomic_fetch_sub(atom, 1);", False),
    ("int n; do n = atomic_load(atom); while (n < 0 || !atomic_compare_exchange_strong(atom, &n, n + 1));", "atomic_fetch_sub(atom, 1);", False),
    ("int n; do n = atomic_load(atom); while (n > 0 || !atomic_compare_exchange_strong(atom, &n, n + 1));", "atomic_fetch_sub(atom, 1);", True),
    ("int t = atomic_fetch_add(atom, 1); while (atomic_load(atom + 1) != t);", "atomic_fetch_add(atom + 1, 1);", True),
]  # fmt: skip


@pytest.mark.parametrize(("enter", "leave", "is_a_lock"), LOCKS)
@pytest.mark.parametrize("first", ["", "data[id + 1] = work_group_scan_inclusive_add(1);"])
def test_a_lock_must_hold_when_work_items_take_turns(run, first, enter, leave, is_a_lock):
    found, data = run(f"{first} {enter} *data += 1; {leave}", "2.0")
    assert_verdict(found, "" if is_a_lock else "between two atomics of the other")
    assert data[0] == 32


@pytest.mark.parametrize(("enter", "leave", "is_a_lock"), LOCKS)
@pytest.mark.parametrize(
    ("holder", "group"),
    [
        ("ENTER *data += 1; LEAVE", 1),
        ("if (lid == 3) { ENTER *data += 1; LEAVE }", 8),
        ("local int own[8]; own[lid] = group; if (!lid) { ENTER } BARRIER data[own[7 - lid] - group + lid] += 1; BARRIER if (!lid) { LEAVE }", 8),
    ],
)  # fmt: skip
def test_a_lock_must_hold_when_groups_take_turns(run, holder, group, enter, leave, is_a_lock):
    body = holder.replace("ENTER", enter).replace("LEAVE", leave)
    body = body.replace("BARRIER", "barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);")
    found, data = run(body, "2.0", group=group)
    assert_verdict(found, "" if is_a_lock else "between two atomics of the other")
    assert data[0] == 32 // group


def test_a_flag_that_is_tested_and_then_set_elects_nobody(run):
    found = run("if (!atomic_or(sync, 0)) { atomic_xchg(sync, 1); *data = id; }")[0]
    assert [race.kind for race in found] == ["data_race"]
    assert run("if (!atomic_or(sync, 0) && !atomic_xchg(sync, 1)) *data = id;")[0] == []


def test_another_order_leaves_the_results_alone(run):
    found, data = run("data[atomic_inc(sync)] = id;", items=1 << 14, group=64)
    assert (found, data[:-1].tolist()) == ([], list(range(1 << 14)))


def test_a_plain_store_to_a_lock_is_named_as_such(run):
    found = run(f"{LOCK} *sync = 0;")[0]
    [race] = [one for one in found if "atomically updates" in one.message]
    assert "only one of the two is atomic" in race.message


@pytest.mark.parametrize(
    "read",
    [
        "convert_int4(sin(convert_float4(p[0]))).LANE",
        "({ int4 own[2]; for (int i = 0; i < 2; i++) own[i] = p[i]; own[id % 2].LANE; })",
        "(tile[lid] = p[lid % 2], barrier(CLK_LOCAL_MEM_FENCE), tile[7 - lid].LANE)",
    ],
)
def test_a_lane_that_is_only_passed_along_races_with_nothing(run, read):
    body = "local int4 tile[8]; global int4 *p = (global int4 *)data;"
    body += f"sync[id] = {read}; if (id == 31) p->w = 1;"
    assert run(body.replace("LANE", "y"))[0] == []
    assert {race.kind for race in run(body.replace("LANE", "w"))[0]} == {"data_race"}


def test_collectives_keep_their_results_in_a_descending_order(run):
    lock = "while (atomic_exchange(atom, 1)); *data += 1; atomic_store(atom, 0);"
    body = f"{lock} data[1 + 8 * group + work_group_scan_exclusive_add(1)] = 1; data[1 + id] += 1;"
    assert run(body, "2.0")[0] == []


def test_waiting_for_an_earlier_group_is_clean_and_for_a_later_one_is_endless(kernel, findings):
    source = f"""kernel void k(global int *flags, global int *sums, int step) {{
        int group = get_group_id(0), other = group + step, sum = 1;
        if (other >= 0 && other < 4) {{ while (!atomic_or(flags + other, 0)); {FENCE} sum += sums[other]; }}
        sums[group] = sum; {FENCE} atomic_xchg(flags + group, 1);
    }}"""
    scan, sums = kernel(source, limits=di.Limits(steps=1 << 22)), np.zeros(4, np.int32)
    assert findings(scan, (4,), (1,), np.zeros(4, np.int32), sums, -1) == []
    assert sums.tolist() == [1, 2, 3, 4]
    assert [one.kind for one in findings(scan, (4,), (1,), np.zeros(4, np.int32), sums, 1)] == ["step_limit"]


def test_a_work_item_may_wait_for_more_flags_than_a_clock_first_holds(run):
    body = f"""data[id + 1] = id; {FENCE} atomic_xchg(sync + id, 1);
        if (id == 99) {{
            for (int i = 0; i < WAITED; i++) while (!atomic_or(sync + i, 0));
            {FENCE} for (int i = 0; i < 99; i++) *data += data[i + 1];
        }}"""
    assert run(body.replace("WAITED", "99"), items=100, group=10)[0] == []
    [race] = run(body.replace("WAITED", "98"), items=100, group=10)[0]
    assert (race.index, race.count) == ((99,), 1)


def test_a_lock_needs_no_longer_a_clock_for_being_taken_often(run, monkeypatch):
    monkeypatch.delattr(replays, "_CLOCK_GROWTH")  # only a repeat with longer clocks reads it
    body = """for (int i = 0, done = 0; !done; i++) if (!atomic_exchange(atom + i, 1)) {
        if (!data[i]) data[i] = done = 1;
        atomic_store(atom + i, 0);
    }"""
    found, data = run(body, "2.0")
    assert (found, data.sum()) == ([], 32)


def test_a_replay_that_outgrows_its_memory_starts_over(run, monkeypatch):
    monkeypatch.setattr(replays, "_FIRST_ARENA", 1 << 10)
    monkeypatch.setattr(replays, "_ARENA_BYTES_PER_WORK_ITEM", 1)
    [race] = run("data[id] = data[id + 1] + 1;", items=4096)[0]
    assert race.count == 4095
