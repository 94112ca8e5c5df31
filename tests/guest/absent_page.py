# SPDX-License-Identifier: GPL-2.0
"""A buffer that stops a system call in mid-copy, for as long as a test likes.

It maps a FUSE file whose server holds back its first answer to a read.
"""

import ctypes
import errno
import mmap
import os
import stat
import struct
import tempfile
import threading

import rsock

GETATTR, OPEN, READ, INIT = 3, 14, 15, 26
REGULAR = stat.S_IFREG | 0o400
ANSWERS = {
    INIT: struct.pack("6I", 7, 22, 0, 0, 0, mmap.PAGESIZE),
    GETATTR: struct.pack("16x2Q44x2I20x", 1, mmap.PAGESIZE, REGULAR, 1),
    OPEN: bytes(16),
    READ: bytes(mmap.PAGESIZE),
}


class AbsentPage:
    def __init__(self):
        self._asked, self._supplied = threading.Event(), threading.Event()
        self._device = os.open("/dev/fuse", os.O_RDWR)
        path = tempfile.mkstemp()[1]
        options = f"fd={self._device},rootmode={REGULAR:o},user_id=0,group_id=0"
        libc = ctypes.CDLL(None, use_errno=True)
        failed = libc.mount(b"absent", path.encode(), b"fuse", 0, options.encode())
        assert not failed, os.strerror(ctypes.get_errno())
        threading.Thread(target=self._serve, daemon=True).start()
        with open(path, "rb") as file:
            self.buffer = mmap.mmap(file.fileno(), mmap.PAGESIZE, mmap.MAP_PRIVATE)

    def _serve(self):
        while True:
            opcode, unique = struct.unpack_from("4xIQ", os.read(self._device, 1 << 16))
            if opcode == READ:
                self._asked.set()
                self._supplied.wait()
            body = ANSWERS.get(opcode, b"")
            status = 0 if body else -errno.ENOSYS
            os.write(self._device, struct.pack("IiQ", 16 + len(body), status, unique) + body)

    def wait_for_fault(self):
        assert self._asked.wait(rsock.PATIENCE)

    def supply(self):
        """Lets the call go on, with a page of zeros."""
        self._supplied.set()
