# SPDX-License-Identifier: GPL-2.0
"""duplex.py serve PORT BLOCK PAUSE LASTING | call ADDRESS PORT BLOCK PAUSE LASTING PASSING

Both ends of each stream write a block of checked bytes after each pause. The caller keeps
LASTING streams open, and PASSING others that each end in one of the ways of closing and are
replaced. A wrong byte, or a stream that ends early with no error, ends the program. An error
is printed. A roll call is answered once every lasting stream has received since. It may be
made only when that end has said "connected", since it knows of them all only then.
"""

import json
import os
import random
import select
import socket
import struct
import sys
import time
from contextlib import suppress

import checked_stream as stream
import rsock
from event_loop import ROLL_CALL, Loop

# The seed, and how many bytes the caller and the server are to send.
PLAN = struct.Struct("8sQQ")
FOR_EVER = 1 << 62
LONGEST_PASSING = 1 << 16


class End:
    def __init__(self, block, pause):
        self.block, self.pause = int(block), float(pause)
        self.loop = Loop({ROLL_CALL: self.call_roll})
        self.lasting, self.absent = set(), set()
        self.calls = self.received = self.finished = self.stall = 0

    def call_roll(self):
        self.calls += 1
        self.absent = set(self.lasting)

    def note(self, sock, count, gap):
        self.received += count
        if sock not in self.lasting:
            return
        self.stall = max(self.stall, gap)
        if sock in self.absent:
            self.absent.remove(sock)
            if not self.absent:
                totals = {name: getattr(self, name) for name in ("received", "finished", "stall")}
                rsock.say(f"roll call {self.calls}: {json.dumps(totals)}")
                self.stall = 0

    def exchange(self, sock, outgoing, to_send, incoming, to_receive):
        """Whichever end finishes first shuts its direction down, and each waits for the other's."""
        if to_receive == FOR_EVER:
            self.lasting.add(sock)
        due = heard = time.monotonic()
        writing = reading = True
        while writing or reading:
            wait = due - time.monotonic()
            events = select.EPOLLIN * reading | select.EPOLLOUT * (writing and wait <= 0)
            yield sock, events, wait if writing and wait > 0 else None
            now = time.monotonic()
            with suppress(BlockingIOError):
                if reading and (data := sock.recv(1 << 18)):
                    incoming.check(data)
                    self.note(sock, len(data), now - heard)
                    heard = now
                elif reading:
                    assert incoming.offset == to_receive, f"an end of file at {incoming.offset}"
                    reading = False
            with suppress(BlockingIOError):
                if writing and due <= now:
                    block = outgoing.upcoming(min(self.block, to_send - outgoing.offset))
                    outgoing.offset += sock.send(block)
                    due = now + self.pause
                    if not (writing := outgoing.offset < to_send):
                        sock.shutdown(socket.SHUT_WR)
        check_error(sock)
        self.finished += 1

    def guarded(self, sock, task):
        try:
            yield from task
        except (OSError, EOFError) as ending:
            rsock.say(f"ended by {stream.name_of(ending)}")
        self.lasting.discard(sock)
        sock.close()

    def accept(self, listener):
        listener.setblocking(False)
        rsock.say("listening")
        while True:
            yield listener, select.EPOLLIN, None
            with suppress(BlockingIOError):
                sock = listener.accept()[0]
                sock.setblocking(False)
                self.loop.start(self.guarded(sock, self.serve(sock)))

    def serve(self, sock):
        try:
            plan = yield from stream.receive(sock, PLAN.size)
        except OSError:
            # An attempt that was given up just as it was accepted.
            return
        seed, to_receive, to_send = PLAN.unpack(plan)
        script = stream.Script(seed, b"")
        yield from self.exchange(sock, script.replies, to_send, script.requests, to_receive)

    def call(self, sock, destination, sizes):
        sock.setblocking(False)
        sock.connect_ex(destination)
        yield sock, select.EPOLLOUT, None
        check_error(sock)
        seed = random.randbytes(stream.SEED_SIZE)
        yield from stream.send(sock, PLAN.pack(seed, *sizes))
        script = stream.Script(seed, b"")
        yield from self.exchange(sock, script.requests, sizes[0], script.replies, sizes[1])

    def call_once(self, destination, sizes):
        sock = rsock.new(destination[0])
        yield from self.guarded(sock, self.call(sock, destination, sizes))

    def call_again_and_again(self, destination):
        while True:
            sizes = [random.randint(1, LONGEST_PASSING) for _ in range(2)]
            yield from self.call_once(destination, sizes)
            yield None, 0, 0.05


def check_error(sock):
    if error := sock.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
        raise OSError(error, os.strerror(error))


def serve(port, block, pause, lasting):
    end = End(block, pause)
    end.loop.start(end.accept(rsock.listen("::", int(port))))
    end.loop.start(announce(end, int(lasting)))
    end.loop.run()


def call(address, port, block, pause, lasting, passing):
    end, destination = End(block, pause), (address, int(port))
    for _ in range(int(lasting)):
        end.loop.start(end.call_once(destination, [FOR_EVER] * 2))
    for _ in range(int(passing)):
        end.loop.start(end.call_again_and_again(destination))
    end.loop.start(announce(end, int(lasting)))
    end.loop.run()


def announce(end, lasting):
    while len(end.lasting) < lasting:
        yield None, 0, 0.01
    rsock.say("connected")


if __name__ == "__main__":
    {"serve": serve, "call": call}[sys.argv[1]](*sys.argv[2:])
