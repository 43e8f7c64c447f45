"""Hold your own kernel to your own NumPy reference, on one shape and then on many."""

import numpy as np

import dualimpl as di

SOURCE = """
__kernel void blur(__global const float *image, __global float *blurred, int height, int width)
{
    const int x = get_global_id(0), y = get_global_id(1);
    if (x >= width || y >= height)
        return;
    float sum = 0;
    for (int dy = -R; dy <= R; dy++)
        for (int dx = -R; dx <= R; dx++)
            sum += image[clamp(y + dy, 0, height - 1) * width + clamp(x + dx, 0, width - 1)];
    blurred[y * width + x] = sum / ((2 * R + 1) * (2 * R + 1));
}
"""
kernel = di.Kernel(SOURCE, "blur", options="-DR=2")


def reference(image):
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(image, 2, "edge"), (5, 5))
    return windows.mean(axis=(2, 3), dtype=np.float64)


def case(height, width):
    image = np.random.default_rng(0).random((height, width), np.float32)
    blurred = di.Out(np.empty_like(image), expect=reference(image), rtol=1e-5)
    whole_groups = (-(-width // 8) * 8, -(-height // 8) * 8)
    return kernel.check(whole_groups, (8, 8), image, blurred, height, width)


print(case(37, 53))
search = di.fuzz(case, height=range(1, 40), width=range(1, 40), examples=30)
print(search)
search.assert_ok()
