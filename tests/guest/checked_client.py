# SPDX-License-Identifier: GPL-2.0
"""checked_client.py ADDRESS PORT SEED NATIVE BEEGFS: keeps that many sockets of each dialect busy.

Each sends requests to checked_server.py, and connects again after any error. A wrong byte ends
the program. A roll call is answered, with the totals so far, once every socket has had the
reply to a request that it began after the call.
"""

import json
import os
import random
import select
import socket
import sys
from collections import Counter

import checked_stream as stream
import rsock
from event_loop import CLOSE_SOME, LIST_ABSENT, ROLL_CALL, Abandon, Loop, close_abruptly

SOL_RDMASOCK, DIALECT, BUFFERS, BUFFER_SIZE = 259, 1, 2, 3
BEEGFS = 1
# The defaults, the least that the dialect allows, and a few large buffers.
BEEGFS_SHAPES = (70, 8192), (3, 4096), (8, 65536)
# On average a socket rests for this long, times the number of sockets, between its requests.
REST = 0.01
RETRY_PAUSE = 0.5


class Caller:
    """One socket, and those that take its place."""

    def __init__(self, client, seed, options):
        self.client = client
        self.chance = random.Random(seed)
        self.options = options
        self.sock = None
        self.doing = "connect"
        self.task = self.persist()

    def persist(self):
        while True:
            try:
                if self.doing == "pause":
                    yield None, 0, RETRY_PAUSE * (1 + self.chance.random())
                yield from self.connect()
                yield from self.converse()
            except Abandon:
                if self.sock:
                    close_abruptly(self.sock, self.chance)
                self.sock = None
            except (OSError, EOFError) as ending:
                self.give_up(ending)

    def give_up(self, ending):
        if self.doing == "connect":
            self.client.connect_errors[stream.name_of(ending)] += 1
            self.doing = "pause"
        else:
            self.client.link_errors[stream.name_of(ending)] += 1
        # Only a socket that has failed may connect again.
        if self.sock and (isinstance(ending, EOFError) or self.chance.random() < 0.5):
            self.sock.close()
            self.sock = None

    def connect(self):
        self.doing = "connect"
        if not self.sock:
            self.sock = rsock.new()
            self.sock.setblocking(False)
            for option, value in self.options.items():
                self.sock.setsockopt(SOL_RDMASOCK, option, value)
        try:
            self.sock.connect(self.client.destination)
        except BlockingIOError:
            yield self.sock, select.EPOLLOUT, None
            if error := self.sock.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
                raise OSError(error, os.strerror(error)) from None
        self.client.connections += 1

    def converse(self):
        client, sock = self.client, self.sock
        self.doing = "greet"
        seed = self.chance.randbytes(stream.SEED_SIZE)
        yield from stream.send(sock, stream.hello(seed))
        server = yield from stream.receive(sock, stream.NAME_SIZE)
        script = stream.Script(seed, server)
        while True:
            call = client.call
            request, reply = script.next_sizes()
            self.doing = "send"
            yield from stream.send_message(sock, script.requests, request)
            self.doing = "receive"
            yield from stream.check_message(sock, script.replies, reply)
            # The server replies only to a request that it has checked.
            client.verified += request + reply
            client.exchanges += 1
            if call == client.call:
                client.mark_present(self, server.decode().strip())
                yield from self.rest()

    def rest(self):
        self.doing = "rest"
        seconds = self.chance.uniform(0, 2 * REST * len(self.client.callers))
        if (yield self.sock, select.EPOLLIN, seconds):
            data = yield from stream.receive_some(self.sock, 16)
            raise stream.WrongByte(f"{data.hex()} came with no request")


class Client:
    def __init__(self, destination, seed, native, beegfs):
        self.destination = destination
        self.chance = random.Random(seed)
        shapes = (BEEGFS_SHAPES[number % len(BEEGFS_SHAPES)] for number in range(beegfs))
        options = [{}] * native + [{DIALECT: BEEGFS, BUFFERS: n, BUFFER_SIZE: b} for n, b in shapes]
        self.callers = [Caller(self, self.chance.getrandbits(64), it) for it in options]
        self.connections = self.exchanges = self.verified = self.call = 0
        self.link_errors, self.connect_errors = Counter(), Counter()
        self.absent, self.answered_by = set(), Counter()
        self.loop = Loop(
            {CLOSE_SOME: self.close_some, ROLL_CALL: self.call_roll, LIST_ABSENT: self.list_absent}
        )

    def call_roll(self):
        self.call += 1
        self.absent, self.answered_by = set(self.callers), Counter()
        for caller in self.callers:
            if caller.doing in ("rest", "pause"):
                self.loop.cut_short(caller.task)

    def mark_present(self, caller, server):
        if caller not in self.absent:
            return
        self.absent.remove(caller)
        self.answered_by[server] += 1
        if not self.absent:
            fields = "answered_by connections exchanges verified link_errors connect_errors"
            totals = {field: getattr(self, field) for field in fields.split()}
            rsock.say(f"roll call {self.call}: {json.dumps(totals)}")

    def list_absent(self):
        states = Counter(f"{it.doing} {'beegfs' if it.options else 'native'}" for it in self.absent)
        rsock.say(f"absent: {dict(states)}; connects gave {dict(self.connect_errors)}")

    def close_some(self):
        for caller in self.chance.sample(self.callers, len(self.callers) // 3):
            self.loop.abandon(caller.task)
        rsock.say("closed some")


def main(address, port, seed, native, beegfs):
    client = Client((address, int(port)), int(seed), int(native), int(beegfs))
    for caller in client.callers:
        client.loop.start(caller.task)
    rsock.say("calling")
    client.loop.run()


if __name__ == "__main__":
    main(*sys.argv[1:])
