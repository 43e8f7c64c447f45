// Shared memory, through which a host's thread and the worker's take turns. Both sides run this code.
// The socket between them only wakes a side that has gone to sleep, and tells it when the other has ended.

#include <errno.h>
#include <stdatomic.h>
#include <stdint.h>
#include <sys/socket.h>
#include <time.h>

typedef uint64_t word;

enum { SLEEPING = 2 };  // added to `turn` by the side that waits

struct mailbox {
    _Atomic int turn;  // HOST_TURN or WORKER_TURN
    uint32_t size;
    word message[MESSAGE_BYTES / sizeof(word)];  // mailbox.py expects the same layout up to here
    int host_channel;
    struct { _Alignas(64) int pause, waits_to_skip; } sides[2];
};
_Static_assert(sizeof(struct mailbox) <= MAILBOX_BYTES, "");

static word nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000ull + now.tv_nsec;
}

// Waking an idle core takes longer than most calls, so poll before sleeping. On a busy machine that only delays
// the other side, so after each poll in vain, twice as many waits go without.
static int arrives_soon(struct mailbox *box, int side) {
    int *pause = &box->sides[side].pause, *waits_to_skip = &box->sides[side].waits_to_skip;
    if (*waits_to_skip) return --*waits_to_skip, 0;
    for (word end = nanoseconds() + POLL_NANOSECONDS; nanoseconds() < end;)
        if ((box->turn & ~SLEEPING) == side) return *pause = 0, 1;
    *waits_to_skip = *pause;
    if (*pause < LONGEST_PAUSE) *pause = 2 * *pause + 1;
    return 0;
}

// Returns 0 if the other side has ended.
static int await_turn(struct mailbox *box, int side, int channel) {
    int other = !side;
    char byte;
    if (arrives_soon(box, side) || !atomic_compare_exchange_strong(&box->turn, &other, other | SLEEPING)) return 1;
    for (ssize_t count;;)
        if ((count = recv(channel, &byte, 1, 0)) >= 0 || errno != EINTR) return count > 0;
}

// Lets the other side read the message, and waits for its next one.
int take_turns(struct mailbox *box, int side, int channel) {
    if (atomic_exchange(&box->turn, !side) & SLEEPING)
        while (send(channel, "", 1, MSG_NOSIGNAL) < 0)
            if (errno != EINTR) return 0;
    return await_turn(box, side, channel);
}
