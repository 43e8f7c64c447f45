"""The race detector against the definition of a race, on random access patterns."""

import itertools

import numpy as np
import pytest

import dualimpl as di
from dualimpl.numba_sim.engine import replay

# Each work-item follows a script of (action, place) pairs, with a barrier after every two.
INTERPRETER = """
kernel void k(global const int2 *scripts, global const int *fences, global int *shared, int rounds) {
    local int tile[PLACES];
    if (get_local_id(0) == 0) for (int i = 0; i < PLACES; i++) tile[i] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    int id = get_global_id(0), seen = 0;
    for (int step = 0; step < 2 * rounds; step++) {
        int2 next = scripts[id * 2 * rounds + step];
        switch (next.x) {
            case 1: seen ^= MEMORY[next.y]; break;
            case 2: MEMORY[next.y] = id * 100 + step + 1000; break;
            case 3: atomic_inc(MEMORY + next.y); break;
            case 4: seen ^= any(vload2(0, MEMORY + next.y)); break;
            case 5: vstore2((int2)(id * 100 + step + 1000), 0, MEMORY + next.y); break;
        }
        if (step % 2) barrier(fences[step / 2]);
    }
}
"""
PLACES, ITEMS, GROUP, ROUNDS = 6, 6, 3, 3
KINDS = {1: "read", 2: "write", 3: "atomic", 4: "read", 5: "write"}


