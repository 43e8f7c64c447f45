// Kernels of different kinds, written as their authors would, with no thought for the simulator.

kernel void saxpy(global const float *x, global float *y, float a, int n) {
    int i = get_global_id(0);
    if (i < n) y[i] = a * x[i] + y[i];
}

kernel void gather(global const float *table, global const int *indices, global float *out) {
    size_t i = get_global_id(0);
    out[i] = table[indices[i]];
}

kernel void depth_to_space(global const float *in, global float *out, int width, int height, int block) {
    int x = get_global_id(0), y = get_global_id(1);
    int plane = y % block * block + x % block;
    out[y * width + x] = in[(plane * (height / block) + y / block) * (width / block) + x / block];
}

kernel void box_blur(global const uchar *in, global uchar *out, int width, int height) {
    int x = get_global_id(0), y = get_global_id(1), sum = 0;
    for (int dy = -1; dy <= 1; dy++)
        for (int dx = -1; dx <= 1; dx++)
            sum += in[clamp(y + dy, 0, height - 1) * width + clamp(x + dx, 0, width - 1)];
    out[y * width + x] = sum / 9;
}

kernel void invert_bytes(global const uchar *in, global uchar *out) {
    vstore16(~vload16(get_global_id(0), in), get_global_id(0), out);
}

kernel void row_dot(global const float4 *matrix, global const float4 *vector, global float *out, int columns) {
    int row = get_global_id(0);
    float4 sum = 0;
    for (int column = 0; column < columns; column++) sum += matrix[row * columns + column] * vector[column];
    out[row] = sum.x + sum.y + sum.z + sum.w;
}

kernel void tiled_product(global const float *a, global const float *b, global float *c, int n) {
    local float tile_a[16][16], tile_b[16][16];
    int x = get_local_id(0), y = get_local_id(1), column = get_global_id(0), row = get_global_id(1);
    float sum = 0;
    for (int start = 0; start < n; start += 16) {
        tile_a[y][x] = a[row * n + start + x];
        tile_b[y][x] = b[(start + y) * n + column];
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int k = 0; k < 16; k++) sum += tile_a[y][k] * tile_b[k][x];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    c[row * n + column] = sum;
}

kernel void tiled_transpose(global const float *in, global float *out, int n) {
    local float tile[16][17];
    int x = get_local_id(0), y = get_local_id(1), left = get_group_id(0) * 16, top = get_group_id(1) * 16;
    tile[y][x] = in[(top + y) * n + left + x];
    barrier(CLK_LOCAL_MEM_FENCE);
    out[(left + y) * n + top + x] = tile[x][y];
}

kernel void tree_sum(global const int *in, global int *sums, local int *partial) {
    int lane = get_local_id(0);
    partial[lane] = in[get_global_id(0)];
    for (int reach = get_local_size(0) / 2; reach > 0; reach >>= 1) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (lane < reach) partial[lane] += partial[lane + reach];
    }
    if (lane == 0) sums[get_group_id(0)] = partial[0];
}

kernel void prefix_sum(global int *data, local int *scan) {
    int lane = get_local_id(0);
    scan[lane] = data[get_global_id(0)];
    for (int reach = 1; reach < get_local_size(0); reach *= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        int left = lane >= reach ? scan[lane - reach] : 0;
        barrier(CLK_LOCAL_MEM_FENCE);
        scan[lane] += left;
    }
    data[get_global_id(0)] = scan[lane];
}

kernel void histogram(global const uchar *in, global int *bins) {
    atomic_inc(&bins[in[get_global_id(0)]]);
}

kernel void local_histogram(global const uchar *in, global int *bins) {
    local int mine[256];
    int lane = get_local_id(0);
    mine[lane] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int i = 0; i < 8; i++) atomic_inc(&mine[in[get_group_id(0) * 2048 + i * 256 + lane]]);
    barrier(CLK_LOCAL_MEM_FENCE);
    atomic_add(&bins[lane], mine[lane]);
}

kernel void median_of_five(global const float *in, global float *out) {
    float window[5];
    int at = get_global_id(0);
    for (int i = 0; i < 5; i++) window[i] = in[at + i];
    for (int i = 0; i < 3; i++)
        for (int j = i + 1; j < 5; j++) {
            float low = fmin(window[i], window[j]);
            window[j] = fmax(window[i], window[j]);
            window[i] = low;
        }
    out[at] = window[2];
}

kernel void softplus(global const float *in, global float *out) {
    size_t i = get_global_id(0);
    out[i] = log(1.0f + exp(in[i]));
}
