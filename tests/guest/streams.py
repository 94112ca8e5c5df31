# SPDX-License-Identifier: GPL-2.0
"""streams.py listen|connect ADDRESS PORT [PROTOCOL]: one end of the tests of flow control.

Both ends run the same steps. They share seeds, so each knows what it should receive.
"""

import random
import select
import socket
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import rsock

MIB = 1 << 20
TINY_WRITES = 10_000


def content(name, size):
    return random.Random(name).randbytes(size)


def sizes(seed):
    """From 1 byte to 512 KiB, each order of magnitude as often as any other."""
    chance = random.Random(seed)
    while True:
        yield int(2 ** chance.uniform(0, 19))


def write(sock, data, seed):
    rest = memoryview(data)
    for size in sizes(f"writes {seed}"):
        if not rest:
            break
        sock.sendall(rest[:size])
        rest = rest[size:]
    sock.shutdown(socket.SHUT_WR)


def read(sock, expected, seed, pause=0):
    done = 0
    for size in sizes(f"reads {seed}"):
        if not (chunk := sock.recv(size)):
            break
        assert chunk == expected[done : done + len(chunk)], f"wrong bytes after {done}"
        done += len(chunk)
        time.sleep(pause)
    assert done == len(expected), f"the stream ended after {done} of {len(expected)} bytes"


class End:
    def __init__(self, role, new_connection):
        self.me, self.other = role, {"listen": "connect", "connect": "listen"}[role]
        self.new_connection = new_connection
        self.control = new_connection()
        self.sent = 0

    def meet(self, number=0):
        """Waits for the other end to come here too, and swaps a number with it."""
        self.control.sendall(number.to_bytes(8))
        return int.from_bytes(rsock.receive_exactly(self.control, 8))

    def random_sizes_both_ways_with_a_slow_reader(self):
        size = 4 * MIB
        slow_ends = "listen", "connect", "neither"
        socks = [self.new_connection() for _ in slow_ends]
        with ThreadPoolExecutor(2 * len(socks)) as pool:
            calls = []
            for sock, slow in zip(socks, slow_ends, strict=True):
                mine, theirs = (content(f"{end} {slow}", size) for end in (self.me, self.other))
                seed, pause = f"{self.me} {slow}", 0.03 * (slow == self.me)
                calls.append(pool.submit(write, sock, mine, seed))
                calls.append(pool.submit(read, sock, theirs, seed, pause))
            for call in calls:
                call.result()
        self.sent += size * len(socks)

    def both_ends_fill_their_windows_and_then_read(self):
        sock, data, sent = self.new_connection(), content(self.me, MIB), 0
        while rsock.poll(sock, select.POLLOUT, timeout=0.5):
            assert sent < 64 * MIB, "nothing holds the writer back"
            sent += sock.send(data[sent % MIB :], socket.MSG_DONTWAIT)
        sock.shutdown(socket.SHUT_WR)
        count = self.meet(sent)
        read(sock, (content(self.other, MIB) * (count // MIB + 1))[:count], self.me)
        self.sent += sent

    def one_byte_writes_to_an_idle_reader_do_not_block(self):
        sock = self.new_connection()
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if self.me == "connect":
            for byte in content("tiny", TINY_WRITES):
                assert sock.send(bytes([byte]), socket.MSG_DONTWAIT) == 1
            sock.shutdown(socket.SHUT_WR)
        self.meet()
        if self.me == "listen":
            read(sock, content("tiny", TINY_WRITES), "tiny")

    def run(self):
        for step in (
            self.random_sizes_both_ways_with_a_slow_reader,
            self.both_ends_fill_their_windows_and_then_read,
            self.one_byte_writes_to_an_idle_reader_do_not_block,
        ):
            start = time.monotonic()
            step()
            self.meet()
            rsock.say(f"{step.__name__}: {time.monotonic() - start:.1f} s")
        rsock.say("sent", self.sent)


def main(role, address, port, protocol=rsock.IPPROTO_RDMASOCK):
    port, protocol = int(port), int(protocol)
    if role == "listen":
        listener = rsock.listen(address, port, protocol=protocol)
        rsock.say("listening")
        End(role, lambda: listener.accept()[0]).run()
    else:
        End(role, lambda: rsock.connect(address, port, protocol)).run()


if __name__ == "__main__":
    main(*sys.argv[1:])
