"""The worker's end of a host thread's mailbox, which shim/mailbox.c describes."""

import ctypes
import mmap
import os
import struct
from functools import cache
from pathlib import Path

from dualimpl.driver.shim.calls import MAILBOX_BYTES, WORKER_TURN

_SIZE = struct.Struct("<I")
_SIZE_START, _MESSAGE_START = 4, 8

_library = cache(ctypes.CDLL)


class Mailbox:
    """It takes over both files."""

    def __init__(self, library: Path, channel: int, file: int) -> None:
        self._channel, self._memory = channel, mmap.mmap(file, MAILBOX_BYTES)
        os.close(file)
        self._take_turns = _library(str(library)).take_turns
        self._pointer = ctypes.c_void_p(ctypes.addressof(ctypes.c_char.from_buffer(self._memory)))

    def exchange(self, message: bytes) -> bytes:
        """Send a message, and wait for the host's next one."""
        memory = self._memory
        _SIZE.pack_into(memory, _SIZE_START, len(message))
        memory[_MESSAGE_START : _MESSAGE_START + len(message)] = message
        if not self._take_turns(self._pointer, WORKER_TURN, self._channel):
            raise ConnectionResetError
        return memory[_MESSAGE_START : _MESSAGE_START + _SIZE.unpack_from(memory, _SIZE_START)[0]]

    def close(self) -> None:
        os.close(self._channel)
        self._memory.close()
