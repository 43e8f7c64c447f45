// How a tile's biases reach local memory. Each `member` of those who share them brings a pair.

// Their bits are fetched long before they are needed.
INLINE uint2 fetch_biases(__global const element *bias, Shape shape, int filter, uint member) {
    if (!bias || member >= FILTERS / 2) return 0;
    filter += 2 * member;
    __global const element *even = bias_of(bias, shape, filter), *odd = bias_of(bias, shape, filter + 1);
#ifdef F16
    return (uint2)(load_half(even, true), load_half(odd, true));
#else
    return as_uint2((float2)(*even, *odd));
#endif
}

INLINE void share_biases(__local float2 *biases, uint2 fetched, uint member) {
    uint2 bits = (uint2)(opaque(fetched.x), opaque(fetched.y));
    float2 pair = ELEMENT_BYTES == 2 ? (float2)(to_number(bits.x), to_number(bits.y)) : as_float2(bits);
    if (member < FILTERS / 2) biases[member] = pair;
}
