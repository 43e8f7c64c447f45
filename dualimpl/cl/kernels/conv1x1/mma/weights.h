// How a pipeline brings the weights into local memory. Filters and channels past the end read as zero.

#define WEIGHT_PASSES PASSES(FILTERS, 4)

#ifdef F32
// Tensor cores take 11 bits of a float, so each is split in two, by Veltkamp's method, and multiplied in three
// parts. The split also scales by 2^23, which keeps the low part of the smallest floats from underflow. What
// overflows instead, and whatever meets an infinity or NaN, comes out non-finite and is summed again by `resum_band`.
#define SCALE 0x1p23f

typedef struct {
    uint4 high, low;
} Split;

INLINE Split split(uint4 bits) {
    float4 whole = as_float4(bits);
    float4 high = fma(whole, (float4)(-0x1p13f * SCALE), whole * ((0x1p13f + 1) * SCALE));
    return (Split){as_uint4(high), as_uint4(fma(whole, (float4)SCALE, -high))};
}
#else
#define SCALE 1.0f
#endif

// In NHWC, a build for narrow copies of x is for an odd number of channels, so its weights are narrow too.
#define HAS_WIDE_WEIGHTS (COLUMNS_ARE_PIXELS || X_BYTES == 16)

INLINE bool has_wide_weights(Shape shape) { return HAS_WIDE_WEIGHTS && shape.weights_bytes == 16; }

// Where a build has both, narrow copies must not take registers from the wide ones.
INLINE Share weights_share(int bytes) {
    uint member = bytes < 16 && HAS_WIDE_WEIGHTS ? opaque(pipeline_member()) : pipeline_member();
    return share_of(FILTERS, bytes, false, member);
}

INLINE void copy_weights(__local uchar *stage, __global const element *weights, Shape shape, int filter, int channel,
                         int bytes, bool through_l1) {
    Share share = weights_share(bytes);
    filter += share.line, channel += share.byte / ELEMENT_BYTES;
    int remaining = channel < shape.channels ? shape.filters - filter : 0;
    weights += shape.weights_start + filter_offset(shape, filter);
    weights += channel * (bytes > ELEMENT_BYTES ? 1 : shape.weights_channel);
    UNROLL EACH_PASS(share, WEIGHT_PASSES) {
        if (takes_part(share, pass))
            copy_async(stage, share_offset(share, pass), weights, bytes, pass * share.spacing < remaining, through_l1);
        weights = advanced(weights, (long)share.spacing * shape.weights_filter);
    }
}

// No asynchronous copy is as narrow as a half. So halves pass through registers, in pairs, some passes at a time.
INLINE void load_halves(__local uchar *stage, __global const element *weights, Shape shape, int filter, int channel) {
#define PASSES_AT_ONCE (STATIONARY ? WEIGHT_PASSES : 8)
    Share share = weights_share(4);
    filter += share.line, channel += share.byte / ELEMENT_BYTES;
    weights += shape.weights_start + channel * shape.weights_channel;
    ROLLED for (int first = 0; first < WEIGHT_PASSES; first += PASSES_AT_ONCE) {
        uint even[PASSES_AT_ONCE], odd[PASSES_AT_ONCE];
        UNROLL for (int n = 0; n < PASSES_AT_ONCE; n++) {
            __global const element *from = weights + filter_offset(shape, filter + (first + n) * share.spacing);
            even[n] = load_half(from, channel < shape.channels);
            odd[n] = load_half(from + shape.weights_channel, channel + 1 < shape.channels);
        }
        UNROLL for (int n = 0; n < PASSES_AT_ONCE; n++)
            if (takes_part(share, first + n))
                *(__local uint *)(stage + share_offset(share, first + n)) = join_halves(even[n], odd[n]);
    }
}

INLINE void read_weights(__local uchar *stage, __global const element *weights, Shape shape, int filter, int channel) {
    // Many work-groups read the same weights. Where their lines straddle the L2 cache's, it needs the L1's help.
    bool through_l1 = !PERSISTENT && shape.weights_filter % (64 / ELEMENT_BYTES);
    if (has_wide_weights(shape) && !through_l1) copy_weights(stage, weights, shape, filter, channel, 16, false);
    else if (has_wide_weights(shape)) copy_weights(stage, weights, shape, filter, channel, 16, true);
    else if (ELEMENT_BYTES == 2 && shape.weights_bytes == 2) load_halves(stage, weights, shape, filter, channel);
    else copy_weights(stage, weights, shape, filter, channel, 4, true);
}

// The pipelines take the steps in turn.
INLINE void read_all_weights(__local uchar *stages, __global const element *weights, Shape shape, int filter) {
    ROLLED for (int step = own_pipeline(); step * DEPTH < shape.channels; step += PIPELINES)
        read_weights(stages + step * WEIGHT_STAGE_BYTES, weights, shape, filter, step * DEPTH);
    commit_copies();
}

// A work-item splits the weights that it copied itself, which takes no barrier.
INLINE void split_weights(__local uchar *stage, Shape shape) {
#if WEIGHT_PARTS == 2
    if (has_wide_weights(shape)) {
        Share share = weights_share(16);
        UNROLL EACH_PASS(share, WEIGHT_PASSES) if (takes_part(share, pass)) {
            __local uint4 *at = (__local uint4 *)(stage + share_offset(share, pass));
            Split parts = split(*at);
            at[0] = parts.high, at[WEIGHT_LINES_BYTES / 16] = parts.low;
        }
    } else {
        Share share = weights_share(4);
        UNROLL EACH_PASS(share, WEIGHT_PASSES) if (takes_part(share, pass)) {
            __local uint *at = (__local uint *)(stage + share_offset(share, pass));
            Split parts = split((uint4)*at);
            at[0] = parts.high.x, at[WEIGHT_LINES_BYTES / 4] = parts.low.x;
        }
    }
#endif
}
