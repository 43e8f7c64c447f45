// What the bodies of the builtins share. The functions follow the specification's special cases.
#pragma OPENCL EXTENSION cl_khr_fp16 : enable

#define AS(x, To) __builtin_astype(x, To)
#define EVENT_BITS(event) (*(ulong *)&(event))
#define LIBM(name) __sim_libm_##name
#define ABS __builtin_elementwise_abs
#define COPYSIGN __builtin_elementwise_copysign
#define MAX __builtin_elementwise_max
#define MIN __builtin_elementwise_min
#define FMAX(x, y) ((x) < (y) || (x) != (x) ? (y) : (x))
#define FMIN(x, y) ((y) < (x) || (x) != (x) ? (y) : (x))

// The simulator provides these.
uint __sim_work_dim(void);
ulong __sim_global_id(uint), __sim_global_size(uint), __sim_global_offset(uint);
ulong __sim_local_id(uint), __sim_local_size(uint), __sim_group_id(uint), __sim_num_groups(uint);
void __sim_barrier(uint fence_flags, ulong key);
void __sim_fence(uint fence_flags, int order, int scope);

#define HELPER static inline __attribute__((always_inline))

HELPER ulong mixed(ulong key, ulong value) { return (key ^ key >> 29) * 0x9e3779b97f4a7c15UL + value; }

HELPER bool is_odd(double whole) { return __builtin_elementwise_floor(whole / 2) != whole / 2; }

// Whole turns come off exactly, before the product with pi can lose them.
HELPER double sine_pi(double x) {
    double whole = __builtin_elementwise_rint(x), y = LIBM(sin)(M_PI * (x - whole));
    return y == 0 ? COPYSIGN(0.0, x) : is_odd(whole) ? -y : y;
}

HELPER double cosine_pi(double x) {
    double whole = __builtin_elementwise_rint(x), y = LIBM(sin)(M_PI * (0.5 - ABS(x - whole)));
    return y != 0 && is_odd(whole) ? -y : y;
}

HELPER double tangent_pi(double x) { return sine_pi(x) / cosine_pi(x); }

HELPER int binary_exponent(double x) { return x != 0 && __builtin_isfinite(x) ? (int)LIBM(logb)(x) + 1 : 0; }

HELPER int gamma_sign(double x) {
    double below = __builtin_elementwise_floor(x);
    if (x != x || (x <= 0 && x == below))
        return 0;
    return x < 0 && is_odd(below) ? -1 : 1;
}

HELPER double positive_power(double x, double y) {
    bool indeterminate = (y == 0 && (x == 0 || x == INFINITY)) || (x == 1 && ABS(y) == INFINITY);
    return x < 0 || x != x || y != y || indeterminate ? NAN : LIBM(pow)(ABS(x), y);
}

// The sign and the low seven bits of the integer nearest to x / y.
HELPER int low_quotient(double x, double y) {
    double step = ABS(y), part = LIBM(fmod)(ABS(x), 128 * step);
    double count = __builtin_elementwise_rint(part / step - LIBM(remainder)(part, step) / step);
    int bits = count == count ? (int)count & 127 : 0;
    return (x < 0) != (y < 0) ? -bits : bits;
}

// The C library's own can be 4 ulps out, so it gets a step of Newton's method.
HELPER double cube_root(double x) {
    double root = LIBM(cbrt)(x);
    return x != 0 && __builtin_isfinite(x) ? root - (root - x / (root * root)) / 3 : root;
}

HELPER double nth_root(double x, int n) {
    if (n == 0 || (x < 0 && !(n & 1)))
        return NAN;
    // 1 / n is rounded, and the logarithm of x magnifies what is lost.
    double inverse = 1.0 / n, lost = __builtin_elementwise_fma(-inverse, (double)n, 1.0) / n;
    double root = LIBM(pow)(ABS(x), inverse);
    if (root != 0 && __builtin_isfinite(root))
        root += root * (lost * LIBM(log)(ABS(x)));
    return n & 1 ? COPYSIGN(root, x) : root;
}

HELPER double sum_of_squares(double4 v) { return v.x * v.x + v.y * v.y + v.z * v.z + v.w * v.w; }

// A power of two that keeps the sum of squares from overflow and underflow.
HELPER double safe_scale(double4 v) {
    double sum = sum_of_squares(v);
    return sum > 0x1p900 ? 0x1p-600 : sum < 0x1p-900 ? 0x1p600 : 1;
}

HELPER double vector_length(double4 v) {
    double scale = safe_scale(v);
    return __builtin_elementwise_sqrt(sum_of_squares(v * scale)) / scale;
}

HELPER double4 unit_vector(double4 v) {
    v *= safe_scale(v);
    if (sum_of_squares(v) == INFINITY)
        v = COPYSIGN(ABS(v) == INFINITY ? (double4)1 : (double4)0, v);
    double sum = sum_of_squares(v);
    return sum == 0 ? v : v / __builtin_elementwise_sqrt(sum);
}
