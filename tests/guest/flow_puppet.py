# SPDX-License-Identifier: GPL-2.0
"""flow_puppet.py FOLDER: tcp_puppet.py with checked traffic that measures its longest stall."""

import itertools
import random
import socket
import sys
import time

import puppet
import rsock
import tcp_puppet

BLOCK = 8192
PAUSE = 0.02


def block(number):
    return random.Random(number).randbytes(BLOCK)


def pour(sock):
    for number in itertools.count():
        sock.sendall(block(number))
        time.sleep(PAUSE)


class FlowPuppet(tcp_puppet.TcpPuppet):
    def source(self, port):
        """Sends each connection blocks for ever, and reads nothing."""
        self._listen("::", port, lambda sock: puppet.outcome(pour, sock))

    def subscribe(self, name, address, port):
        """Connects to a `source`, and shuts its own direction down."""
        self.open(name, address)
        self.sockets[name].connect((address, port))
        self.sockets[name].shutdown(socket.SHUT_WR)
        self.numbers = itertools.count()

    def download(self, name):
        """Checks the blocks of the last `subscribe` until `stop`."""
        sock = self.sockets[name]
        return self._repeat(lambda: rsock.receive_exactly(sock, BLOCK) == block(next(self.numbers)))

    def converse(self, name):
        """Echoes until `stop`."""
        return self._repeat(lambda: time.sleep(PAUSE) or self.echo(name, 8 * BLOCK))

    def _repeat(self, step):
        longest = 0
        while self.streaming:
            started = time.monotonic()
            assert step(), "wrong bytes"
            longest = max(longest, time.monotonic() - started)
        return longest


if __name__ == "__main__":
    puppet.main(FlowPuppet(), *sys.argv[1:])
