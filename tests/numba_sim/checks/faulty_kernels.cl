// Each kernel is wrong with -DBUG=1 and right with -DBUG=0. Its finding is on the line that names it.
#define ID ((int)get_global_id(0))
#define LID ((int)get_local_id(0))
#define PICK(wrong, right) (BUG ? (wrong) : (right))

kernel void past_the_end(global const int *in, global int *out) {
    out[ID] = in[ID + BUG]; // past_the_end
}

kernel void before_the_start(global const int *in, global int *out) {
    out[ID] = in[ID - BUG]; // before_the_start
}

kernel void discarded_load(global const int *in, global int *out) {
    int unused = in[ID + 100 * BUG]; // discarded_load
    out[ID] = 0;
}

kernel void vector_tail(global const int *in, global int *out) {
    out[ID] = vload4(0, in + min(ID, PICK(13, 12))).x; // vector_tail
}

kernel void local_overrun(global const int *in, global int *out) {
    local int tile[8];
    tile[LID + BUG] = in[ID]; // local_overrun
    out[ID] = 0;
}

kernel void private_overrun(global const int *in, global int *out) {
    int window[3] = {1, 2, 3};
    out[ID] = window[ID % (3 + BUG)]; // private_overrun
}

kernel void constant_private_overrun(global const int *in, global int *out) {
    int pair[2] = {1, 2}, *p = pair;
    out[ID] = p[1 + BUG]; // constant_private_overrun
}

constant int table[4] = {1, 2, 3, 4};

kernel void constant_overrun(global const int *in, global int *out) {
    out[ID] = table[ID % (4 + BUG)]; // constant_overrun
}

kernel void inner_axis(global const int *in, global int *out) {
    int grid[4][4] = {{0}};
    out[ID] = grid[1][ID % (4 + BUG)]; // inner_axis
}

kernel void either_buffer(global const int *in, global int *out) {
    global const int *rows[2] = {in, in + 8};
    out[ID] = rows[ID / 8][ID % 8 + BUG * (ID / 8)]; // either_buffer
}

kernel void null_pointer(global const int *in, global int *out) {
    out[ID] = *(ID == 3 && BUG ? 0 : in); // null_pointer
}

typedef struct { int values[4]; } Quad;
typedef struct { int values[40]; } Large;

kernel void struct_copy(global const int *in, global int *out) {
    Quad quad = ((global const Quad *)in)[ID % (4 + BUG)]; // struct_copy
    out[ID] = quad.values[0];
}

kernel void large_struct_copy(global const int *in, global int *out) {
    Large mine = {{0}};
    if (BUG) mine = *(global const Large *)in; // large_struct_copy
    out[ID] = mine.values[ID];
}

kernel void unaligned_vector(global const int *in, global int *out) {
    out[ID] = (*(global const int4 *)(in + PICK(1, 4)) + 1).x; // unaligned_vector
}

kernel void writes_its_input(global int *in, global int *out) {
    out[ID] = 0;
    if (BUG) in[ID] = 1; // writes_its_input
}

kernel void same_element(global const int *in, global int *out) {
    out[ID] = 0 * in[0];
    barrier(CLK_GLOBAL_MEM_FENCE);
    out[PICK(ID & ~1, ID)] = ID; // same_element
}

kernel void other_group(global const int *in, global int *out) {
    out[ID] = 1; // other_group's other
    barrier(CLK_GLOBAL_MEM_FENCE);
    int seen = out[PICK(0, ID - LID)]; // other_group
}

kernel void missing_barrier(global const int *in, global int *out) {
    local int tile[8];
    tile[LID] = in[ID]; // missing_barrier's other
    if (!BUG) barrier(CLK_LOCAL_MEM_FENCE);
    out[ID] = tile[LID / 2]; // missing_barrier
}

kernel void wrong_fence(global const int *in, global int *out) {
    local int tile[8];
    tile[LID] = in[ID]; // wrong_fence's other
    barrier(PICK(CLK_GLOBAL_MEM_FENCE, CLK_LOCAL_MEM_FENCE));
    out[ID] = tile[7 - LID]; // wrong_fence
}

kernel void overwritten_tile(global const int *in, global int *out) {
    local int tile[8];
    tile[LID] = in[ID];
    barrier(CLK_LOCAL_MEM_FENCE);
    out[ID] = tile[7]; // overwritten_tile's other
    if (!BUG) barrier(CLK_LOCAL_MEM_FENCE);
    tile[LID] = 0; // overwritten_tile
}

