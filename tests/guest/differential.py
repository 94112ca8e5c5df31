# SPDX-License-Identifier: GPL-2.0
"""differential.py ADDRESS FIRST_SEED COUNT: makes the same random calls on TCP and on rdmasock.

Each protocol has a server, a client and an accepted socket, all nonblocking. After each call
the results must agree, and then all that can be seen of the sockets must come to agree. Within
a node TCP has done its work when a call returns, so that wait is also the settling.
"""

import collections
import errno
import itertools
import random
import select
import socket
import sys
import time

import raw_calls
import rsock
from raw_calls import CLOSE, FIN_WAIT1, FIN_WAIT2, LISTEN, SYN_SENT
from tcp_checks.bench import Bench

STEPS = 60
MAX_REPORTS = 3
SITUATIONS = 8
SERVER, CLIENT, ACCEPTED = "server", "client", "accepted"
EVENTS = 0x3FF | select.POLLRDHUP
FAILED = select.POLLERR | select.POLLIN | select.POLLRDNORM | select.POLLRDHUP
# Below the ports that the kernel picks.
PORTS = itertools.cycle(range(10000, 30000))
REFUSING_PORT = 9999

Look = collections.namedtuple("Look", "poll state unread has_peer")


def outcome(function, *arguments):
    try:
        return function(*arguments)
    except OSError as failure:
        return errno.errorcode[failure.errno]


class World:
    """The sockets of one protocol. Each public method but `call` and `look` is a call to try."""

    def __init__(self, bench):
        self.bench, self.sockets, self.port = bench, {}, None
        self.errors = {}
        self.full = bench.full_listener().getsockname()

    def call(self, name, role, *arguments):
        return outcome(getattr(self, name), role, *arguments)

    def look(self, role):
        sock = self.sockets[role]
        state = raw_calls.state(sock)
        return Look(
            rsock.poll(sock, EVENTS),
            # The difference is only an acknowledgement that TCP delays.
            FIN_WAIT2 if state == FIN_WAIT1 else state,
            outcome(raw_calls.ioctl, sock, raw_calls.FIONREAD),
            outcome(sock.getpeername) != "ENOTCONN",
        )

    def _adopt(self, role, sock):
        sock.setblocking(False)
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.sockets[role] = sock

    def open(self, role, port):
        self._adopt(role, sock := rsock.new(self.bench.address, self.bench.protocol))
        if role == SERVER:
            self.port = port
            sock.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            sock.bind((self.bench.address, port))

    def close(self, role):
        self.sockets.pop(role).close()

    def abort(self, role):
        raw_calls.reset(self.sockets.pop(role))

    def listen(self, role):
        self.sockets[role].listen()

    def accept(self, role):
        sock = self.sockets[role].accept()[0]
        if ACCEPTED in self.sockets:
            self.close(ACCEPTED)
        self._adopt(ACCEPTED, sock)

    def connect(self, role, target):
        port = {SERVER: self.port, "refusing": REFUSING_PORT, "full": self.full[1]}[target]
        self.sockets[role].connect((self.bench.address, port))

    def disconnect(self, role):
        raw_calls.disconnect(self.sockets[role])

    def send(self, role, size):
        return self.sockets[role].send(random.Random(size).randbytes(size))

    def recv(self, role, size, flags):
        return raw_calls.receive(self.sockets[role], size, flags)

    def shutdown(self, role, how):
        self.sockets[role].shutdown(how)

    def take_error(self, role):
        number = raw_calls.take_error(self.sockets[role])
        return errno.errorcode.get(number)

    def low_water(self, role, count):
        self.sockets[role].setsockopt(socket.SOL_SOCKET, socket.SO_RCVLOWAT, count)


class Oracle(World):
    """TCP, with the differences that Documentation/tcp-differences.md lists laid over it."""

    def __init__(self, bench):
        super().__init__(bench)
        # `errors` has that of each failed socket, taken from TCP as soon as it has one.
        self.unreported = set()
        # The sockets that were connecting when last seen open.
        self.connecting = set()

    def look(self, role):
        look = super().look(role)
        if look.poll & select.POLLERR:
            self.errors[role] = super().take_error(role)
            self.unreported.add(role)
        if look.has_peer:
            self.connecting.discard(role)
        return look._replace(poll=look.poll | (FAILED if role in self.errors else 0))

    def _forget(self, role):
        self.errors.pop(role, None)
        self.unreported.discard(role)
        self.connecting.discard(role)

    def _adopt(self, role, sock):
        self._forget(role)
        super()._adopt(role, sock)

    def take_error(self, role):
        if role in self.unreported:
            self.unreported.remove(role)
            return self.errors[role]
        return None

    def send(self, role, size):
        return self.errors.get(role) or super().send(role, size)

    def recv(self, role, size, flags):
        # EPIPE is a reset that followed the end of the stream.
        failed = self.errors.get(role) not in (None, "EPIPE")
        if failed and not self.look(role).unread:
            return self.errors[role]
        return super().recv(role, size, flags)

    def listen(self, role):
        return "EINVAL" if role in self.errors else super().listen(role)

    def connect(self, role, target):
        if failure := self.errors.get(role):
            unheard = role in self.connecting and role in self.unreported
            self.disconnect(role)
            if unheard:
                return failure
        self.connecting.add(role)
        return super().connect(role, target)

    def disconnect(self, role):
        super().disconnect(role)
        super().take_error(role)
        self._forget(role)

    def shutdown(self, role, how):
        if raw_calls.state(self.sockets[role]) == CLOSE:
            return "ENOTCONN"
        return super().shutdown(role, how)


