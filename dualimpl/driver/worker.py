"""Serves one host process, with a thread for each of the host's threads, and ends when the host does."""

import os
import signal
import socket
import struct
import threading
import traceback
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NamedTuple, NoReturn

from dualimpl.driver.api import FUNCTIONS
from dualimpl.driver.api.registry import ApiFunction, Words, call, uints
from dualimpl.driver.call_sites import CallSite, remember_modules
from dualimpl.driver.checks.leaks import leaks
from dualimpl.driver.constants import Status
from dualimpl.driver.host import Host, Thread
from dualimpl.driver.mailbox import Mailbox
from dualimpl.driver.objects import Refused
from dualimpl.driver.observations import Observation
from dualimpl.driver.process import Greeting, Process
from dualimpl.driver.python_host import PythonHost
from dualimpl.driver.reporter import Reporter
from dualimpl.driver.shim.calls import CALLS, ShimCall
from dualimpl.driver.simulator import Simulator

# A refusal of these is an `api_error`. Programs try queries out, and expect some to fail.
_REPORTED = ("clCreate", "clBuild", "clCompile", "clLink", "clSetKernelArg", "clEnqueue", "clSVMAlloc")
_GREETING, _CREDENTIALS = struct.Struct("<6Q"), struct.Struct("3i")
_STACK_BYTES = 1 << 26  # LLVM recurses deeply


class _Route(NamedTuple):
    name: str
    function: ApiFunction
    header: struct.Struct  # the call's number, the message's address, the arguments, the count of frames


@call
def dualimplExiting(host: Host) -> None:
    host.process.is_exiting = True
    remember_modules(host.process.id)


@call
def dualimplRaiseFaults(host: Host, hook: int) -> None:
    """A Python host wants an exception at each error, in place of being stopped."""
    assert host.process.python
    host.process.python.fault_hook = hook


def _route(entry: ShimCall) -> _Route:
    def unsupported(host: Host, words: Words) -> int:
        raise Refused(Status.INVALID_OPERATION, "this device does not have that optional feature")

    function = FUNCTIONS.get(
        entry.name, ApiFunction(unsupported, entry.arguments, entry.name.startswith("clCreate"))
    )
    assert function.arguments == entry.arguments, entry.name
    return _Route(entry.name, function, struct.Struct(f"<{entry.arguments + 3}Q"))


_ROUTES = {number: _route(entry) for number, entry in enumerate(CALLS) if entry}


def work(control: socket.socket, server: Connection, simulator: Simulator, library: Path) -> NoReturn:
    """Each host thread sends a socket and a mailbox of its own over `control`."""
    process_id = _CREDENTIALS.unpack(
        control.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
    )[0]
    reporter = Reporter(simulator.settings, server, process_id)
    process: Process | None = None
    threading.stack_size(_STACK_BYTES)

    def interrupt(*_: object) -> None:
        """Python acts on a Ctrl-C only between calls, so a long launch must make way."""
        if process and process.python:
            process.python.was_interrupted = True
            simulator.interrupt()

    signal.signal(signal.SIGINT, interrupt)
    with suppress(ConnectionError):
        while (received := socket.recv_fds(control, _GREETING.size, 3))[0]:
            greeting, (channel, box, shared_file) = Greeting(*_GREETING.unpack(received[0])), received[1]
            if process:
                os.close(shared_file)
            else:
                process = Process(process_id, greeting, shared_file, simulator, reporter)
            thread = Thread(process, Mailbox(library, channel, box), _serve)
            threading.Thread(target=_serve_thread, args=[thread], daemon=True).start()
    if process and process.is_exiting and (leaked := leaks(process)):
        reporter.deliver_last(leaked)
    os._exit(0)


def _serve_thread(thread: Thread) -> None:
    reply = b""  # The first only says that the worker is ready.
    try:
        while True:
            reply = _serve(thread, thread.mailbox.exchange(reply))
    except ConnectionError:
        thread.mailbox.close()
        if thread.scratch:
            thread.process.spare_scratch.append(thread.scratch)
    except BaseException:
        traceback.print_exc()
        os._exit(1)


def _serve(thread: Thread, message: bytes) -> bytes:
    name, function, header = _ROUTES[message[0]]
    fields, process = header.unpack_from(message), thread.process
    frames_end = header.size + 8 * fields[-1]
    host, words = Host(thread, fields[1], message[frames_end:]), fields[2:-1]
    host.site = site = CallSite(message[header.size : frames_end])
    with process.lock:
        if "Py_IsInitialized" not in process.symbols and PythonHost.is_present(host):
            process.python = PythonHost()
        try:
            result = function.invoke(host, words)
        except Refused as refusal:
            result = _refuse(host, name, function, words, refusal)
        except MemoryError as error:
            status = Status.MEM_OBJECT_ALLOCATION_FAILURE
            result = _refuse(host, name, function, words, Refused(status, str(error) or "out of memory"))
        except ConnectionError:
            raise
        except Exception:  # One call's bug should not end a whole test session.
            process.reporter.send(
                "failure", f"dualimpl itself failed in {name}:\n{traceback.format_exc().rstrip()}"
            )
            result = _refuse(host, name, function, words, Refused(Status.OUT_OF_HOST_MEMORY, ""))
    if site.wanted and process.python:
        site.capture(host)
    if host.observed:
        process.reporter.deliver(host)
    if host.callbacks:
        _call_back(host)
    return host.last_reply(result)


def _refuse(host: Host, name: str, function: ApiFunction, words: Words, refusal: Refused) -> int:
    if name.startswith(_REPORTED) and refusal.reason:
        message = f"{name} gave CL_{refusal.status.name}: {refusal.reason}"
        host.observed.append(Observation("api_error", message, host.site))
    if function.returns_pointer:
        host.write(words[-1], uints(refusal.status))
    return refusal.handle if function.returns_pointer or name == "clSVMAlloc" else refusal.status


def _call_back(host: Host) -> None:
    """Callbacks run outside the lock, since they may call OpenCL or wait for a thread that does."""
    while host.callbacks:
        callbacks, clean_ups = host.callbacks, host.after_callbacks
        host.callbacks, host.after_callbacks = [], []
        for function, *arguments in callbacks:
            host.call(function, *arguments)
        with host.process.lock:
            for clean_up in clean_ups:
                clean_up(host)