kernel void half_atomic(global const int *in, global int *out) {
    local int total;
    if (!LID) total = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (LID < 7) atomic_inc(&total); // half_atomic's other
    if (!BUG) barrier(CLK_LOCAL_MEM_FENCE);
    out[ID] = LID == 7 ? total : 0; // half_atomic
}

kernel void elected_reader(global const int *in, global int *out) {
    local int winner;
    if (!LID) winner = -1;
    barrier(CLK_LOCAL_MEM_FENCE);
    out[ID] = atomic_cmpxchg(&winner, -1, LID) < 0 ? winner : 0; // elected_reader's other
    if (LID == 7 && BUG) winner = 0; // elected_reader
}

kernel void shared_lane(global const int *in, global int *out) {
    global int2 *pair = (global int2 *)out + ID / 2;
    if (ID % 2 == 0) pair->x = 1; // shared_lane's other
    if (ID % 2) pair->y = 2;
    if (ID % 2 && BUG) pair->x = 3; // shared_lane
}

kernel void same_value(global const int *in, global int *out) {
    if (ID < 4 + BUG) vstore4((int4)7, 0, out + min(ID * 4, 12)); // same_value
}

kernel void early_return(global const int *in, global int *out) {
    out[ID] = 0;
    if (LID == 5 && BUG) return;
    barrier(CLK_LOCAL_MEM_FENCE); // early_return
}

kernel void two_barriers(global const int *in, global int *out) {
    out[ID] = 0;
    if (PICK(LID < 2, ID < 8)) barrier(CLK_LOCAL_MEM_FENCE); // two_barriers
    else barrier(CLK_LOCAL_MEM_FENCE); // two_barriers's other
}

kernel void zero_divisor(global const int *in, global int *out) {
    out[ID] = 100 / (in[ID] - PICK(5, -1)); // zero_divisor
}

kernel void zero_lane(global const int *in, global int *out) {
    out[ID] = ((uint2)9 % (uint2)(1, ID + 1 - BUG)).x; // zero_lane
}

kernel void smallest_by_minus_one(global const int *in, global int *out) {
    out[ID] = (INT_MIN + ID + 1 - BUG) / -1; // smallest_by_minus_one
}

kernel void signed_product(global const int *in, global int *out) {
    int rows = 4456448 + ID;
    out[ID] = PICK((long)(rows * 1024), (long)rows * 1024) >> 8; // signed_product
}

kernel void skips_one(global const int *in, global int *out) {
    if (ID != 9 || !BUG) out[ID] = 0; // skips_one
}

kernel void accumulates_into_output(global const int *in, global int *out) {
    if (!BUG) out[ID] = 0;
    out[ID] += in[ID]; // accumulates_into_output
}

kernel void unset_variable(global const int *in, global int *out) {
    int sum;
    if (ID != 4 || !BUG) sum = 0;
    out[ID] = sum > 0; // unset_variable
}

kernel void unset_lane(global const int *in, global int *out) {
    int4 v;
    v.xz = (int2)(1, 2);
    out[ID] = PICK(v.y, v.z); // unset_lane
}

kernel void unset_in_later_round(global const int *in, global int *out) {
    for (int round = 0; round < 2; round++) {
        int pair[2];
        if (round == 0 || !BUG) pair[ID % 2] = 1;
        out[ID] = pair[ID % 2]; // unset_in_later_round
    }
}

kernel void unset_neighbours(global const int *in, global int *out) {
    local int tile[10];
    tile[LID] = 1;
    barrier(CLK_LOCAL_MEM_FENCE);
    int slope = 0;
    for (int i = 0; i < 2; i++) slope = tile[PICK(8, 6) + i] - slope; // unset_neighbours
    out[ID] = slope;
}

kernel void unset_local(global const int *in, global int *out) {
    local int tile[9];
    int harmless[2];
    tile[LID] = 1;
    barrier(CLK_LOCAL_MEM_FENCE);
    int next = tile[LID + 1]; // unset_local
    int unused = harmless[LID % 2];
    out[ID] = LID < 7 + BUG ? next : 0;
}

int sign_of(int x) {
    if (x > 0 || !BUG) return 1;
} // no_return

kernel void no_return(global const int *in, global int *out) {
    out[ID] = sign_of(ID);
}

kernel void endless(global const int *in, global int *out) {
    for (uchar i = 0; i < 255 + BUG; i++) out[ID] = i; // endless
}

kernel void endless_with_barrier(global const int *in, global int *out) {
    out[ID] = 0;
    while (in[0] < BUG) barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE); // endless_with_barrier
}
