# SPDX-License-Identifier: GPL-2.0
"""Holds sockets in each state that `rdmasock sockets` shows, with a caller asleep on each.

The other end is holding_server.py. tests/lab/helpers/holding.py prepares the node.
"""

import atexit
import contextlib
import errno
import itertools
import os
import select
import signal
import socket
import struct
import subprocess
from pathlib import Path

import rsock
from holding_server import BUSY, DEAF, GREETING, REQUESTS, UNSERVED
from listing import inode, sockets
from puppet import outcome

# A datagram whose management attribute is the connection manager's reply.
REPLIES = "udp dport 4791 @th,64,8 0x64 @th,352,16 0x13"


def shell(command):
    return subprocess.check_output(command, shell=True, text=True, timeout=rsock.PATIENCE)


def reach(sock, server):
    sock.connect((server, DEAF))
    assert sock.recv(1) == GREETING


def raise_eintr(*_):
    raise OSError(errno.EINTR, "a signal")


class Caller:
    """A process that is the only owner of a socket, and begins by sleeping in `call`."""

    def __init__(self, state, sock, call, server):
        self.state, self.port = state, sock.getsockname()[1]
        self._inode = inode(sock)
        self._line, far = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self._line.settimeout(rsock.PATIENCE)
        self._pid = os.fork()
        if not self._pid:
            orders = {"call": call, "close": close, "connect": lambda it: reach(it, server)}
            try:
                self._obey(far, sock, orders)
            finally:
                os._exit(1)
        sock.close()
        far.close()
        atexit.register(self.kill)
        self.order("call")

    def __repr__(self):
        return f"the caller in {self.state}"

    @staticmethod
    def _obey(line, sock, orders):
        signal.signal(signal.SIGUSR1, raise_eintr)
        while order := line.recv(100).decode():
            line.send(b"begun")
            line.send(str(outcome(orders[order], sock)).encode())

    def order(self, name):
        self._line.send(name.encode())
        self.expect("begun")

    def expect(self, wanted):
        """The next answer: the name of an error, or what the call returned."""
        assert select.select([self._line], [], [], rsock.PATIENCE)[0], f"{self} hangs"
        answer = self._line.recv(1000).decode()
        assert answer == str(wanted), f"{self} got {answer}, not {wanted}"

    def is_asleep(self):
        """In its call, and so that a signal can end it."""
        if select.select([self._line], [], [], 0)[0]:
            self.expect("no answer yet")
        return Path(f"/proc/{self._pid}/stat").read_text().rpartition(") ")[2][0] == "S"

    def is_held(self, listing):
        """A socket that has been closed, or is yet to be accepted, has no inode."""
        return any(
            it["inode"] == self._inode if "inode" in it else it.get("local_port") == self.port
            for it in listing
            if it["state"] == self.state
        )

    def interrupt(self):
        os.kill(self._pid, signal.SIGUSR1)
        self.expect("EINTR")

    def kill(self):
        atexit.unregister(self.kill)
        os.kill(self._pid, signal.SIGKILL)
        rsock.wait_until(lambda: os.waitpid(self._pid, os.WNOHANG)[0], f"{self} to die")
        self._line.close()


def await_states(callers):
    """Returns when all are in their states at once. A connect goes round until it gets there."""
    listing = []

    def held():
        listing[:] = sockets()
        return all(caller.is_held(listing) for caller in callers)

    try:
        rsock.wait_until(held, "the states")
    except AssertionError as error:
        missing = [caller for caller in callers if not caller.is_held(listing)]
        raise AssertionError(f"{missing} not among {listing}") from error


def await_sleep(callers):
    rsock.wait_until(lambda: all(caller.is_asleep() for caller in callers), f"{callers} to sleep")
    await_states(callers)


def pause(_):
    signal.pause()


def accept(sock):
    sock.accept()[0].close()


def close(sock):
    sock.close()


def overfill(sock):
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 1 << 16)
    sock.sendall(bytes(1 << 20))


def lingering(sock):
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 3600))
    return sock


class Holder:
    """`busy` is another address of the server, whose peer has a long backoff."""

    def __init__(self, server, busy):
        self.server, self._busy = server, busy
        self._absent = (f"192.0.2.{number}" for number in itertools.count(200))

    def connected(self):
        reach(sock := rsock.new(), self.server)
        return sock

    def caller(self, state, sock, call):
        return Caller(state, sock, call, self.server)

    def ask_server(self, request, port):
        with rsock.connect(self.server, REQUESTS, socket.IPPROTO_TCP) as line:
            line.sendall(f"{request} {port}".encode())

    def lasting(self):
        """The states that need the server to get into, and nothing to stay in."""
        refused = rsock.new()
        with rsock.fails_with(errno.ECONNREFUSED):
            refused.connect((self.server, UNSERVED))
        # Each socket is made after the last fork, so that no other caller has a copy.
        callers = [self.caller("closed", refused, pause)]
        unsent = lingering(self.connected())
        unsent.sendall(bytes(1 << 18))
        return [
            *callers,
            self.caller("closing", unsent, close),
            self.caller("idle", rsock.new(), pause),
            self.caller("listening", rsock.listen(), accept),
            self._connector("backoff", (self._busy, BUSY)),
            self.caller("established", self.connected(), lambda sock: sock.recv(1)),
            self.caller("established", self.connected(), overfill),
        ]

    def accepting(self):
        """Lasts for 10 s."""
        caller = self.caller("accepting", rsock.listen(), accept)
        self.ask_server("stall", caller.port)
        return [caller]

    def unanswered(self):
        """Needs `replies_dropped`, and a link to the server, so that it is not taken for lost."""
        return [
            self._connector("resolving-addr", (next(self._absent), DEAF)),
            self._connector("connecting", (self.server, DEAF)),
        ]

    def tearing_down(self):
        """Needs `jammed`. The second caller connects again, and its last link does not delay it."""
        stuck = self.caller("tearing-down", self._stuck(), pause)
        return [stuck, self._connector("resolving-route", (self.server, DEAF), self._stuck())]

    def _stuck(self):
        """A socket whose link cannot be destroyed."""
        sock = rsock.new()
        sock.setblocking(False)
        assert sock.connect_ex((self.server, DEAF)) == errno.EINPROGRESS
        rsock.wait_until(lambda: sockets(inode=inode(sock), state="resolving-route"), "the jam")
        sock.shutdown(socket.SHUT_RDWR)
        assert sock.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR) == errno.ECONNRESET
        sock.setblocking(True)
        return sock

    def resolving_route(self):
        """Needs `jammed`, and lasts for 4 s."""
        return [self._connector("resolving-route", (self.server, DEAF))]

    def _connector(self, state, address, sock=None):
        return self.caller(state, sock or rsock.new(), lambda sock: sock.connect(address))


@contextlib.contextmanager
def replies_dropped():
    chain = f"chain input {{ type filter hook input priority 0; {REPLIES} drop; }}"
    shell(f"nft 'table inet replies {{ {chain}; }}'")
    yield
    shell("nft delete table inet replies")


@contextlib.contextmanager
def jammed(spare):
    """`spare` is the address of a second RDMA device."""
    shell(f"insmod /opt/rdmasock/test_jam.ko address={spare}")
    try:
        yield
    finally:
        shell("rmmod test_jam")
