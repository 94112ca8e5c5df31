# SPDX-License-Identifier: GPL-2.0
"""Sockets and data for the programs that run in the guests."""

import contextlib
import errno
import select
import socket
import time

IPPROTO_RDMASOCK = 259
# Long enough for a loaded emulator. It only turns a hang into a failure.
PATIENCE = 60


def port_names():
    """The interface and the RDMA device that the lab gave this node."""
    with open("/run/lab-port") as names:
        return names.read().split()


def new(address="0.0.0.0", protocol=IPPROTO_RDMASOCK):
    """A socket of the family that `address` has."""
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    return socket.socket(family, socket.SOCK_STREAM, protocol)


def listen(address="0.0.0.0", port=0, backlog=128, protocol=IPPROTO_RDMASOCK):
    listener = new(address, protocol)
    listener.bind((address, port))
    listener.listen(backlog)
    return listener


def connect(address, port, protocol=IPPROTO_RDMASOCK):
    sock = new(address, protocol)
    sock.connect((address, port))
    return sock


def pair(address, protocol=IPPROTO_RDMASOCK):
    """Both ends of a connection to this node's own `address`: the connector, then the acceptor."""
    with listen(address, protocol=protocol) as listener:
        return connect(address, listener.getsockname()[1], protocol), listener.accept()[0]


def receive_exactly(sock, count):
    data = bytearray()
    while len(data) < count:
        chunk = sock.recv(count - len(data))
        assert chunk, f"the stream ended after {len(data)} of {count} bytes"
        data += chunk
    return bytes(data)


def poll(sock, events=select.POLLIN | select.POLLOUT | select.POLLRDHUP, timeout=0):
    poller = select.poll()
    poller.register(sock, events)
    return sum(bits for _, bits in poller.poll(timeout * 1000))


def wait_until(condition, what):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.02)


@contextlib.contextmanager
def fails_with(*numbers):
    try:
        yield
    except OSError as error:
        assert error.errno in numbers, f"got {error!r}"
    else:
        raise AssertionError(f"expected {[errno.errorcode[number] for number in numbers]}")


def say(*words):
    print(*words, flush=True)
