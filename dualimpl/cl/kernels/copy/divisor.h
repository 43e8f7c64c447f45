// Division by a number that the host knows, as a multiplication and a shift.
// ops/copy/divisor.py works out the constants.
//
// INDEX_BITS  32 (the default) or 64. Dividends stay below half the range.

#if defined(INDEX_BITS) && INDEX_BITS == 64
typedef ulong index_t;
typedef long offset_t;
#else
typedef uint index_t;
typedef int offset_t;
#endif

typedef struct {
    index_t value, multiplier, shift;
} Divisor;

static inline index_t divide(index_t n, Divisor divisor)
{
#if defined(INDEX_BITS) && INDEX_BITS == 64
    return mul_hi(2 * n, divisor.multiplier) >> divisor.shift;
#else
    return (ulong)n * divisor.multiplier >> divisor.shift;
#endif
}
