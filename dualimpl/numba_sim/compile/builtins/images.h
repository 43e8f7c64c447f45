// Reading and writing images, by the formulas of the OpenCL C specification.
//
// Pixels are ordinary global memory, so every check sees them. These functions are compiled for one format
// and one sampler at a time, and so all but a few of their branches fold away.
//
// A color is a float4. For an image of plain integers, it holds their bits.

typedef struct {
    global uchar *data;
    int rank;        // the number of coordinates
    bool is_array;   // the last coordinate picks a layer
    bool is_shared;  // another argument is the same image
    int order, type, channels, channel_bytes;
} Image;

// The simulator provides these. checks/images.py words the faults.
__attribute__((const)) long __sim_image_extent(global uchar *image, int axis);
__attribute__((const)) long __sim_image_pitch(global uchar *image, int axis);
void __sim_outside_image(global uchar *image, int is_write, int x, int y, int z);
void __sim_invalid_image_access(global uchar *image, int is_write, int reason);

#define FLOOR __builtin_elementwise_floor
#define RINT __builtin_elementwise_rint
#define CLAMP(x, least, most) MIN(MAX(x, least), most)
#define TO(To, x) __builtin_convertvector(x, To)
#define FAR 0x1p30f  // a coordinate that is outside any image, and still fits an int
#define ADDRESSING(sampler) ((sampler) & 0xE)
#define WRAPS(sampler) (ADDRESSING(sampler) >= CLK_ADDRESS_REPEAT)

// Formats

HELPER bool is_signed(Image image) { return image.type >= CLK_SIGNED_INT8 && image.type <= CLK_SIGNED_INT32; }
HELPER bool is_unsigned(Image image) { return image.type >= CLK_UNSIGNED_INT8 && image.type <= CLK_UNSIGNED_INT32; }
HELPER bool is_real(Image image) { return !is_signed(image) && !is_unsigned(image); }

