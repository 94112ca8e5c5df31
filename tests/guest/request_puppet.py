# SPDX-License-Identifier: GPL-2.0
"""request_puppet.py FOLDER: tcp_puppet.py with the habits of BeeGFS's client and servers.

The ends take turns. A request starts with its whole length, and the reply is its echo.
"""

import errno
import os
import socket
import struct
import sys
import threading
import time

import dialect
import puppet
import rsock
import tcp_puppet

LENGTH = struct.Struct("<I")
# The client gives a connect this long. Only its first retry is at once; each other follows a sleep.
CONNECT_TIMEOUT = RETRY_SLEEP = 5


class RequestPuppet(tcp_puppet.TcpPuppet):
    def __init__(self):
        super().__init__()
        self.served = []
        self.reading = threading.Event()
        self.reading.set()

    def answer(self, port, transports, greeting=""):
        """Listens at one port number for "tcp", and for "rdma" in the BeeGFS dialect."""
        for transport in transports:
            protocol = socket.IPPROTO_TCP if transport == "tcp" else rsock.IPPROTO_RDMASOCK
            listener = rsock.listen("::", port, protocol=protocol)
            if transport == "rdma":
                dialect.choose(listener, "dialect", "beegfs")
            said = greeting.encode() if transport == "tcp" else b""
            in_background(self._accept, listener, transport, said)

    def _accept(self, listener, transport, greeting):
        while True:
            record = {"transport": transport, "bytes": 0, "open": True}
            sock = listener.accept()[0]
            self.served.append(record)
            in_background(self._serve, sock, record, greeting)

    def _serve(self, sock, record, greeting):
        def take(size):
            data = bytearray()
            while len(data) < size and self.reading.wait():
                if not (part := sock.recv(size - len(data))):
                    raise EOFError
                data += part
                record["bytes"] += len(part)
            return data

        def echo_all():
            if greeting:
                sock.sendall(greeting)
            while True:
                header = take(LENGTH.size)
                sock.sendall(header + take(LENGTH.unpack(header)[0] - LENGTH.size))

        with sock:
            puppet.outcome(echo_all)
        record["open"] = False

    def connections(self):
        """What has come on each connection that it has accepted."""
        return self.served

    def forget(self):
        self.served = []

    def stall(self, stalled):
        """Stops reading requests, or goes on."""
        (self.reading.clear if stalled else self.reading.set)()

    def dial(self, name, address, port, receive_buffer=None):
        self.open(name, address)
        sock = self.sockets[name]
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if receive_buffer:
            sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, receive_buffer)
        sock.settimeout(CONNECT_TIMEOUT)
        sock.connect((address, port))
        sock.settimeout(None)

    def ask(self, name, sizes, pause=0):
        """Whether each reply is right. It is read only after the pause."""
        for size in sizes:
            request = self._request(name, size)
            time.sleep(pause)
            if self._reply(name, size) != request:
                return False
        return True

    def dial_and_ask(self, name, address, port, size):
        self.dial(name, address, port)
        return self.ask(name, [size])

    def ask_and_close(self, name, size):
        self._request(name, size)
        self.close(name)

    def tell(self, name, size):
        """Makes a request, and leaves its reply unread."""
        self._request(name, size)

    def ask_urgently(self, name):
        self.sockets[name].send(b"!", socket.MSG_OOB)
        self._reply(name, 1)

    def persist(self, name, size):
        """Asks until it has the reply. Returns the errors that it met on the way."""
        errors, server = [], self.sockets[name].getpeername()[:2]
        while True:
            try:
                if errors:
                    self.close(name)
                    time.sleep(RETRY_SLEEP * (len(errors) > 1))
                    self.dial(name, *server)
                assert self.ask(name, [size]), "the reply is wrong"
            except OSError as error:
                errors.append(errno.errorcode[error.errno or errno.ETIMEDOUT])
            else:
                return errors

    def _request(self, name, size):
        request = LENGTH.pack(size) + os.urandom(size - LENGTH.size)
        self.sockets[name].sendall(request)
        return request

    def _reply(self, name, size):
        return rsock.receive_exactly(self.sockets[name], size)


def in_background(function, *arguments):
    threading.Thread(target=function, args=arguments, daemon=True).start()


if __name__ == "__main__":
    puppet.main(RequestPuppet(), *sys.argv[1:])
