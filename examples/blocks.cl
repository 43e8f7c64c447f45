// Batch to space for NCHW. It is right for every square block, and has a bug on purpose.
__kernel void blocks(__global const int *input, __global int *output,
                     int batches, int channels, int block_h, int block_w)
{
    const int x = get_global_id(0), width = get_global_size(0) / block_w;
    const int y = get_global_id(1), height = get_global_size(1) / block_h;
    const int channel = get_global_id(2) % channels;
    const int batch = get_global_id(2) / channels;

    const int source = batch + ((y % block_h) * block_h + x % block_w) * batches;
    const int from = ((source * channels + channel) * height + y / block_h) * width + x / block_w;
    const int to = (get_global_id(2) * get_global_size(1) + y) * get_global_size(0) + x;
    output[to] = input[from];
}
