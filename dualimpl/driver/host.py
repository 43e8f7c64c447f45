"""The worker's end of the shim: one OpenCL call of one host thread, and the host's memory and functions.

The host is the program that calls OpenCL. While its call waits for an answer, the worker can have it call any
function of its own: `memmove` to move data, `backtrace` to find a line, or a callback.
"""

import struct
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

import numpy as np

from dualimpl.driver.mailbox import Mailbox
from dualimpl.driver.shim.calls import MESSAGE_BYTES, RETURNED

if TYPE_CHECKING:
    from dualimpl.driver.arena import ArenaBlock
    from dualimpl.driver.call_sites import CallSite
    from dualimpl.driver.observations import Observation, Remark
    from dualimpl.driver.process import Process

WORD = struct.Struct("<Q")
SCRATCH_BYTES = 1 << 16

_PAIR, _HEADER, _CALL = struct.Struct("<2Q"), struct.Struct("<4Q"), struct.Struct("<7Q")
_WORD_MASK = (1 << 64) - 1
_MOST_CALLS = 64  # in one message
_MOST_DATA = MESSAGE_BYTES - _HEADER.size - _MOST_CALLS * _CALL.size
_NO_ARGUMENTS = (0,) * 6


class Thread:
    """A host's thread. `serve` gives the reply to a request, which may also come from inside a callback."""

    def __init__(self, process: "Process", mailbox: Mailbox, serve: Callable[["Thread", bytes], bytes]):
        self.process, self.mailbox, self.serve = process, mailbox, serve
        self.scratch: ArenaBlock | None = None


class Host:
    """Writes are put off until the next message. `callbacks` and `observed` wait until the call's end."""

    __slots__ = (
        *("_attached", "_calls", "_data", "_message_address"),
        *("after_callbacks", "callbacks", "observed", "process", "site", "thread"),
    )
    site: "CallSite"

    def __init__(self, thread: Thread, message_address: int, attached: bytes) -> None:
        self.thread, self.process = thread, thread.process
        self._message_address, self._attached = message_address, attached
        self._calls = self._data = b""
        self.callbacks: list[tuple[int, ...]] = []  # each a function and its arguments
        self.after_callbacks: list[Callable[[Host], None]] = []
        self.observed: list[Observation | Remark] = []

    def call(self, function: str | int, *arguments: int | bytes) -> int:
        """Call a host function, by name or address. Bytes are passed as a pointer to a copy."""
        address = self.symbol(function) if isinstance(function, str) else function
        self._make_room(sum(len(one) + 8 for one in arguments if isinstance(one, bytes)))
        words = [self._place(one) if isinstance(one, bytes) else one & _WORD_MASK for one in arguments]
        self._calls += _CALL.pack(address, *(*words, *_NO_ARGUMENTS)[:6])
        return self.flush()

    def symbol(self, name: str) -> int:
        """An address in the host, or 0."""
        symbols = self.process.symbols
        if name not in symbols:
            symbols[name] = self.call("dlsym", 0, name.encode() + b"\0")
        return symbols[name]

    def copy(self, moves: Iterable[tuple[int, int, int]]) -> None:
        """Move bytes within the host, by (destination, source, count)."""
        memmove = self.process.symbols["memmove"]
        for destination, source, count in moves:
            self._make_room(0)
            self._calls += _CALL.pack(memmove, destination & _WORD_MASK, source & _WORD_MASK, count, 0, 0, 0)
        self.flush()

    def scratch(self) -> "ArenaBlock":
        """Shared memory for this thread to use between two messages."""
        if not self.thread.scratch:
            with self.process.lock:
                spare = self.process.spare_scratch
                self.thread.scratch = (
                    spare.pop() if spare else self.process.arena.allocate(self, SCRATCH_BYTES)
                )
        return self.thread.scratch

    def read(self, address: int, count: int) -> bytes:
        attached, start = self._attached, 0
        while start < len(attached):
            origin, size = _PAIR.unpack_from(attached, start)
            if origin == address and count <= size:
                return attached[start + 16 : start + 16 + count]
            start += 24 + size // 8 * 8
        block = self.scratch() if count <= SCRATCH_BYTES else self.process.arena.allocate(self, count)
        self.copy([(block.address, address, count)])
        content = block.data[:count].tobytes()
        if count > SCRATCH_BYTES:
            self.process.arena.free(self, block)
        return content

    def read_words(self, address: int, count: int) -> tuple[int, ...]:
        if not count:
            return ()
        return struct.unpack(f"<{count}Q", self.read(address, 8 * count))

    def read_string(self, address: int) -> bytes:
        return self.read(address, self.call("strlen", address)) if address else b""

    def read_properties(self, address: int) -> tuple[int, ...]:
        """A list of keys and values, with the zero that ends it. It is empty for a null pointer."""
        words: tuple[int, ...] = ()
        while address and (len(words) % 2 == 0 or words[-1]):
            words += self.read_words(address + 8 * len(words), 1)
        return words

    def write(self, address: int, content: bytes) -> None:
        """Nothing is written to a null pointer, which is how a host declines an optional result."""
        if not address or not content:
            return
        if len(content) + 8 > _MOST_DATA:
            block = self.process.arena.allocate(self, len(content))
            block.data[:] = np.frombuffer(content, np.uint8)
            self.copy([(address, block.address, len(content))])
            self.process.arena.free(self, block)
            return
        self._make_room(len(content) + 8)
        memmove = self.process.symbols["memmove"]
        self._calls += _CALL.pack(memmove, address, self._place(content), len(content), 0, 0, 0)

    def print(self, text: str) -> None:
        """Write to the host's standard output, after what its C library holds back."""
        content = text.encode(errors="surrogateescape")
        (stream,) = self.read_words(self.symbol("stdout"), 1)
        for start in range(0, len(content), _MOST_DATA - 8):
            part = content[start : start + _MOST_DATA - 8]
            self.call("fwrite", part, 1, len(part), stream)
        self.call("fflush", stream)

    def flush(self) -> int:
        """Wait until the host has made the calls so far, and return the last one's result."""
        reply = self._message(False, 0)
        while True:
            message = self.thread.mailbox.exchange(reply)
            kind, value = _PAIR.unpack_from(message)
            if kind == RETURNED:
                return int(value)
            reply = self.thread.serve(self.thread, message)

    def last_reply(self, result: int) -> bytes:
        """The message that lets the host's call return."""
        return self._message(True, result & _WORD_MASK)

    def _message(self, is_last: bool, result: int) -> bytes:
        data, calls = self._data, self._calls
        self._data = self._calls = b""
        start = _HEADER.size + len(data)
        return _HEADER.pack(is_last, result, start >> 3, (start + len(calls)) >> 3) + data + calls

    def _make_room(self, data_bytes: int) -> None:
        if len(self._calls) == _MOST_CALLS * _CALL.size or len(self._data) + data_bytes > _MOST_DATA:
            self.flush()

    def _place(self, content: bytes) -> int:
        """Where `content` will be once the host has the message."""
        address = self._message_address + _HEADER.size + len(self._data)
        self._data += content + bytes(-len(content) % 8)
        return address
