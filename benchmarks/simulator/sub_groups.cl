// Each kernel does its work with sub-group functions, or with -DTWIN in local memory between group barriers.

#ifdef TWIN
#define WAIT barrier(CLK_LOCAL_MEM_FENCE)
#else
#define WAIT sub_group_barrier(CLK_LOCAL_MEM_FENCE)
#endif

// The sum over each run of 32 work-items, for the first of them.
int sum_through_memory(local int *tile, int value) {
    int own = get_local_id(0);
    tile[own] = value;
    for (int reach = 16; reach; reach /= 2) {
        WAIT;
        if (own % 32 < reach) tile[own] += tile[own + reach];
    }
    return tile[own];
}

void store_sum(global int *sums, int sum) {
    if (get_local_id(0) % 32 == 0) sums[get_global_id(0) / 32] = sum;
}

kernel void barriers(global const int *data, global int *sums, local int *tile) {
    store_sum(sums, sum_through_memory(tile, data[get_global_id(0)]));
}

kernel void shuffles(global const int *data, global int *sums, local int *tile) {
    int sum = data[get_global_id(0)];
#ifdef TWIN
    sum = sum_through_memory(tile, sum);
#else
    for (int reach = 16; reach; reach /= 2) sum += sub_group_shuffle_xor(sum, reach);
#endif
    store_sum(sums, sum);
}

kernel void reduction(global const int *data, global int *sums, local int *tile) {
#ifdef TWIN
    store_sum(sums, sum_through_memory(tile, data[get_global_id(0)]));
#else
    store_sum(sums, sub_group_reduce_add(data[get_global_id(0)]));
#endif
}

// The last lanes add values from beyond the sub-group, which are undefined but never used.
kernel void shuffles_down(global const int *data, global int *sums, local int *tile) {
    int sum = data[get_global_id(0)];
#ifdef TWIN
    sum = sum_through_memory(tile, sum);
#else
    for (int reach = 16; reach; reach /= 2) sum += sub_group_shuffle_down(sum, reach);
#endif
    store_sum(sums, sum);
}
