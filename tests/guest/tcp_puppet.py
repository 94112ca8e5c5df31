# SPDX-License-Identifier: GPL-2.0
"""tcp_puppet.py FOLDER: puppet.py with plain TCP sockets, which know nothing of rdmasock."""

import socket
import struct
import sys
import time

import puppet
import rsock

TCP_MD5SIG = 14


class TcpPuppet(puppet.Puppet):
    protocol = socket.IPPROTO_TCP

    def timed(self, order, *arguments):
        """The outcome of another order, and the monotonic time at which it came."""
        return puppet.outcome(getattr(self, order), *arguments), time.monotonic()

    def resume(self):
        """Lets `stream` run again after a `stop`."""
        self.streaming = True

    def discard(self, name, size):
        """Reads the echo of a `send`."""
        assert rsock.receive_exactly(self.sockets[name], size) == bytes(size)

    def port(self, name):
        return self.sockets[name].getsockname()[1]

    def sign(self, name, address):
        """Gives a socket a TCP-MD5 key for the other end at `address`."""
        sock, key = self.sockets[name], b"secret"
        remote = struct.pack("H2x4s", socket.AF_INET, socket.inet_aton(address))
        sock.setsockopt(
            self.protocol, TCP_MD5SIG, struct.pack("128s2xH4x80s", remote, len(key), key)
        )

    def label(self, name):
        """Gives a socket's packets an IP option."""
        self.sockets[name].setsockopt(socket.IPPROTO_IP, socket.IP_OPTIONS, bytes([1, 1, 1, 1]))


if __name__ == "__main__":
    puppet.main(TcpPuppet(), *sys.argv[1:])
