# SPDX-License-Identifier: GPL-2.0
"""Streams that are fast enough to be given regions, and whose every byte is checked."""

import errno
import fcntl
import os
import random
import select
import socket
import termios
import time

import rsock

MIB = 1 << 20
SIOCOUTQNSD = 0x894B
# No power of two divides this, so a region or a page that is out of place shows.
PERIOD = MIB + 4099
BYTES = memoryview(random.Random(0).randbytes(PERIOD) * 2)


def expected(offset, size):
    return BYTES[offset % PERIOD :][:size]


def write(sock, size=None):
    """With no size, until the other end says anything."""
    done = 0
    while done < size if size else not rsock.poll(sock, select.POLLIN, timeout=0):
        block = expected(done, min(MIB, size - done) if size else MIB)
        sock.sendall(block)
        done += len(block)
    return done


def write_from_file(sock, size):
    with open(os.memfd_create("bulk"), "wb") as file:
        file.write(BYTES[:PERIOD])
        file.flush()
        for _ in range(size // PERIOD):
            sock.sendfile(file, 0)


def read(sock, offset, size):
    """Returns the offset after these bytes, or of the end if that comes first."""
    end = offset + size
    while offset < end and (block := sock.recv(min(MIB, end - offset), socket.MSG_WAITALL)):
        assert block == expected(offset, len(block)).tobytes(), f"wrong bytes after {offset}"
        offset += len(block)
    return offset


def count_letters(sock):
    """Reads up to the end or an error."""
    size, letters, end = 0, set(), "fin"
    try:
        while block := sock.recv(MIB):
            size += len(block)
            letters |= set(block.replace(b"g", b"").decode("latin-1"))
    except OSError as error:
        end = errno.errorcode[error.errno]
    return {"size": size, "others": "".join(letters), "end": end}


def most_in_flight(sock, seconds):
    most, done, end = 0, 0, time.monotonic() + seconds
    while time.monotonic() < end:
        done += sock.send(expected(done, MIB))
        # Both only fall, so in this order their difference is never too large.
        unsent, unacknowledged = (
            int.from_bytes(fcntl.ioctl(sock, request, bytes(4)), "little")
            for request in (SIOCOUTQNSD, termios.TIOCOUTQ)
        )
        most = max(most, unacknowledged - unsent)
    return most


def fill_cgroup(path, size):
    """Joins it, and reads more of the disk than it can hold. That stays open for its cache."""
    with open(f"{path}/cgroup.procs", "w") as members:
        members.write("0")
    disk, room = os.open("/dev/vda", os.O_RDONLY), bytearray(MIB)
    os.posix_fadvise(disk, 0, 0, os.POSIX_FADV_DONTNEED)
    for offset in range(4 << 30, (4 << 30) + size, MIB):
        os.preadv(disk, [room], offset)
