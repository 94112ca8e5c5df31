# SPDX-License-Identifier: GPL-2.0
"""A buffer that stops a system call in mid-copy, for as long as a test likes."""

import ctypes
import fcntl
import mmap
import os
import select
import struct

import rsock

SYS_USERFAULTFD = 323
UFFD_API, UFFDIO_API = 0xAA, 0xC018AA3F
UFFDIO_REGISTER, MODE_MISSING = 0xC020AA00, 1


class AbsentPage:
    def __init__(self):
        self.buffer = mmap.mmap(-1, mmap.PAGESIZE, mmap.MAP_PRIVATE)
        libc = ctypes.CDLL(None, use_errno=True)
        self._faults = libc.syscall(SYS_USERFAULTFD, os.O_NONBLOCK)
        assert self._faults >= 0, os.strerror(ctypes.get_errno())
        start = ctypes.addressof(ctypes.c_char.from_buffer(self.buffer))
        fcntl.ioctl(self._faults, UFFDIO_API, struct.pack("3Q", UFFD_API, 0, 0))
        span = struct.pack("4Q", start, mmap.PAGESIZE, MODE_MISSING, 0)
        fcntl.ioctl(self._faults, UFFDIO_REGISTER, span)

    def wait_for_fault(self):
        assert rsock.poll(self._faults, select.POLLIN, rsock.PATIENCE) == select.POLLIN

    def supply(self):
        """Lets the call go on, with a page of zeros."""
        os.close(self._faults)
