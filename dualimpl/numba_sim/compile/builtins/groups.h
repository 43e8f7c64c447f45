// What the functions of work-groups and sub-groups share. A sub-group's work-items are called its lanes.

// The simulator provides these. Each of the first four is a stop: compile/barriers.py explains them.
void __sim_group_call(ulong key), __sim_sub_group_call(ulong key), __sim_non_uniform_call(ulong key);
void __sim_sub_group_barrier(uint fence_flags, ulong key);
ulong __sim_item(void), __sim_item_count(void), __sim_sub_group_size(void), __sim_enqueued_size(uint);
ulong __sim_leader(void), __sim_group_stops(void);
ulong __sim_active0(void), __sim_active1(void), __sim_turns0(void), __sim_turns1(void);
ulong __sim_space(ulong pointer);
local void *__sim_exchange(uint value_size);
void __sim_start_copy(ulong target, ulong source, ulong count, ulong size, ulong stride, ulong event, ulong is_new);
void __sim_wait_for(ulong event), __sim_release_events(void);

#define LANES ((uint)__sim_sub_group_size())
#define LANE ((uint)__sim_item() & LANES - 1)

// After a stop, work-items run in the order of their ids. The first of those that go on is the leader.
#define IS_LEADER (__sim_item() == __sim_leader())

// Values pass between work-items through a hidden array in local memory: store, stop, load. A lane has two
// places there and uses them in turn, since it reaches its next call before later lanes have read this one's.
// SECOND is the distance to a like array for a second operand. Nothing ever writes the three places before it:
// each stands for a result that is undefined, and checks/missing_lanes.py words them.
enum { MOST_LANES = 128, RESULT = 2 * MOST_LANES, GROUP_RESULT, MISSING, EMPTY_BALLOT, PARTIAL_BLOCK, SECOND };
#define EXCHANGE(Type) ((local Type *)__sim_exchange(sizeof(Type)))

HELPER uint bit_of(ulong low, ulong high, uint lane) { return (lane < 64 ? low : high) >> lane & 1; }
HELPER uint turn_of(uint lane) { return bit_of(__sim_turns0(), __sim_turns1(), lane); }

// Whether a lane has just passed the stop too.
HELPER bool is_active(uint lane) { return lane < MOST_LANES & bit_of(__sim_active0(), __sim_active1(), lane); }

// Before a stop, where this lane stores. After it, where any lane did.
HELPER uint own_place(void) { return turn_of(LANE) * MOST_LANES + LANE; }
HELPER uint place_of(uint lane) {
    uint place = (turn_of(lane) ^ 1) * MOST_LANES + lane;
    return is_active(lane) ? place : MISSING;
}

// Intel's block functions are undefined in a partial sub-group.
#define IF_WHOLE_SUB_GROUP(Type, value) (is_active(LANES - 1) ? (value) : EXCHANGE(Type)[PARTIAL_BLOCK])

// A ballot, which has a bit for each lane, with those of the lanes before `end` set.
HELPER uint4 lanes_before(uint end) {
    int4 counts = (int)end - (int4)(0, 32, 64, 96);
    return counts >= 32 ? (uint4)~0u : ((uint4)1 << as_uint4(MAX(counts, (int4)0))) - 1;
}

HELPER uint count_lanes(uint4 ballot) {
    uint4 counts = __builtin_elementwise_popcount(ballot);
    return counts.x + counts.y + counts.z + counts.w;
}

HELPER uint lowest_lane(uint4 ballot) {
    ulong2 halves = as_ulong2(ballot);
    if (!(halves.x | halves.y)) return EXCHANGE(uint)[EMPTY_BALLOT];
    return halves.x ? __builtin_ctzl(halves.x) : 64 + __builtin_ctzl(halves.y);
}

HELPER uint highest_lane(uint4 ballot) {
    ulong2 halves = as_ulong2(ballot);
    if (!(halves.x | halves.y)) return EXCHANGE(uint)[EMPTY_BALLOT];
    return halves.y ? 127 - __builtin_clzl(halves.y) : 63 - __builtin_clzl(halves.x);
}
