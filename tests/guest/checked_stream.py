# SPDX-License-Identifier: GPL-2.0
"""Requests and replies in which the reader knows what every byte must be.

The client sends a seed, and the server answers with its name. Those two decide the size of
each message and the byte at each offset, so a byte that is lost, repeated, out of order or
from another connection does not match. The functions that wait are tasks of `event_loop`.
"""

import errno
import random
import select
import zlib

# A prime, so that no loss of whole buffers brings a stream back into step.
PERIOD = 1_048_573
NOISE = random.Random(0).randbytes(PERIOD) * 2
SEED_SIZE = NAME_SIZE = 8
HELLO_SIZE = SEED_SIZE + 4
# The largest outruns the window of either dialect.
SIZE_LIMITS = {1 << 14: 0.97, 1 << 18: 0.027, PERIOD: 0.003}


class WrongByte(Exception):
    pass


class Pattern:
    """One direction of one connection: the noise, from a place that the key chooses."""

    def __init__(self, key):
        self._key = key
        self._start = zlib.crc32(key)
        self.offset = 0

    def upcoming(self, count):
        place = (self._start + self.offset) % PERIOD
        return memoryview(NOISE)[place : place + count]

    def check(self, data):
        if not NOISE.startswith(data, (self._start + self.offset) % PERIOD):
            wanted = self.upcoming(len(data))
            at = next(index for index, byte in enumerate(data) if byte != wanted[index])
            raise WrongByte(
                f"at offset {self.offset + at} of {self._key!r}: "
                f"{data[at : at + 16].hex()}, not {wanted[at : at + 16].hex()}"
            )
        self.offset += len(data)


class Script:
    """What both ends of a connection know."""

    def __init__(self, seed, server):
        self.requests = Pattern(seed + b" to " + server)
        self.replies = Pattern(seed + b" from " + server)
        self._random = random.Random(int.from_bytes(seed))

    def next_sizes(self):
        """Those of a request and its reply."""
        limits = self._random.choices(list(SIZE_LIMITS), list(SIZE_LIMITS.values()), k=2)
        return [self._size(limit) for limit in limits]

    def _size(self, limit):
        if limit == min(SIZE_LIMITS):
            return int(limit ** self._random.random())
        return self._random.randint(limit // 2, limit)


def hello(seed):
    return seed + zlib.crc32(seed).to_bytes(4)


def seed_of(greeting):
    seed = greeting[:SEED_SIZE]
    if greeting != hello(seed):
        raise WrongByte(f"a connection began with {greeting.hex()}")
    return seed


def send(sock, data):
    while data:
        try:
            data = data[sock.send(data) :]
        except BlockingIOError:
            yield sock, select.EPOLLOUT, None


def receive_some(sock, limit):
    while True:
        yield sock, select.EPOLLIN, None
        try:
            data = sock.recv(limit)
        except BlockingIOError:
            continue
        if not data:
            raise EOFError
        return data


def receive(sock, count):
    data = b""
    while len(data) < count:
        data += yield from receive_some(sock, count - len(data))
    return data


def send_message(sock, pattern, size):
    yield from send(sock, pattern.upcoming(size))
    pattern.offset += size


def check_message(sock, pattern, size):
    end = pattern.offset + size
    while pattern.offset < end:
        pattern.check((yield from receive_some(sock, end - pattern.offset)))


def name_of(ending):
    return "EOF" if isinstance(ending, EOFError) else errno.errorcode[ending.errno]
