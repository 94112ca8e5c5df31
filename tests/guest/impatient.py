# SPDX-License-Identifier: GPL-2.0
"""impatient.py PORT ADDRESS...: callers that give up on their connects, and try again.

They go on until each has had an echo. The counts of what they gave up are the last line.
"""

import errno
import json
import os
import select
import socket
import struct
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import rsock

ECHO = 1 << 16


def waits_for_the_peers_deadline(sock, server):
    """Each way of calling returns the socket to use next, and whether that is connected."""
    error = sock.connect_ex(server)
    assert error in (0, errno.ETIMEDOUT), errno.errorcode[error]
    return sock, error == 0


def sets_a_deadline_of_its_own(sock, server):
    sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, 700)
    return waits_for_the_peers_deadline(sock, server)


def closes_in_mid_connect(sock, server):
    sock.setblocking(False)
    assert sock.connect_ex(server) == errno.EINPROGRESS
    if rsock.poll(sock, select.POLLOUT, timeout=0.3) != select.POLLOUT:
        sock.close()
        return rsock.new(), False
    sock.setblocking(True)
    return sock, True


def closes_after_a_send_timeout(sock, server):
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_SNDTIMEO, struct.pack("ll", 3, 0))
    if error := sock.connect_ex(server):
        assert error == errno.EINPROGRESS, errno.errorcode[error]
        sock.close()
        return rsock.new(), False
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_SNDTIMEO, struct.pack("ll", 0, 0))
    return sock, True


WAYS = (
    waits_for_the_peers_deadline,
    sets_a_deadline_of_its_own,
    closes_in_mid_connect,
    closes_after_a_send_timeout,
)


def persist(way, server):
    """Returns how often it gave up."""
    sock, connected, tries = rsock.new(), False, 0
    while not connected:
        sock, connected = way(sock, server)
        tries += 1
    with sock, sock.makefile("rb") as stream:
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, 0)
        assert stream.readline().startswith(b"oss")
        sock.sendall(data := os.urandom(ECHO))
        assert stream.read(ECHO) == data
    return tries - 1


def main(port, *addresses):
    callers = [(way, (address, int(port))) for way in WAYS * 2 for address in addresses]
    counts = Counter()
    with ThreadPoolExecutor(len(callers)) as pool:
        running = [pool.submit(persist, *caller) for caller in callers]
        rsock.say("calling", len(callers))
        for (way, _), future in zip(callers, running, strict=True):
            counts[way.__name__] += future.result()
    rsock.say(json.dumps(counts))


if __name__ == "__main__":
    main(*sys.argv[1:])
