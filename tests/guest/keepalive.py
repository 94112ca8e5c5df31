# SPDX-License-Identifier: GPL-2.0
"""keepalive.py listen|connect ADDRESS PORT: keepalive notices that an idle server has gone.

The connector's heartbeats must be off. The server is to lose power once it says "connected".
"""

import errno
import signal
import socket
import sys

import rsock

PROTOCOLS = socket.IPPROTO_TCP, rsock.IPPROTO_RDMASOCK


def listen(address, port):
    _listeners = [rsock.listen(address, port, protocol=protocol) for protocol in PROTOCOLS]
    rsock.say("listening")
    signal.pause()


def connect(address, port):
    probing = [rsock.connect(address, port, protocol) for protocol in PROTOCOLS]
    for sock in probing:
        for name, value in (
            (socket.TCP_KEEPIDLE, 1),
            (socket.TCP_KEEPINTVL, 1),
            (socket.TCP_KEEPCNT, 3),
        ):
            sock.setsockopt(socket.IPPROTO_TCP, name, value)
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    rsock.say("connected")
    for sock in probing:
        with rsock.fails_with(errno.ETIMEDOUT):
            sock.recv(1)


if __name__ == "__main__":
    {"listen": listen, "connect": connect}[sys.argv[1]](sys.argv[2], int(sys.argv[3]))
