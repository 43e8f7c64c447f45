#include "scaled.h"
kernel void shift(global const int *src, global int *dst, int by) {
    dst[get_global_id(0)] = scaled(src, get_global_id(0) + by);
}
