# SPDX-License-Identifier: GPL-2.0
"""killed_server.py serve|call ADDRESS PORT: what callers see when their server is killed.

The scenario kills it once both ends are ready. Every check is made on TCP too.
"""

import contextlib
import errno
import select
import signal
import socket
import struct
import sys
from concurrent.futures import ThreadPoolExecutor

import rsock
from streams import content

PROTOCOLS = socket.IPPROTO_TCP, rsock.IPPROTO_RDMASOCK
# More than both ends' buffers hold.
DATA = content("download", 1 << 16) * 256
REPLY = b"the last words"
COUNT = struct.Struct("!I")
BROKEN = errno.EPIPE, errno.ECONNRESET


def serve(*address):
    listeners = [rsock.listen(*address, protocol=protocol) for protocol in PROTOCOLS]
    rsock.say("listening")
    held = []
    for listener in listeners:
        download, upload, idle = (listener.accept()[0] for _ in range(3))
        held += download, upload, idle
        idle.sendall(COUNT.pack(fill(download)))
        upload.sendall(REPLY)
        assert rsock.poll(upload, select.POLLIN, rsock.PATIENCE)
    rsock.say("ready")
    signal.pause()


def fill(sock):
    """Returns how much was sent before a send would block."""
    sent = 0
    with contextlib.suppress(BlockingIOError):
        while True:
            sent += sock.send(memoryview(DATA)[sent:], socket.MSG_DONTWAIT)
            assert sent < len(DATA), "a send never blocked"
    return sent


class Caller:
    def __init__(self, pool, *server):
        self.server = server
        self.download, self.upload, self.idle = (rsock.connect(*server) for _ in range(3))
        (self.sent,) = COUNT.unpack(rsock.receive_exactly(self.idle, COUNT.size))
        assert self.upload.recv(len(REPLY), socket.MSG_PEEK | socket.MSG_WAITALL) == REPLY
        self.writing = pool.submit(self.upload.sendall, DATA)

    def a_blocked_writer_gets_an_error(self):
        with rsock.fails_with(errno.ECONNRESET):
            self.writing.result(rsock.PATIENCE)

    def what_arrived_before_the_reset_can_be_read(self):
        assert self.upload.recv(100) == REPLY

    def a_reader_gets_all_that_was_sent_and_then_the_end(self):
        assert rsock.receive_exactly(self.download, self.sent) == DATA[: self.sent]
        assert self.download.recv(1) == b""

    def writes_to_a_closed_end_do_not_succeed_for_ever(self):
        assert self.idle.recv(1) == b""
        with rsock.fails_with(*BROKEN):
            rsock.wait_until(lambda: not self.idle.send(b"x"), "a send to fail")

    def a_connect_is_refused(self):
        with rsock.fails_with(errno.ECONNREFUSED):
            rsock.connect(*self.server)


def call(*address):
    pool = ThreadPoolExecutor()
    callers = [Caller(pool, *address, protocol) for protocol in PROTOCOLS]
    rsock.say("ready")
    for caller in callers:
        caller.a_blocked_writer_gets_an_error()
    rsock.say("woken")
    for caller in callers:
        rsock.say("protocol", caller.server[-1])
        caller.what_arrived_before_the_reset_can_be_read()
        caller.a_reader_gets_all_that_was_sent_and_then_the_end()
        caller.writes_to_a_closed_end_do_not_succeed_for_ever()
        caller.a_connect_is_refused()


if __name__ == "__main__":
    role, address, port = sys.argv[1:]
    {"serve": serve, "call": call}[role](address, int(port))
