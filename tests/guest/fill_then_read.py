# SPDX-License-Identifier: GPL-2.0
"""fill_then_read.py listen|connect ADDRESS PORT ROUNDS: writes all it can before it reads.

Each round fills the window and the send buffer, says "full", and at SIGUSR1 reads what the
other end has written. The amounts and checksums go over TCP.
"""

import contextlib
import json
import os
import signal
import socket
import sys
import zlib

import rsock
from listing import sockets


def open_links(role, address, port):
    """One over RDMA, and one over TCP."""
    protocols = rsock.IPPROTO_RDMASOCK, socket.IPPROTO_TCP
    if role == "connect":
        return [rsock.connect(address, port, protocol) for protocol in protocols]
    listeners = [rsock.listen(address, port, protocol=protocol) for protocol in protocols]
    rsock.say("listening")
    return [listener.accept()[0] for listener in listeners]


def fill(sock):
    block, written = os.urandom(100_003), bytearray()

    def is_full():
        (link,) = sockets(state="established")
        before = len(written)
        with contextlib.suppress(BlockingIOError):
            while True:
                written.extend(block[: sock.send(block, socket.MSG_DONTWAIT)])
        return link["send_credits"] == 0 and len(written) == before

    rsock.wait_until(is_full, "the window to fill")
    return written


def main(role, address, port, rounds):
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
    sock, notes = open_links(role, address, int(port))
    notes = notes.makefile("rw")
    for _ in range(int(rounds)):
        written = fill(sock)
        print(json.dumps([len(written), zlib.crc32(written)]), file=notes, flush=True)
        size, checksum = json.loads(notes.readline())
        rsock.say(f"full after {len(written)} bytes")
        signal.sigwait([signal.SIGUSR1])
        assert zlib.crc32(rsock.receive_exactly(sock, size)) == checksum
        # Neither end writes again, or leaves, while the other is reading.
        print(file=notes, flush=True)
        notes.readline()


if __name__ == "__main__":
    main(*sys.argv[1:])
