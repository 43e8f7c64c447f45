// The library that a host program loads as its OpenCL driver. It knows nothing of OpenCL: it sends each call's
// number and arguments to a worker, and calls the functions that the worker names. host.py is the other end.

#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <execinfo.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include "mailbox.c"

typedef word (*function)(word, word, word, word, word, word);

// An input that rides on the request: argument `pointer`, if argument `count` is at most `most`.
struct attachment { int pointer, count, item_size, most; };

static word request(word number, const word *arguments, int count, int frames, const struct attachment *);

#include "stubs.h"

// A loader finds a driver's functions through the first word of a handle, and keeps these across a fork.
static const void *const platform = dispatch, *const devices[] = {dispatch, dispatch, dispatch};

static pthread_mutex_t connecting = PTHREAD_MUTEX_INITIALIZER;
static pthread_key_t thread_mailbox;  // `__thread` would crash LeakSanitizer
static int process_socket = -1, shared_memory = -1;

static _Noreturn void fail(const char *reason) {
    dprintf(STDERR_FILENO, "dualimpl: %s, so this program cannot go on\n", reason);
    _exit(LOST_STATUS);
}

static void connect_process(void) {
    Dl_info self;
    char folder[4096];
    dladdr(&platform, &self);
    snprintf(folder, sizeof folder, "%.*s", (int)(strrchr(self.dli_fname, '/') - self.dli_fname), self.dli_fname);
    int opened = open(folder, O_PATH | O_CLOEXEC);  // its path may be too long for a socket's address
    struct sockaddr_un address = {AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/socket", opened);
    process_socket = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    while (connect(process_socket, (struct sockaddr *)&address, sizeof address))
        if (errno != EINTR) fail("the simulator cannot be reached");
    close(opened);
}

static int shared_file(void) { return syscall(SYS_memfd_create, "dualimpl", 1 /* MFD_CLOEXEC */); }

static struct mailbox *connect_thread(void) {
    int pair[2], mailbox_file = shared_file();
    pthread_mutex_lock(&connecting);
    if (process_socket < 0) connect_process(), shared_memory = shared_file();
    if (shared_memory < 0 || mailbox_file < 0 || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair))
        fail("no more files can be opened");
    struct mailbox *box = mmap(NULL, MAILBOX_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, mailbox_file, 0);
    if (box == MAP_FAILED || ftruncate(mailbox_file, MAILBOX_BYTES)) fail("no more memory can be mapped");
    box->turn = WORKER_TURN, box->host_channel = pair[0];
    word greeting[] = {(word)dlsym, (word)memmove, (word)dispatch, (word)&platform, (word)devices, shared_memory};
    int files[] = {pair[1], mailbox_file, shared_memory};
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof files)] = {0};
    struct iovec content = {greeting, sizeof greeting};
    struct msghdr message = {.msg_iov = &content, .msg_iovlen = 1, .msg_control = control, .msg_controllen = sizeof control};
    *CMSG_FIRSTHDR(&message) = (struct cmsghdr){CMSG_LEN(sizeof files), SOL_SOCKET, SCM_RIGHTS};
    memcpy(CMSG_DATA(CMSG_FIRSTHDR(&message)), files, sizeof files);
    while (sendmsg(process_socket, &message, MSG_NOSIGNAL) < 0)
        if (errno != EINTR) fail("the simulator has ended");
    pthread_mutex_unlock(&connecting);
    close(pair[1]), close(mailbox_file);
    pthread_setspecific(thread_mailbox, box);
    if (!await_turn(box, HOST_TURN, box->host_channel)) fail("the simulator has ended");
    return box;
}

// The reply is copied out, since a function that it names may call OpenCL and so use the mailbox.
static void exchange(word *message, size_t size) {
    struct mailbox *box = pthread_getspecific(thread_mailbox);
    if (!box) box = connect_thread();
    memcpy(box->message, message, box->size = size);
    if (!take_turns(box, HOST_TURN, box->host_channel)) fail("the simulator has ended");
    memcpy(message, box->message, box->size);
}

static word request(word number, const word *arguments, int count, int frames, const struct attachment *input) {
    int saved_errno = errno;
    word message[MESSAGE_BYTES / sizeof(word)], *end = message + 2 + count;
    message[0] = number, message[1] = (word)message;
    memcpy(message + 2, arguments, count * sizeof(word));
    *end = frames ? backtrace((void **)end + 1, frames) : 0;
    end += 1 + *end;
    for (; input->most; input++) {
        uint32_t items = arguments[input->count];
        if (!arguments[input->pointer] || items > input->most) continue;
        end[0] = arguments[input->pointer], end[1] = items * input->item_size;
        end[2 + end[1] / sizeof(word)] = 0;
        memcpy(end + 2, (void *)end[0], end[1]);
        end += 3 + end[1] / sizeof(word);
    }
    // A reply says whether it is the last, and gives the call's result. Data follows, and then functions to call,
    // with six arguments each. Its third and fourth word say where those begin and end.
    for (size_t size = (end - message) * sizeof(word);; size = 2 * sizeof(word)) {
        exchange(message, size);
        word returned = 0;
        for (word *call = message + message[2]; call < message + message[3]; call += 7)
            returned = ((function)call[0])(call[1], call[2], call[3], call[4], call[5], call[6]);
        errno = saved_errno;
        if (message[0]) return message[1];
        message[0] = RETURNED, message[1] = returned;
    }
}

static void close_thread(void *box) { close(((struct mailbox *)box)->host_channel), munmap(box, MAILBOX_BYTES); }

// A forked child gets a worker of its own when it first calls.
static void forget_worker(void) {
    if (pthread_getspecific(thread_mailbox)) close_thread(pthread_getspecific(thread_mailbox));
    if (process_socket >= 0) close(process_socket), close(shared_memory);
    pthread_setspecific(thread_mailbox, NULL);
    process_socket = shared_memory = -1;
    connecting = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
}

// What pthread_atfork calls. That function itself is in no shared library.
int __register_atfork(void (*before)(void), void (*in_parent)(void), void (*in_child)(void), void *library);

__attribute__((constructor)) static void load(void) {
    pthread_key_create(&thread_mailbox, close_thread);
    __register_atfork(NULL, NULL, forget_worker, NULL);
}

__attribute__((destructor)) static void unload(void) {
    if (process_socket >= 0) dualimplExiting();
}