// One access for the whole pixel, aligned as a single channel is.
#define CHANNEL_ACCESS(T)                                                       \
    typedef T##2 T##_pair __attribute__((aligned(sizeof(T))));                  \
    typedef T##4 T##_quad __attribute__((aligned(sizeof(T))));                  \
    HELPER T##4 load_##T(global uchar *pixel, int channels) {                   \
        if (channels == 1) return (T##4)(*(global T *)pixel, 0, 0, 0);          \
        if (channels == 2) return (T##4)(*(global T##_pair *)pixel, 0, 0);      \
        return *(global T##_quad *)pixel;                                       \
    }                                                                           \
    HELPER void store_##T(global uchar *pixel, int channels, T##4 values) {     \
        if (channels == 1) *(global T *)pixel = values.x;                       \
        else if (channels == 2) *(global T##_pair *)pixel = values.xy;          \
        else *(global T##_quad *)pixel = values;                                \
    }
CHANNEL_ACCESS(char)
CHANNEL_ACCESS(uchar)
CHANNEL_ACCESS(short)
CHANNEL_ACCESS(ushort)
CHANNEL_ACCESS(int)
CHANNEL_ACCESS(half)
CHANNEL_ACCESS(float)

HELPER float4 load_channels(Image image, global uchar *pixel) {
    int count = image.channels;
    switch (image.type) {
    case CLK_SNORM_INT8: return MAX(TO(float4, load_char(pixel, count)) / 127.0f, (float4)-1);
    case CLK_SNORM_INT16: return MAX(TO(float4, load_short(pixel, count)) / 32767.0f, (float4)-1);
    case CLK_UNORM_INT8: return TO(float4, load_uchar(pixel, count)) / 255.0f;
    case CLK_UNORM_INT16: return TO(float4, load_ushort(pixel, count)) / 65535.0f;
    case CLK_SIGNED_INT8: return as_float4(TO(int4, load_char(pixel, count)));
    case CLK_SIGNED_INT16: return as_float4(TO(int4, load_short(pixel, count)));
    case CLK_UNSIGNED_INT8: return as_float4(TO(int4, load_uchar(pixel, count)));
    case CLK_UNSIGNED_INT16: return as_float4(TO(int4, load_ushort(pixel, count)));
    case CLK_HALF_FLOAT: return TO(float4, load_half(pixel, count));
    case CLK_FLOAT: return load_float(pixel, count);
    default: return as_float4(load_int(pixel, count));
    }
}

// The nearest whole number to `values * most` from `least` to `most`. NaN gives 0.
HELPER float4 quantized(float4 values, float least, float most) {
    return values == values ? RINT(CLAMP(values * most, (float4)least, (float4)most)) : 0;
}

HELPER int4 saturated(float4 bits, int most) { return CLAMP(as_int4(bits), (int4)(-most - 1), (int4)most); }

HELPER void store_channels(Image image, global uchar *pixel, float4 values) {
    int count = image.channels;
    switch (image.type) {
    case CLK_SNORM_INT8: return store_char(pixel, count, TO(char4, quantized(values, -128, 127)));
    case CLK_SNORM_INT16: return store_short(pixel, count, TO(short4, quantized(values, -32768, 32767)));
    case CLK_UNORM_INT8: return store_uchar(pixel, count, TO(uchar4, quantized(values, 0, 255)));
    case CLK_UNORM_INT16: return store_ushort(pixel, count, TO(ushort4, quantized(values, 0, 65535)));
    case CLK_SIGNED_INT8: return store_char(pixel, count, TO(char4, saturated(values, 127)));
    case CLK_SIGNED_INT16: return store_short(pixel, count, TO(short4, saturated(values, 32767)));
    case CLK_UNSIGNED_INT8: return store_uchar(pixel, count, TO(uchar4, MIN(as_uint4(values), (uint4)255)));
    case CLK_UNSIGNED_INT16: return store_ushort(pixel, count, TO(ushort4, MIN(as_uint4(values), (uint4)65535)));
    case CLK_HALF_FLOAT: return store_half(pixel, count, TO(half4, values));
    case CLK_FLOAT: return store_float(pixel, count, values);
    default: return store_int(pixel, count, as_int4(values));
    }
}

HELPER float from_srgb(float c) { return c <= 0.04045f ? c / 12.92f : (float)LIBM(pow)((c + 0.055) / 1.055, 2.4); }
HELPER float to_srgb(float c) { return c >= 0.0031308f ? (float)(1.055 * LIBM(pow)(c, 1 / 2.4) - 0.055) : 12.92f * c; }

// A channel that the image lacks is 0, or 1 if it is alpha. So channels of 0 give the border color.
HELPER float4 color_of(Image image, float4 channels) {
    float one = is_real(image) ? 1.0f : as_float(1);
    switch (image.order) {
    case CLK_R:
    case CLK_DEPTH: return (float4)(channels.x, 0, 0, one);
    case CLK_A: return (float4)(0, 0, 0, channels.x);
    case CLK_RG: return (float4)(channels.xy, 0, one);
    case CLK_RA: return (float4)(channels.x, 0, 0, channels.y);
    case CLK_BGRA: return channels.zyxw;
    case CLK_ARGB: return channels.yzwx;
    case CLK_INTENSITY: return channels.xxxx;
    case CLK_LUMINANCE: return (float4)(channels.xxx, one);
    case CLK_sRGBA: return (float4)(from_srgb(channels.x), from_srgb(channels.y), from_srgb(channels.z), channels.w);
    default: return channels;
    }
}

HELPER float4 channels_of(Image image, float4 color) {
    switch (image.order) {
    case CLK_A: return color.wwww;
    case CLK_RA: return color.xwww;
    case CLK_BGRA: return color.zyxw;
    case CLK_ARGB: return color.wxyz;
    case CLK_sRGBA: return (float4)(to_srgb(color.x), to_srgb(color.y), to_srgb(color.z), color.w);
    default: return color;
    }
}

// Pixels. A coordinate that the image does not have is 0.

HELPER int extent(Image image, int axis) { return axis < image.rank ? __sim_image_extent(image.data, axis) : 1; }

HELPER bool is_inside(Image image, int4 at) {
    return ((uint)at.x < extent(image, 0)) & ((uint)at.y < extent(image, 1)) & ((uint)at.z < extent(image, 2));
}

HELPER global uchar *address_of(Image image, int4 at) {
    long offset = (long)at.x * image.channels * image.channel_bytes;
    if (image.rank > 1) offset += at.y * __sim_image_pitch(image.data, 1);
    if (image.rank > 2) offset += at.z * __sim_image_pitch(image.data, 2);
    return image.data + offset;
}

HELPER float4 color_at(Image image, int4 at) { return color_of(image, load_channels(image, address_of(image, at))); }

// The other addressing modes have already moved `at` inside.
HELPER float4 pixel_at(Image image, int sampler, int4 at) {
    bool may_be_outside = ADDRESSING(sampler) == CLK_ADDRESS_NONE || ADDRESSING(sampler) == CLK_ADDRESS_CLAMP;
    if (!may_be_outside || is_inside(image, at))
        return color_at(image, at);
    if (ADDRESSING(sampler) == CLK_ADDRESS_NONE)
        __sim_outside_image(image.data, false, at.x, at.y, at.z);
    return color_of(image, 0);
}

// Addressing

HELPER bool is_layer(Image image, int axis) { return image.is_array && axis == image.rank - 1; }

HELPER int addressed(Image image, int sampler, int axis, int index) {
    int size = extent(image, axis), mode = ADDRESSING(sampler);
    if (axis >= image.rank)
        return 0;
    if (is_layer(image, axis) || mode == CLK_ADDRESS_CLAMP_TO_EDGE || mode == CLK_ADDRESS_MIRRORED_REPEAT)
        return CLAMP(index, 0, size - 1);
    if (mode == CLK_ADDRESS_REPEAT)  // `unnormalized` leaves an index at most one outside
        return index < 0 ? size - 1 : index >= size ? 0 : index;
    return index;
}

HELPER int4 all_addressed(Image image, int sampler, int4 at) {
    return (int4)(addressed(image, sampler, 0, at.x), addressed(image, sampler, 1, at.y),
                  addressed(image, sampler, 2, at.z), 0);
}

// A coordinate in pixels, measured so that its floor is the first pixel that the filter takes.
HELPER float unnormalized(Image image, int sampler, int axis, float s) {
    if (axis >= image.rank)
        return 0;
    if (is_layer(image, axis))
        return RINT(s);
    if (ADDRESSING(sampler) == CLK_ADDRESS_REPEAT)
        s -= FLOOR(s);
    if (ADDRESSING(sampler) == CLK_ADDRESS_MIRRORED_REPEAT)
        s = ABS(s - 2 * RINT(s / 2));
    if (sampler & CLK_NORMALIZED_COORDS_TRUE)
        s *= extent(image, axis);
    return sampler & CLK_FILTER_LINEAR ? s - 0.5f : s;
}

// A cast would cost more, since the simulator makes every cast saturate.
HELPER int4 indices_below(float u, float v, float w) {
    return (int4)(__builtin_lrintf(FLOOR(u)), __builtin_lrintf(FLOOR(v)), __builtin_lrintf(FLOOR(w)), 0);
}

// Floats that are not negative sort as their bits do, and the bits of all others are larger.
HELPER bool lies_inside(Image image, int axis, float u) { return as_uint(u) < as_uint((float)extent(image, axis)); }

// A pixel whose weight is 0 is not read, so the center of an image's last pixel is still inside it.
HELPER float4 interpolated(Image image, int sampler, int4 first, float4 fraction) {
    float4 sum = 0;
#pragma unroll
    for (int corner = 0; corner < 1 << (image.rank - image.is_array); corner++) {
        int4 step = (int4)(corner & 1, corner >> 1 & 1, corner >> 2, 0);
        float4 weights = step != 0 ? fraction : 1 - fraction;
        float weight = weights.x * weights.y * weights.z;
        if (weight != 0)
            sum += weight * pixel_at(image, sampler, all_addressed(image, sampler, first + step));
    }
    return sum;
}

// What the builtins do. `lane` is the letter that ends their names: 'f', 'h', 'i', or 'u' for "ui".

HELPER void check_use(Image image, char lane, bool is_write) {
    bool suits = lane == 'i' ? is_signed(image) : lane == 'u' ? is_unsigned(image) : is_real(image);
    if (!suits || (lane == 'h' && image.type == CLK_FLOAT && !is_write))
        __sim_invalid_image_access(image.data, is_write, WRONG_FUNCTION);
    if (image.is_shared)
        __sim_invalid_image_access(image.data, is_write, SHARED_IMAGE);
}

HELPER float4 read_without_sampler(Image image, char lane, int4 at) {
    check_use(image, lane, false);
    return pixel_at(image, CLK_ADDRESS_NONE, at);
}

HELPER float4 read_at_integers(Image image, char lane, int sampler, int4 at) {
    check_use(image, lane, false);
    if (sampler & (CLK_NORMALIZED_COORDS_TRUE | CLK_FILTER_LINEAR) || WRAPS(sampler))
        __sim_invalid_image_access(image.data, false, INTEGER_COORDINATES);
    if (ADDRESSING(sampler) == CLK_ADDRESS_CLAMP_TO_EDGE && is_inside(image, at))  // quicker than clamping
        return color_at(image, at);
    return pixel_at(image, sampler, all_addressed(image, sampler, at));
}

HELPER float4 read_at_floats(Image image, char lane, int sampler, float4 at) {
    check_use(image, lane, false);
    if (WRAPS(sampler) && !(sampler & CLK_NORMALIZED_COORDS_TRUE))
        __sim_invalid_image_access(image.data, false, UNNORMALIZED_REPEAT);
    if (sampler & CLK_FILTER_LINEAR && (lane == 'i' || lane == 'u')) {
        __sim_invalid_image_access(image.data, false, FILTERED_INTEGERS);
        sampler &= ~CLK_FILTER_LINEAR;
    }
    float u = unnormalized(image, sampler, 0, at.x), v = unnormalized(image, sampler, 1, at.y);
    float w = unnormalized(image, sampler, 2, at.z);
    bool needs_no_addressing = lies_inside(image, 0, u) & lies_inside(image, 1, v) & lies_inside(image, 2, w);
    if (!(sampler & CLK_FILTER_LINEAR) && needs_no_addressing)
        return color_at(image, indices_below(u, v, w));
    if (!(__builtin_isfinite(at.x) & __builtin_isfinite(at.y) & __builtin_isfinite(at.z))) {
        __sim_invalid_image_access(image.data, false, NOT_FINITE);
        return 0;
    }
    u = CLAMP(u, -FAR, FAR), v = CLAMP(v, -FAR, FAR), w = CLAMP(w, -FAR, FAR);
    int4 first = indices_below(u, v, w);
    if (sampler & CLK_FILTER_LINEAR)
        return interpolated(image, sampler, first, (float4)(u - FLOOR(u), v - FLOOR(v), w - FLOOR(w), 0));
    return pixel_at(image, sampler, all_addressed(image, sampler, first));
}

HELPER void write_pixel(Image image, char lane, int4 at, float4 color) {
    check_use(image, lane, true);
    if (is_inside(image, at))
        store_channels(image, address_of(image, at), channels_of(image, color));
    else
        __sim_outside_image(image.data, true, at.x, at.y, at.z);
}

// Intel's block functions move raw bytes. Each lane has `size` of them, in as many rows as its value has lanes.

HELPER void start_block(Image image, int2 at, bool is_write) {
    __sim_sub_group_call(mixed((ulong)image.data, as_ulong(at)));
    if (image.channels * image.channel_bytes > 4 || (is_write && at.x % 4))
        __sim_invalid_image_access(image.data, is_write, UNFIT_BLOCK);
    if (image.is_shared)
        __sim_invalid_image_access(image.data, is_write, SHARED_IMAGE);
}

// Only pixels of four bytes are clamped on reading, and skipped on writing. NULL is for a byte to leave alone.
HELPER global uchar *block_byte(Image image, int x, int y, bool is_write) {
    int size = image.channels * image.channel_bytes;
    int4 at = (int4)(x >> __builtin_ctz(size), y, 0, 0);
    if (!is_inside(image, at) && size != 4)
        __sim_outside_image(image.data, is_write, at.x, at.y, 0);
    if (!is_inside(image, at) && is_write)
        return NULL;
    return address_of(image, all_addressed(image, CLK_ADDRESS_CLAMP_TO_EDGE, at)) + (x & size - 1);
}

HELPER ulong read_block_row(Image image, int2 at, int row, int size) {
    ulong value = 0;
    for (int byte = 0; byte < size; byte++)
        value |= (ulong)*block_byte(image, at.x + LANE * size + byte, at.y + row, false) << 8 * byte;
    return IF_WHOLE_SUB_GROUP(ulong, value);
}

HELPER void write_block_row(Image image, int2 at, int row, int size, ulong value) {
    value = IF_WHOLE_SUB_GROUP(ulong, value);
    for (int byte = 0; byte < size; byte++) {
        global uchar *place = block_byte(image, at.x + LANE * size + byte, at.y + row, true);
        if (place) *place = value >> 8 * byte;
    }
}
