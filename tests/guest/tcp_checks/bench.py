# SPDX-License-Identifier: GPL-2.0
"""What a check works with."""

import contextlib
import os
import queue
import random
import select
import socket
import struct
import threading
import traceback

import raw_calls
import rsock

SMALL_BUFFER = 16384
FUTEX = "202"


class Bench(contextlib.ExitStack):
    """Makes sockets of one protocol on this node's addresses, and closes them after the check."""

    def __init__(self, protocol, address, address6):
        super().__init__()
        self.protocol, self.address, self.address6 = protocol, address, address6

    def differs(self, tcp, rdmasock):
        """For what Documentation/tcp-differences.md lists."""
        return tcp if self.protocol == socket.IPPROTO_TCP else rdmasock

    def new(self, address=None):
        return self.enter_context(rsock.new(address or self.address, self.protocol))

    def listen(self, address=None, backlog=8):
        return self.enter_context(rsock.listen(address or self.address, 0, backlog, self.protocol))

    def accept(self, listener):
        return self.enter_context(listener.accept()[0])

    def join(self, client, listener):
        """Connects `client`, and returns the other end."""
        client.connect(listener.getsockname())
        return self.accept(listener)

    def pair(self, address=None):
        client = self.new(address)
        return client, self.join(client, self.listen(address))

    def narrow_pair(self):
        """A pair whose way from the first to the second fills quickly."""
        client, listener = self.new(), self.listen()
        client.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, SMALL_BUFFER)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, SMALL_BUFFER)
        return client, self.join(client, listener)

    def refusing_address(self):
        sock = self.new()
        sock.bind((self.address, 0))
        return sock.getsockname()

    def full_listener(self):
        listener = self.listen(backlog=0)
        self.new().connect(listener.getsockname())
        wait_for(listener, select.POLLIN)
        return listener

    def pipe(self):
        ends = os.pipe()
        for end in ends:
            self.callback(os.close, end)
        return ends


class Background:
    """A call in a thread of its own."""

    def __init__(self, function, *arguments):
        self.outcome = queue.SimpleQueue()
        self.thread = threading.Thread(target=self._run, args=(function, arguments), daemon=True)
        self.thread.start()

    def _run(self, function, arguments):
        try:
            self.outcome.put((function(*arguments), None))
        except Exception as error:
            self.outcome.put((None, error))

    def blocked(self):
        """Waits until the call sleeps in the kernel, and not for a lock."""
        task = f"/proc/self/task/{self.thread.native_id}"

        def asleep():
            assert self.outcome.empty(), f"the call did not block: {self.outcome.get()}"
            with (
                contextlib.suppress(FileNotFoundError, ProcessLookupError),
                open(f"{task}/syscall") as syscall,
                open(f"{task}/stat") as stat,
            ):
                number = syscall.read().split()[0]
                sleeping = stat.read().rpartition(") ")[2][0] == "S"
                return sleeping and number not in ("running", FUTEX) and self._still(task, number)

        rsock.wait_until(asleep, "the call to block")
        return self

    @staticmethod
    def _still(task, number):
        with open(f"{task}/syscall") as syscall:
            return syscall.read().split()[0] == number

    def result(self):
        value, error = self.outcome.get(timeout=rsock.PATIENCE)
        if error:
            raise error
        return value


def same(got, expected):
    assert got == expected, f"got {got!r:.200}, expected {expected!r:.200}"


def noise(size):
    return random.Random(size).randbytes(size)


def wait_for(sock, bits):
    assert rsock.poll(sock, bits, rsock.PATIENCE) & bits, f"poll never gave {bits:#x}"


def deliver(sender, receiver, data):
    """Sends, and waits until it has all arrived."""
    expected = raw_calls.ioctl(receiver, raw_calls.FIONREAD) + len(data)
    sender.sendall(data)
    rsock.wait_until(lambda: raw_calls.ioctl(receiver, raw_calls.FIONREAD) == expected, "data")


def talk(one, other):
    for sender, receiver in (one, other), (other, one):
        sender.sendall(b"hello")
        same(rsock.receive_exactly(receiver, 5), b"hello")


def read_to_end(sock):
    return b"".join(iter(lambda: sock.recv(1 << 16), b""))


def fill(sock):
    """Sends until the other end takes no more, and returns what was sent."""
    block, sent, settled = noise(1 << 15), bytearray(), False
    while True:
        try:
            sent += block[: sock.send(block, socket.MSG_DONTWAIT)]
            settled = False
        except BlockingIOError:
            # The wait may have freed less room than poll reports, so a send has the last word.
            if settled:
                return bytes(sent)
            settled = not rsock.poll(sock, select.POLLOUT, 0.3) and _all_held_back(sock)


def _all_held_back(sock):
    queued = raw_calls.ioctl(sock, raw_calls.SIOCOUTQ)
    return queued == raw_calls.ioctl(sock, raw_calls.SIOCOUTQNSD)


def set_timeout(sock, option, seconds):
    value = struct.pack("ll", *divmod(int(seconds * 1e6), 10**6))
    sock.setsockopt(socket.SOL_SOCKET, option, value)


def fork(function):
    """Runs `function` in a child, and returns a function that waits for its exit code."""
    if (child := os.fork()) == 0:
        try:
            function()
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)
    return lambda: os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
