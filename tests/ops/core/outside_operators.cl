#ifdef BROKEN
#error this build is refused
#endif
#ifndef T
#define T float
#endif

__kernel void argmax(__global const float *scores, __global int *out, int width)
{
    __global const float *row = scores + get_global_id(0) * width;
    int best = 0;
    for (int i = 1; i < width; ++i)
        best = row[i] > row[best] ? i : best;
    out[get_global_id(0)] = best;
}

__kernel void scale(__global const T *x, __global T *out, float factor)
{
    out[get_global_id(0)] = factor * x[get_global_id(0)];
}
