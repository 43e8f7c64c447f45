// One step of a sum, and its last, on vectors of LANES elements of any of the four types.

#define PASTE(name, lanes, suffix) name##lanes##suffix
#define EXPAND(name, lanes, suffix) PASTE(name, lanes, suffix)
#define WIDE(name) EXPAND(name, LANES, )
#define WIDE_SAT(name) EXPAND(name, LANES, _sat)

typedef WIDE(ELEMENT) elements;

#ifdef FIXED_POINT
typedef WIDE(int) numbers;

// The product of the two most negative elements.
INLINE int largest_term(int position) { return 1 << (16 * ELEMENT_BYTES - 2 - position); }

INLINE numbers add_saturating(numbers a, numbers b) {
    return SUM_MAX == INT_MAX ? add_sat(a, b) : clamp(a + b, -SUM_MAX - 1, SUM_MAX);
}

INLINE numbers accumulate(numbers sums, int row, numbers columns, int position, bool clamps) {
    numbers terms = (row * columns + (1 << (position - 1))) >> position;
    return clamps ? add_saturating(sums, terms) : sums + terms;
}
#else
typedef WIDE(float) numbers;

INLINE numbers accumulate(numbers sums, float row, numbers columns, int position, bool clamps) {
    return sums + row * columns;  // contracted where the device has a fused multiply-add
}
#endif

#if defined(F32)
INLINE elements finish(numbers sums, numbers bias) { return sums + bias; }
#elif defined(F16)
INLINE elements finish(numbers sums, numbers bias) {
    elements halves;
    WIDE(vstore_half)(sums + bias, 0, (half *)&halves);
    return halves;
}
#elif defined(QS8)
INLINE elements finish(numbers sums, numbers bias) { return WIDE_SAT(convert_char)(sums + bias); }
#else
INLINE elements finish(numbers sums, numbers bias) { return WIDE_SAT(convert_short)(add_sat(sums, bias)); }
#endif
