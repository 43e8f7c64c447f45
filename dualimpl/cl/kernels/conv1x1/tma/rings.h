// A ring of stages in local memory, which one warp fills and others use.

// A warp's place in a ring. `parity` changes with each round.
typedef struct {
    __local uchar *stages;
    Signal signals;
    int stage_bytes, length, index;
    uint parity;
} Ring;

INLINE __local uchar *stage_of(Ring ring) { return ring.stages + ring.index * ring.stage_bytes; }
INLINE __local uchar *end_of(Ring ring) { return ring.stages + ring.length * ring.stage_bytes; }

// Each stage has a signal that it is full, and one that it is empty again.
INLINE Signal full(Ring ring) { return ring.signals + 2 * ring.index; }
INLINE Signal empty(Ring ring) { return full(ring) + 1; }

// The ring's `users` are the first warps. They share the work, since making a signal takes long.
INLINE void make_signals(Ring ring, int users) {
    ROLLED for (int n = own_warp(); n < 2 * ring.length; n += users) make_signal(ring.signals + n, n % 2 ? users : 1);
}

INLINE Ring next(Ring ring) {
    if (++ring.index == ring.length) ring.index = 0, ring.parity ^= 1;
    return ring;
}

INLINE void release_previous(Ring ring) {
    ring.index = (ring.index ? ring.index : ring.length) - 1;
    arrive(empty(ring));
}
