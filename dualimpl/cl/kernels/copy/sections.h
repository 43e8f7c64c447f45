// Lets several stores share their index arithmetic. ops/copy/sections.py fills the struct.
//
// The result is cut along its outermost axis into sections that are alike but for where they start. A
// work-item works out where its stores in the first section come from, and repeats them in the others.
//
// SECTIONS  how many there are. The last ones may be short, or empty.

typedef struct {
    index_t step, source_step;    // in bytes, from one section to the next
    index_t total, lengths[SECTIONS]; // the bytes of the result, and of each section
    index_t first_share;          // of a section: the one that the first work-group takes
} Sections;

#define EACH_SECTION(section) UNROLLED for (uint section = 0; section < SECTIONS; ++section)

// Which part of a section this work-group takes: they go in order from `first_share`, and wrap around.
static inline index_t own_share(const Sections *sections)
{
    const index_t group = (index_t)get_group_id(0) + sections->first_share;
    return min(group, group - (index_t)get_num_groups(0));
}
