# SPDX-License-Identifier: GPL-2.0
"""error_completions.py SERVER PORT: fails a link to an echo server with each error completion.

It needs tests/kmod/completions.c.
"""

import errno
import itertools
import select
import socket
import sys
from pathlib import Path

import rsock
from listing import inode, sockets

NEXT = Path("/sys/module/test_completions/parameters/next")
KINDS = "send", "receive", "unsignalled"
# Every error of enum ib_wc_status, and one that a later kernel might add.
STATUSES = range(1, 23)
# What Documentation/socket.md says. Any other is EIO.
ERRORS = {
    1: errno.EPROTO,  # local length
    2: errno.EPROTO,  # local queue-pair operation
    5: errno.ECONNRESET,  # flushed
    9: errno.EPROTO,  # remote invalid request
    11: errno.ECONNRESET,  # remote operation
    12: errno.ETIMEDOUT,  # retries exceeded
    13: errno.EPROTO,  # receiver never ready
}
FAILED = select.POLLIN | select.POLLOUT | select.POLLERR | select.POLLHUP | select.POLLRDHUP


def suffer(sock, kind, status):
    """Returns the error, which every call must have given."""
    sock.recv(100)
    NEXT.write_text(f"{kind} {status}")
    try:
        sock.send(b"?")
        assert rsock.poll(sock, select.POLLERR, rsock.PATIENCE), "the completion was dropped"
        # The echo can overtake the send's completion.
        while True:
            assert sock.recv(100) == b"?"
    except OSError as error:
        number = error.errno
    assert rsock.poll(sock) == FAILED
    assert sock.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR) == number
    with rsock.fails_with(number):
        sock.send(b"?")
    return number


def main(server, port):
    failed = {}
    for case in itertools.product(KINDS, STATUSES):
        sock = rsock.connect(server, int(port))
        failed[case] = sock, suffer(sock, *case)
    rsock.wait_until(lambda: all(it["state"] == "closed" for it in sockets()), "the teardowns")

    listing, wrong = {it["inode"]: it for it in sockets()}, []
    for (kind, status), (sock, number) in failed.items():
        shown = listing[inode(sock)]
        got = number, shown["cause"], shown.get("wc_status")
        if got != (ERRORS.get(status, errno.EIO), "completion", status):
            wrong.append((kind, status, got))
    assert not wrong, wrong
    rsock.say(f"{len(failed)} error completions reached their callers")


if __name__ == "__main__":
    main(*sys.argv[1:])
