# SPDX-License-Identifier: GPL-2.0
"""stopwatch.py FOLDER: a puppet for the benchmark's recovery and memory parts.

It reads the monotonic clock beside each event, so the time that orders take does not count.
Every byte that a server sends is its `mark`, which tells the client who has served it.
"""

import contextlib
import errno
import itertools
import mmap
import os
import re
import resource
import select
import socket
import sys
import threading
import time
from pathlib import Path

import kernel_memory
import puppet
import rsock

BLOCK = 4096
FILES = 4096
LOST = errno.ETIMEDOUT, errno.ECONNRESET


def request(sock: socket.socket, size: int) -> int:
    """Returns the mark of the reply."""
    sock.sendall(bytes(size))
    return rsock.receive_exactly(sock, size)[-1]


def busy_seconds() -> float:
    """The time that any task has run, kernel threads included."""
    rows = (line.split() for line in Path("/proc/schedstat").read_text().splitlines())
    return sum(int(row[7]) for row in rows if row[0].startswith("cpu")) / 1e9


def answer(listener: socket.socket, mark: int) -> None:
    """One thread serves all, since a thread for each would weigh more than its connection."""
    poller, socks = select.epoll(), {}
    poller.register(listener, select.EPOLLIN)
    room, marks = bytearray(1 << 16), memoryview(bytes([mark]) * (1 << 16))
    while True:
        for fd, _ in poller.poll():
            if fd == listener.fileno():
                with contextlib.suppress(ConnectionError):
                    sock = listener.accept()[0]
                    socks[sock.fileno()] = sock
                    poller.register(sock, select.EPOLLIN)
                continue
            with contextlib.suppress(OSError):
                if count := socks[fd].recv_into(room):
                    socks[fd].sendall(marks[:count])
                    continue
            socks.pop(fd).close()


class Stopwatch:
    def __init__(self) -> None:
        self.links: list[socket.socket] = []
        self.server = ("", 0)

    def serve(self, port: int, mark: int) -> None:
        listener = rsock.listen(port=port, backlog=1024)
        threading.Thread(target=answer, args=(listener, mark), daemon=True).start()

    def _dial(self, count: int, doomed: list[socket.socket]) -> float:
        """Makes `count` links now, and one as each of `doomed` fails. Returns when all were up."""
        wanted = len(self.links) + count + len(doomed)
        socks = {sock.fileno(): sock for sock in doomed}

        def start() -> None:
            sock = rsock.new()
            sock.setblocking(False)
            assert sock.connect_ex(self.server) == errno.EINPROGRESS
            socks[sock.fileno()] = sock
            poller.register(sock, select.EPOLLOUT)

        with select.epoll() as poller:
            for sock in doomed:
                poller.register(sock, select.EPOLLIN)
            for _ in range(count):
                start()
            while len(self.links) < wanted:
                for fd, events in poller.poll():
                    sock = socks.pop(fd)
                    poller.unregister(fd)
                    if events == select.EPOLLOUT:
                        self.links.append(sock)
                    else:
                        assert sock.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR) in LOST
                        sock.close()
                        start()
            return time.monotonic()

    def connect(self, address: str, port: int, count: int) -> float:
        """Returns the seconds that `count` more links took, all begun at once."""
        self.server, start = (address, port), time.monotonic()
        return self._dial(count, []) - start

    def await_loss(self) -> float:
        """Returns when the first link failed."""
        assert rsock.poll(self.links[0], select.POLLIN, rsock.PATIENCE) & select.POLLERR
        return time.monotonic()

    def recover(self) -> float:
        """Replaces each link as it fails. Returns when the last was back."""
        doomed, self.links = self.links, []
        return self._dial(0, doomed)

    def exchange(self, size: int) -> list[int]:
        """Sends and receives `size` bytes on each link. Returns the marks that it has seen."""
        for sock in self.links:
            sock.setblocking(True)
        return sorted({request(sock, size) for sock in self.links})

    def close(self, count: int) -> None:
        for _ in range(count):
            self.links.pop().close()

    def request_until(self, mark: int, address: str, port: int) -> tuple[float, int]:
        """Returns when the server with `mark` first replied, and how many replies came before."""
        served = 0
        while True:
            with (
                rsock.connect(address, port) as sock,
                contextlib.suppress(TimeoutError, ConnectionResetError),
            ):
                while request(sock, BLOCK) != mark:
                    served += 1
                return time.monotonic(), served

    def read_until(self, mark: int, path: str) -> tuple[float, int]:
        """The same for direct reads of a file or a disk."""
        block = mmap.mmap(-1, BLOCK)
        with open(os.open(path, os.O_RDONLY | os.O_DIRECT), "rb", buffering=0) as file:
            for served in itertools.count():
                assert os.preadv(file.fileno(), [block], 0) == BLOCK
                if block[-1] == mark:
                    return time.monotonic(), served

    def write_through_a_stall(self, path: str, stall: float) -> tuple[float, int]:
        """Makes direct writes until one takes `stall`. Returns when it ended, and its number."""
        block = mmap.mmap(-1, BLOCK)
        with open(os.open(path, os.O_WRONLY | os.O_DIRECT), "wb", buffering=0) as file:
            for served in itertools.count():
                begun = time.monotonic()
                assert os.pwrite(file.fileno(), block, BLOCK) == BLOCK
                if served and (ended := time.monotonic()) - begun >= stall:
                    return ended, served

    def load(self, seconds: float) -> float:
        """The whole node's work in the next seconds, in percent of one processor."""
        before = busy_seconds()
        time.sleep(seconds)
        return (busy_seconds() - before) / seconds * 100

    def memory(self) -> dict[str, int]:
        """The KiB that the kernel holds, and those of them that are soft-RoCE's queues."""
        held = sum(kernel_memory.measure()["sizes"].values())
        areas = re.findall(r"rxe_queue_init.* pages=(\d+)", Path("/proc/vmallocinfo").read_text())
        return {"held": held, "queues": sum(map(int, areas)) * kernel_memory.PAGE_KIB}


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_NOFILE, (FILES, FILES))
    puppet.main(Stopwatch(), *sys.argv[1:])
