# SPDX-License-Identifier: GPL-2.0
"""The guests' half of tests/bench/targets.py."""

import errno
import os
import select
import socket
import sys
import time
from pathlib import Path

import rsock

MIB = 1 << 20
WAIT = 5


def sink(port):
    listener = rsock.listen(port=int(port))
    rsock.say("listening")
    buffer = bytearray(MIB)
    while True:
        with listener.accept()[0] as sock:
            while sock.recv_into(buffer):
                pass


def source(address, port, count):
    """Prints the MiB/s up to the time that the sink has read everything."""
    block = os.urandom(MIB)
    with rsock.connect(address, int(port)) as sock:
        start = time.monotonic()
        for _ in range(int(count)):
            sock.sendall(block)
        sock.shutdown(socket.SHUT_WR)
        assert sock.recv(1) == b""
        rsock.say(int(count) / (time.monotonic() - start))


def busy_seconds():
    """The time that any task has run, kernel threads included."""
    rows = (line.split() for line in Path("/proc/schedstat").read_text().splitlines())
    return sum(int(row[7]) for row in rows if row[0].startswith("cpu")) / 1e9


def follow(address, port):
    """Stays connected to whoever has the address, and reports each outage."""
    sock = rsock.connect(address, int(port))
    while True:
        rsock.say("connected")
        with rsock.fails_with(errno.ETIMEDOUT):
            while sock.recv(100):
                pass
        rsock.say("lost")
        sock.setblocking(False)
        sock.connect_ex((address, int(port)))
        time.sleep(0.5)
        before = busy_seconds()
        assert not rsock.poll(sock, select.POLLOUT, WAIT)
        rsock.say("waited", (busy_seconds() - before) / WAIT * 100)
        sock.setblocking(True)
        sock.connect((address, int(port)))


if __name__ == "__main__":
    {"sink": sink, "source": source, "follow": follow}[sys.argv[1]](*sys.argv[2:])
