"""Runs a program with the platform as its OpenCL, until it and its children have ended."""

import os
import signal
import socket
import subprocess
from collections.abc import Sequence

from dualimpl.driver.server import Server, environment

_FORWARDED = (signal.SIGTERM, signal.SIGHUP)
_FROM_TERMINAL = (signal.SIGINT, signal.SIGQUIT)  # The program gets these too, and decides what they mean.
_GRACE_SECONDS = 0.2  # for a worker to finish after its host


def run_program(server: Server, command: Sequence[str]) -> int:
    """The program's exit status, which is negative if a signal ended it."""
    wakeup, alarm = socket.socketpair()
    alarm.setblocking(False)
    signal.set_wakeup_fd(alarm.fileno(), warn_on_full_buffer=False)
    handled = [n for n in (*_FORWARDED, *_FROM_TERMINAL) if signal.getsignal(n) != signal.SIG_IGN]
    previous = {number: signal.signal(number, lambda *_: None) for number in (*handled, signal.SIGCHLD)}
    try:
        variables = environment(server.folder, os.environ)
        program = subprocess.Popen(command, env=variables, close_fds=False)
        try:
            return _supervise(server, program, wakeup)
        finally:
            program.kill()
    finally:
        signal.set_wakeup_fd(-1)
        for number, handler in previous.items():
            signal.signal(number, handler)
        wakeup.close()
        alarm.close()


def _supervise(server: Server, program: "subprocess.Popen[bytes]", wakeup: socket.socket) -> int:
    server.load()
    is_interrupted = False
    while program.poll() is None or not server.is_idle:
        # Children that outlive the program are waited for, unless it was cut short.
        was_cut_short = is_interrupted or server.summary.stopped or (program.returncode or 0) < 0
        if program.returncode is not None and was_cut_short:
            server.serve_until_idle(_GRACE_SECONDS)
            break
        for number in wakeup.recv(64) if server.serve(wakeup) else b"":
            is_interrupted |= number != signal.SIGCHLD
            if number in _FORWARDED or (number == signal.SIGINT and not _is_in_foreground()):
                program.send_signal(number)
    return program.returncode


def _is_in_foreground() -> bool:
    """Whether a Ctrl-C reaches the program from the terminal. Otherwise a SIGINT was sent to this process."""
    try:
        with open("/dev/tty", "rb", buffering=0) as terminal:  # noqa: PTH123
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False
