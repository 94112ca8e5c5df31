# SPDX-License-Identifier: GPL-2.0
"""differential_ports.py ADDRESS ADDRESS6 COUNT: random binds and options, on TCP and on rdmasock.

A few sockets of each protocol contend for two ports. They set options, bind, listen, connect and
start again, in any order. Each call must give the same result, and so must all that can be read of
a socket afterwards. So must the options of what a listener accepts.
"""

import collections
import itertools
import random
import socket
import sys
from socket import IPPROTO_IP, IPPROTO_IPV6, IPPROTO_TCP, SOL_SOCKET

import raw_calls
import rsock
from differential import outcome
from tcp_checks.bench import Bench

STEPS, SOCKETS = 40, 3
FOREIGN = {False: "198.51.100.1", True: "2001:db8:9::1"}
WILDCARD = {False: "0.0.0.0", True: "::"}
# Below the ports that the kernel picks, and those of differential.py.
FIRST_PORT = 2000
REUSE = SOL_SOCKET, socket.SO_REUSEADDR
# With the values to try, of which some are wrong.
OPTIONS = {
    REUSE: (0, 1, 1, 1),
    (SOL_SOCKET, socket.SO_KEEPALIVE): (0, 1),
    (SOL_SOCKET, socket.SO_RCVLOWAT): (0, 1, 100),
    (IPPROTO_IP, raw_calls.IP_FREEBIND): (0, 1, 5),
    (IPPROTO_IP, socket.IP_BIND_ADDRESS_NO_PORT): (0, 1),
    (IPPROTO_IP, socket.IP_TOS): (0, 0x68, 0x6B, 0x168),
    (IPPROTO_IPV6, raw_calls.IPV6_FREEBIND): (0, 1),
    (IPPROTO_IPV6, socket.IPV6_V6ONLY): (0, 1),
    (IPPROTO_IPV6, socket.IPV6_TCLASS): (-2, -1, 0x28, 0x2B, 256),
    (IPPROTO_TCP, socket.TCP_NODELAY): (0, 1),
    (IPPROTO_TCP, socket.TCP_CORK): (0, 1),
    (IPPROTO_TCP, socket.TCP_USER_TIMEOUT): (-1, 0, 100_000),
    (IPPROTO_TCP, socket.TCP_KEEPIDLE): (0, 50, 32768),
    (IPPROTO_TCP, socket.TCP_KEEPINTVL): (0, 50),
    (IPPROTO_TCP, socket.TCP_KEEPCNT): (5, 128),
}
# Each must have happened, or the sequences show little.
WANTED = {
    ("bind", None),
    ("bind", "EADDRINUSE"),
    ("bind", "EADDRNOTAVAIL"),
    ("bind", "EINVAL"),
    ("listen", None),
    ("connect", None),
    ("set", "EINVAL"),
    ("visit", None),
}


def options_of(sock):
    return {option: outcome(sock.getsockopt, *option) for option in OPTIONS}


class World:
    """The sockets of one protocol. Each public method but `look` is a call to try."""

    def __init__(self, bench):
        self.bench, self.sockets, self.far_ends, self.inherited = bench, {}, {}, None
        self.servers = [bench.listen("::") for _ in range(2)]

    def _own_address(self, sock):
        return self.bench.address6 if sock.family == socket.AF_INET6 else self.bench.address

    def look(self, name, ports):
        sock = self.sockets[name]
        address, port, *_ = sock.getsockname()
        port = port if port in (0, *ports) else "picked"
        return address, port, raw_calls.state(sock), options_of(sock), self.inherited

    def open(self, name, ipv6):
        self.close(name)
        self.sockets[name] = rsock.new(WILDCARD[ipv6], self.bench.protocol)

    def close(self, name):
        """A reset leaves TCP no TIME_WAIT."""
        for table in self.sockets, self.far_ends:
            if name in table:
                raw_calls.reset(table.pop(name))

    def set(self, name, option, value):
        self.sockets[name].setsockopt(*option, value)

    def bind(self, name, address, port):
        self.sockets[name].bind((address, port))

    def listen(self, name):
        self.sockets[name].listen()

    def connect(self, name, number):
        sock, server = self.sockets[name], self.servers[number]
        sock.connect((self._own_address(sock), server.getsockname()[1]))
        self.far_ends[name] = server.accept()[0]

    def visit(self, name):
        """Connects to a listener, and notes the options of what it accepts."""
        sock = self.sockets[name]
        client = rsock.connect(self._own_address(sock), sock.getsockname()[1], self.bench.protocol)
        accepted = sock.accept()[0]
        self.inherited = options_of(accepted)
        for end in accepted, client:
            raw_calls.reset(end)


def choose(rng, oracle, ports):
    name = rng.randrange(SOCKETS)
    if name not in oracle.sockets or rng.random() < 0.1:
        return "open", name, rng.random() < 0.5
    sock = oracle.sockets[name]
    ipv6, (address, port, *_) = sock.family == socket.AF_INET6, sock.getsockname()
    own = oracle.bench.address6 if ipv6 else oracle.bench.address
    option = rng.choice([REUSE, rng.choice(list(OPTIONS)), rng.choice(list(OPTIONS))])
    wanted = rng.choice((own, own, WILDCARD[ipv6], FOREIGN[ipv6])), rng.choice((0, *ports, *ports))
    calls = [
        (6, ("set", name, option, rng.choice(OPTIONS[option]))),
        (1 if port else 6, ("bind", name, *wanted)),
    ]
    # Documentation/tcp-differences.md says why a listener must have its port to itself.
    if not port or sum(it.getsockname()[1] == port for it in oracle.sockets.values()) == 1:
        calls.append((1.5, ("listen", name)))
    if address != FOREIGN[ipv6]:
        calls.append((2, ("connect", name, rng.randrange(2))))
        if raw_calls.state(sock) == raw_calls.LISTEN:
            calls.append((4, ("visit", name)))
    weights, calls = zip(*calls, strict=True)
    return rng.choices(calls, weights)[0]


def agree(seed, worlds, tally):
    rng, history = random.Random(seed), []
    ports = FIRST_PORT + 2 * seed, FIRST_PORT + 2 * seed + 1
    try:
        for _ in range(STEPS):
            method, name, *arguments = call = choose(rng, worlds[0], ports)
            results = [outcome(getattr(it, method), name, *arguments) for it in worlds]
            history.append(f"{' '.join(map(str, call))} -> {results[0]}")
            assert results[0] == results[1], f"\n  rdmasock gave {results[1]}"
            tally[method, results[0]] += 1
            expected, got = (it.look(name, ports) for it in worlds)
            assert got == expected, f"\n  TCP      {expected}\n  rdmasock {got}"
    except AssertionError as difference:
        rsock.say(f"seed {seed} differs after:", *(f"\n  {line}" for line in history), difference)
        return False
    finally:
        for world, name in itertools.product(worlds, range(SOCKETS)):
            world.close(name)
            world.inherited = None
    return True


def main(address, address6, count):
    tally = collections.Counter()
    with (
        Bench(socket.IPPROTO_TCP, address, address6) as tcp,
        Bench(rsock.IPPROTO_RDMASOCK, address, address6) as rdmasock,
    ):
        worlds = World(tcp), World(rdmasock)
        differing = (seed for seed in range(int(count)) if not agree(seed, worlds, tally))
        assert not list(itertools.islice(differing, 5))
    rsock.say(f"{count} sequences of {STEPS} calls agree: {dict(tally)}")
    assert tally.keys() >= WANTED, f"never seen: {WANTED - tally.keys()}"


if __name__ == "__main__":
    main(*sys.argv[1:])
