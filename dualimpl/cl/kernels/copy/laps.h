// Shares index arithmetic out over several stores. ops/laps.py fills the struct.
//
// The result is cut along its outermost axis into laps that are alike but for where they start. A work-item
// works out where its stores of the first lap come from, and repeats them in every lap.
//
// LAPS  how many there are. The last ones may be short, or empty.

typedef struct {
    index_t step, source_step;    // in bytes, from one lap to the next
    index_t total, lengths[LAPS]; // the bytes of the result, and of each lap
    index_t first_share;          // of a lap: the one that the first work-group takes
} Laps;

#define UNROLLED _Pragma("unroll")
#define EACH_LAP(lap) UNROLLED for (uint lap = 0; lap < LAPS; ++lap)

// Which share of a lap this work-group takes.
static inline index_t own_share(const Laps *laps)
{
    const index_t group = (index_t)get_group_id(0) + laps->first_share;
    return min(group, group - (index_t)get_num_groups(0));
}
