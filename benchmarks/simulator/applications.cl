// Longer kernels of the kinds that applications have: private tiles, loops that depend on data, scattered writes.

#define TILE 32
#define SHARE 4

kernel void register_product(global const float *a, global const float *b, global float *c, int n) {
    local float tile_a[TILE][TILE + 1], tile_b[TILE][TILE];
    int x = get_local_id(0), y = get_local_id(1), left = get_group_id(0) * TILE, top = get_group_id(1) * TILE;
    float sums[SHARE][SHARE];
    for (int i = 0; i < SHARE; i++)
        for (int j = 0; j < SHARE; j++) sums[i][j] = 0;
    for (int start = 0; start < n; start += TILE) {
        for (int at = y * 8 + x; at < TILE * TILE; at += 64) {
            tile_a[at / TILE][at % TILE] = a[(top + at / TILE) * n + start + at % TILE];
            tile_b[at / TILE][at % TILE] = b[(start + at / TILE) * n + left + at % TILE];
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int k = 0; k < TILE; k++)
            for (int i = 0; i < SHARE; i++)
                for (int j = 0; j < SHARE; j++) sums[i][j] += tile_a[y * SHARE + i][k] * tile_b[k][x * SHARE + j];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    for (int i = 0; i < SHARE; i++)
        for (int j = 0; j < SHARE; j++) c[(top + y * SHARE + i) * n + left + x * SHARE + j] = sums[i][j];
}

// The global size is rounded up, and one id is taken apart, as generated kernels do.
kernel void depthwise(global const float *in, global const float *taps, global float *out, int side, int count) {
    int id = get_global_id(0);
    if (id >= count) return;
    int x = id % side, y = id / side % side, channel = id / (side * side);
    float sum = 0;
    for (int dy = -1; dy <= 1; dy++)
        for (int dx = -1; dx <= 1; dx++)
            if (y + dy >= 0 && y + dy < side && x + dx >= 0 && x + dx < side)
                sum += in[(channel * side + y + dy) * side + x + dx] * taps[channel * 9 + dy * 3 + dx + 4];
    out[(channel * side + y) * side + x] = sum;
}

float group_sum(float value, local float *partial) {
    int lane = get_local_id(0);
    barrier(CLK_LOCAL_MEM_FENCE);
    partial[lane] = value;
    for (int reach = get_local_size(0) / 2; reach; reach /= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (lane < reach) partial[lane] += partial[lane + reach];
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    return partial[0];
}

kernel void layer_norm(global const float *in, global float *out, int width) {
    local float partial[64];
    in += get_group_id(0) * width, out += get_group_id(0) * width;
    float sum = 0, squares = 0;
    for (int i = get_local_id(0); i < width; i += 64) sum += in[i];
    float mean = group_sum(sum, partial) / width;
    for (int i = get_local_id(0); i < width; i += 64) squares += (in[i] - mean) * (in[i] - mean);
    float scale = rsqrt(group_sum(squares, partial) / width);
    for (int i = get_local_id(0); i < width; i += 64) out[i] = (in[i] - mean) * scale;
}

kernel void sparse_product(
    global const int *starts, global const int *columns, global const float *vector, global float *out) {
    int row = get_global_id(0);
    float sum = 0;
    for (int at = starts[row]; at < starts[row + 1]; at++) sum += vector[columns[at]];
    out[row] = sum;
}

kernel void bitonic_sort(global int *data) {
    local int keys[256];
    int lane = get_local_id(0);
    keys[lane] = data[get_global_id(0)];
    for (int size = 2; size <= 256; size <<= 1)
        for (int reach = size >> 1; reach; reach >>= 1) {
            barrier(CLK_LOCAL_MEM_FENCE);
            int mine = keys[lane], other = keys[lane ^ reach];
            barrier(CLK_LOCAL_MEM_FENCE);
            keys[lane] = !(lane & size) == !(lane & reach) ? min(mine, other) : max(mine, other);
        }
    data[get_global_id(0)] = keys[lane];
}

kernel void scatter(global const int *places, global const uchar *in, global uchar *out) {
    size_t i = get_global_id(0);
    out[places[i]] += in[i];
}

kernel void collatz(global int *steps) {
    ulong number = get_global_id(0) + 1;
    int count = 0;
    for (; number != 1; count++) number = number & 1 ? 3 * number + 1 : number / 2;
    steps[get_global_id(0)] = count;
}