def choose(rng, looks):
    """The next call. Any can come in any state, but those that lead onwards are likelier."""
    state = {role: look.state for role, look in looks.items()}
    if SERVER not in looks:
        return "open", SERVER, next(PORTS)
    calls = [(20, ("open", CLIENT, None))] if CLIENT not in looks else []
    # A second connection in the queue could not be seen to have arrived.
    queued = state[SERVER] == LISTEN and looks[SERVER].poll & select.POLLIN
    for role, look in looks.items():
        idle = look.state == CLOSE
        weight = 0.15 if role == SERVER else 0.4 if idle else 1
        flags = rng.choice((0, 0, socket.MSG_PEEK, socket.MSG_WAITALL))
        calls += [
            (weight * share, (name, role, *arguments))
            for share, name, *arguments in (
                (6, "send", rng.choice((0, 1, 7, 100, rng.randrange(3000)))),
                (6, "recv", rng.choice((0, 1, 50, 9000, 9000)), flags),
                (2.5, "shutdown", rng.randrange(3)),
                (1.5, "take_error"),
                (0.8, "close"),
                (0.6, "abort"),
                (0.4, "disconnect"),
                (0.5, "low_water", rng.choice((1, 1, 10))),
                (1.5, "connect", rng.choice(("refusing", "full"))),
                (60 if role == SERVER and idle else 0.2, "listen"),
                (
                    0.3 if role != SERVER else 40 * (ACCEPTED not in looks) if queued else 1,
                    "accept",
                ),
            )
        ]
    if CLIENT in looks and not queued:
        ready = state[CLIENT] == CLOSE and state[SERVER] == LISTEN
        calls.append((15 if ready else 1, ("connect", CLIENT, SERVER)))
    if queued and ACCEPTED in looks:
        calls.append((8, (rng.choice(("close", "abort")), ACCEPTED)))
    weights, calls = zip(*calls, strict=True)
    return rng.choices(calls, weights)[0]


def settle(oracle, subject):
    deadline = time.monotonic() + rsock.PATIENCE
    while True:
        expected, got = ({role: it.look(role) for role in it.sockets} for it in (oracle, subject))
        if got == expected:
            return expected
        assert time.monotonic() < deadline, f"\n  TCP      {expected}\n  rdmasock {got}"
        time.sleep(0.002)


def situation(oracle, role, look):
    if role in oracle.errors:
        return "refused" if oracle.errors[role] == "ECONNREFUSED" else "reset"
    if look.state in (LISTEN, SYN_SENT):
        return "listening" if look.state == LISTEN else "connecting"
    if look.state == CLOSE:
        return "ended" if look.poll & select.POLLRDHUP else "unconnected"
    return "shut down" if look.poll & select.POLLRDHUP or look.state == FIN_WAIT2 else "connected"


def agree(seed, oracle, subject, tally):
    rng, looks, history = random.Random(seed), {}, []
    try:
        for _ in range(STEPS):
            _, role, *_ = call = choose(rng, looks)
            if role in looks:
                tally[situation(oracle, role, looks[role])] += 1
            expected, got = oracle.call(*call), subject.call(*call)
            history.append(f"{' '.join(map(str, call))} -> {expected!r:.40}")
            assert got == expected, f"rdmasock gave {got!r:.40}"
            looks = settle(oracle, subject)
    except AssertionError as difference:
        rsock.say(f"seed {seed} differs after:", *(f"\n  {line}" for line in history), difference)
        return False
    finally:
        for world in oracle, subject:
            for role in list(world.sockets):
                world.abort(role)
    return True


def main(address, first, count):
    tally = collections.Counter()
    with (
        Bench(socket.IPPROTO_TCP, address, None) as tcp,
        Bench(rsock.IPPROTO_RDMASOCK, address, None) as rdmasock,
    ):
        worlds = Oracle(tcp), World(rdmasock)
        seeds = range(int(first), int(first) + int(count))
        differing = (seed for seed in seeds if not agree(seed, *worlds, tally))
        assert not list(itertools.islice(differing, MAX_REPORTS))
    rsock.say(f"{count} sequences of {STEPS} calls agree; calls by state: {dict(tally)}")
    assert len(tally) == SITUATIONS, "some state was never reached"


if __name__ == "__main__":
    main(*sys.argv[1:])