def has_race(scripts, fences, is_local):
    epochs = np.cumsum([0, *(fences & (1 if is_local else 2) != 0)])
    accesses = [
        (item, epochs[step // 2], KINDS[action], place + lane)
        for (item, step), (action, place) in zip(
            np.ndindex(scripts.shape[:2]), scripts.reshape(-1, 2), strict=True
        )
        for lane in range(2 if action > 3 else 1)
        if action
    ]
    for (a, epoch_a, kind_a, place_a), (b, epoch_b, kind_b, place_b) in itertools.combinations(accesses, 2):
        unordered = epoch_a == epoch_b if a // GROUP == b // GROUP else not is_local
        if a != b and place_a == place_b and unordered and (kind_a != kind_b or kind_a == "write"):
            return True
    return False


@pytest.mark.parametrize("memory", ["shared", "tile"])
@pytest.mark.parametrize("wide_cells", [False, True])
def test_it_finds_a_race_exactly_when_there_is_one(kernel, findings, monkeypatch, memory, wide_cells):
    if wide_cells:
        monkeypatch.setattr(replay.Replay, "_stamps_per_group", lambda _, size: 1000 if size == 8 else 10)
    interpreter = kernel(INTERPRETER, f"-DPLACES={PLACES} -DMEMORY={memory}")
    random, verdicts = np.random.default_rng(1), []
    for _ in range(150):
        shape = ITEMS, 2 * ROUNDS
        busy = random.uniform(0.05, 0.4)
        actions = random.choice(6, shape, p=[1 - busy, *random.dirichlet([0.5] * 5) * busy])
        scripts = np.stack([actions, random.integers(PLACES - 1, size=shape)], axis=-1).astype(np.int32)
        fences = random.choice([1, 2, 3, 3, 3], ROUNDS).astype(np.int32)
        found = findings(interpreter, (ITEMS,), (GROUP,), scripts, fences, np.zeros(PLACES, np.int32), ROUNDS)
        verdicts.append(has_race(scripts, fences, memory == "tile"))
        assert bool(found) == verdicts[-1]
        assert all(
            race.kind == "data_race" and race.other_global_id not in (None, race.global_id) for race in found
        )
    assert 30 < sum(verdicts) < 120


def test_neighbouring_bytes_do_not_race(kernel):
    data = np.zeros(64, np.uint8)
    source = "kernel void k(global uchar *p) { p[get_global_id(0)] += 1; }"
    assert kernel(source).simulate((64,), (8,), data).findings == []
    assert (data == 1).all()


def test_a_byte_races_with_the_word_that_holds_it(kernel, findings):
    source = """kernel void k(global int *p) {
        if (get_global_id(0)) ((global uchar *)p)[2] = 1; else p[0] = 0;
    }"""
    [race] = findings(kernel(source), (2,), (1,), np.zeros(1, np.int32))
    assert (race.kind, race.byte_offset) == ("data_race", 2)


def test_overlapping_arguments_are_one_buffer(kernel, findings):
    shift = kernel(
        "kernel void k(global const int *a, global int *b) { b[get_global_id(0)] = a[get_global_id(0)] + 1; }"
    )
    data = np.zeros(9, np.int32)
    assert findings(shift, (9,), None, data, data) == []
    [race] = findings(shift, (8,), None, data[:8], data[1:])
    assert (race.argument, race.global_id, race.other_global_id) == ("a", (1,), (0,))


@pytest.mark.parametrize(("target", "kinds"), [("id", []), ("id / 2", ["data_race"])])
def test_an_output_written_twice_races_only_between_work_items(kernel, findings, target, kinds):
    source = "kernel void k(global int *out) { int id = get_global_id(0); out[AT] = -1; out[AT] = id; }"
    data = np.zeros(4, np.int32)
    assert (
        sorted({finding.kind for finding in findings(kernel(source.replace("AT", target)), (4,), None, data)})
        == kinds
    )
    assert data.tolist() == ([1, 3, 0, 0] if kinds else [0, 1, 2, 3])


def test_many_work_items_may_raise_one_flag_but_not_to_different_values(kernel, findings):
    flag = kernel(
        "kernel void k(global int *flag, int odd_one) { *flag = 1 + (get_global_id(0) == odd_one); }"
    )
    [note] = findings(flag, (64,), (8,), np.zeros(1, np.int32), -1)
    assert (note.kind, note.count) == ("duplicate_write", 63)
    race, note = findings(flag, (64,), (8,), np.zeros(1, np.int32), 63)
    assert (race.kind, race.global_id, note.count) == ("data_race", (63,), 62)


def test_a_kind_can_be_switched_off_for_a_run_or_a_line(kernel):
    source = """kernel void k(global int *p) {
        p[0] = get_global_id(0); COMMENT
    }"""
    arguments = (4,), None, np.zeros(1, np.int32)
    with pytest.raises(di.KernelFault):
        kernel(source.replace("COMMENT", "// dualimpl: ignore misaligned")).simulate(*arguments)
    assert kernel(source.replace("COMMENT", "")).simulate(*arguments, ignore=["data_race"]).findings == []
    assert (
        kernel(source.replace("COMMENT", "// dualimpl: ignore misaligned, data_race")).simulate(*arguments).ok
    )


def test_an_ignore_comment_hides_only_the_races_of_its_line(kernel, findings):
    source = """kernel void k(global int *a, global int *out) {
        int id = get_global_id(0);
        if (id == 0) a[0] = 7; // dualimpl: ignore data_race
        if (id > 0) a[id] = id;
        if (id > 0) out[id] = a[id - 1];
    }"""
    [race] = findings(kernel(source), (8,), (4,), np.zeros(8, np.int32), np.zeros(8, np.int32))
    assert (race.line, race.other_position.line, race.global_id, race.count) == (5, 4, (2,), 6)


@pytest.mark.parametrize("readers", ["1", "id == 0", "id == 3"])
def test_equal_stores_stay_a_note_when_a_read_races_with_them(kernel, findings, readers):
    source = f"""kernel void k(global int *flag, global int *out) {{
        int id = get_global_id(0);
        *flag = 7;
        if ({readers}) out[id] = *flag;
    }}"""
    race, note = findings(kernel(source), (4,), (4,), np.zeros(1, np.int32), np.zeros(4, np.int32))
    assert (race.kind, race.line, race.other_position.line) == ("data_race", 4, 3)
    assert (note.kind, note.line, note.count) == ("duplicate_write", 3, 3)


@pytest.mark.parametrize(
    ("statement", "groups", "barrier_helps", "in_lockstep"),
    [
        ("p[0] += id + 1;", 1, False, False),
        ("{ int old = p[0];\n p[0] = old + 1; }", 1, False, False),
        ("for (int i = 0; i < 3; i++) p[0] += 1;", 1, False, False),
        ("for (int i = 0; i < 3; i++) p[id + i] += 1;", 1, True, False),
        ("p[id] = p[id + 1] + 1;", 1, True, False),
        ("p[id] = p[id + 1] + 1;", 2, False, False),
        ("p[id] = p[id ^ 16] + 1;", 2, True, True),
        ("{ int first = p[63]; if (id == 63) p[63] = first + 1; }", 1, True, False),
    ],
)
def test_advice_fits_the_race(kernel, findings, statement, groups, barrier_helps, in_lockstep):
    source = f"kernel void k(global int *p) {{ int id = get_global_id(0); {statement} }}"
    races = findings(kernel(source), (64 * groups,), (64,), np.arange(200, dtype=np.int32))
    assert races
    for race in races:
        assert ("there is no barrier" in race.message) == barrier_helps
        assert ("no barrier can order" in race.message) != barrier_helps
        assert ("lockstep" in race.message) == in_lockstep


@pytest.mark.parametrize(
    ("type_", "written", "clean", "racing"),
    [
        ("int4", "w", "copy.x", "copy.w"),
        ("int4", "w", "(copy + copy.yzxx).y", "(copy + copy.yzwx).z"),
        ("Small", "b", "copy.a", "copy.b"),
        ("Small", "b", "first(copy)", "second(copy)"),
        ("Large", "b", "copy.a[7]", "copy.b"),
    ],
)
def test_the_unused_part_of_a_copy_does_not_race(kernel, findings, type_, written, clean, racing):
    source = f"""typedef struct {{ int a, b; }} Small; typedef struct {{ int a[40], b; }} Large;
    int first(Small s) {{ return s.a; }} int second(Small s) {{ return s.b; }}
    kernel void k(global int *data) {{
        global {type_} *p = (global {type_} *)data;
        {type_} copy = p[(get_global_id(0) + 1) % 4];
        p[get_global_id(0)].{written} = USED + 1;
    }}"""
    for used, kinds in (clean, set()), (racing, {"data_race"}):
        found = findings(kernel(source.replace("USED", used)), (4,), (2,), np.zeros(200, np.int32))
        assert {finding.kind for finding in found} == kinds


@pytest.mark.parametrize("groups", [1, 2])
def test_a_missing_flag_is_not_blamed_for_races_between_groups(kernel, findings, groups):
    source = """kernel void k(global int *p) {
        p[get_global_id(0)] = 1;
        barrier(CLK_LOCAL_MEM_FENCE);
        int first = p[0];
    }"""
    [race] = findings(kernel(source), (4 * groups,), (4,), np.zeros(8, np.int32))
    assert "lacks CLK_GLOBAL_MEM_FENCE" in race.message
    assert ("also races between work-groups" in race.message) == (groups > 1)
