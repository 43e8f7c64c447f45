// Counts the wrong ones among a sample of a convolution's outputs. Strides count elements, in the order N, H, W, C.

#ifdef F16
#define ELEMENT half
#define LOAD(array, index) vload_half(index, array)
#else
#define ELEMENT float
#define LOAD(array, index) array[index]
#endif

__kernel void verify(__global const ELEMENT *x, __global const ELEMENT *weights, __global const ELEMENT *bias,
                     __global const ELEMENT *out, long4 extents, long4 x_strides, long4 out_strides, int channels,
                     __global int *wrong) {
    const long prime = 2654435761;  // Its multiples scatter the sample, which starts at the last output.
    long size = extents.x * extents.y * extents.z * extents.w, index = size - 1 - get_global_id(0) * prime % size;
    long4 at = index / (long4)(extents.y * extents.z * extents.w, extents.z * extents.w, extents.w, 1) % extents;
    long4 from = at * x_strides, to = at * out_strides;
    float sum = LOAD(bias, at.w);
    for (int channel = 0; channel < channels; channel++)
        sum += LOAD(x, from.x + from.y + from.z + channel * x_strides.w) * LOAD(weights, at.w * channels + channel);
    float tolerance = (fabs(sum) + sqrt((float)channels)) * (sizeof(ELEMENT) == 2 ? 1e-3f : 3e-5f);
    if (!(fabs(LOAD(out, to.x + to.y + to.z + to.w) - sum) <= tolerance)) atomic_inc(wrong);
}
