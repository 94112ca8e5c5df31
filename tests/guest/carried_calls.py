# SPDX-License-Identifier: GPL-2.0
"""carried_calls.py ADDRESS ADDRESS6 NAME...: makes TCP's calls on connections that are carried.

A name is a group of tcp_checks, or a check of this file for what only TCP has. Each must be run
under a rule that requires a link, but for the random calls, whose rule has the subject's ports.
"""

import collections
import json
import select
import signal
import socket
import struct
import subprocess
import sys
import time

import differential
import like_tcp
import raw_calls
import rsock
from tcp_checks.bench import Background, Bench, deliver, noise, same, talk, wait_for

SEQUENCES = 25
# The server of the subject listens this far above that of the oracle.
CARRIED_PORTS_OFFSET = 10000
TCP_ULP, SOL_TLS, TLS_TX, TLS_RX = 31, 282, 1, 2
SO_ZEROCOPY, MSG_ZEROCOPY, SIOCATMARK = 60, 0x4000000, 0x8905


def await_link(sock):
    """Waits until both ends of a connection are carried."""
    port = sock.getsockname()[1]

    def is_carried():
        sockets = json.loads(subprocess.check_output(["rdmasock", "sockets", "--json"]))
        ours = (end for end in sockets if port in (end["local_port"], end.get("remote_port")))
        return sum(end["transport"] == "rdma" for end in ours) >= 2

    rsock.wait_until(is_carried, "the connection to be carried")


class CarriedBench(Bench):
    """Some checks allow less time than a link takes to be made."""

    def join(self, client, listener):
        accepted = super().join(client, listener)
        await_link(client)
        return accepted


def urgent_data_keeps_its_mark(t):
    sender, receiver = t.pair()
    sender.sendall(b"before")
    sender.send(b"!", socket.MSG_OOB)
    sender.sendall(b"after")
    wait_for(receiver, select.POLLPRI)
    same(rsock.receive_exactly(receiver, 6), b"before")
    same(raw_calls.ioctl(receiver, SIOCATMARK), 1)
    same(receiver.recv(1, socket.MSG_OOB), b"!")
    same(rsock.receive_exactly(receiver, 5), b"after")


def a_peek_that_sleeps_sees_each_byte_once(t):
    sender, receiver = t.pair()
    data = noise(30000)
    deliver(sender, receiver, data[:100])
    peek = Background(receiver.recv, len(data), socket.MSG_PEEK | socket.MSG_WAITALL).blocked()
    sender.sendall(data[100:])
    same(peek.result(), data)
    same(rsock.receive_exactly(receiver, len(data)), data)


def a_zero_copy_send_is_completed(t):
    sender, receiver = t.pair()
    sender.setsockopt(socket.SOL_SOCKET, SO_ZEROCOPY, 1)
    data = noise(1 << 20)
    reading = Background(rsock.receive_exactly, receiver, len(data))
    sender.sendall(data, MSG_ZEROCOPY)
    same(reading.result(), data)
    wait_for(sender, select.POLLERR)
    assert sender.recvmsg(0, 256, socket.MSG_ERRQUEUE)[1]


def kernel_tls_begun_after_data(t):
    sender, receiver = t.pair()
    talk(sender, receiver)
    # TLS 1.2 with AES-GCM-128: the IV, the key, the salt and the record number.
    keys = struct.pack("HH", 0x0303, 51) + noise(8 + 16 + 4) + bytes(8)
    for sock, direction in (sender, TLS_TX), (receiver, TLS_RX):
        sock.setsockopt(socket.IPPROTO_TCP, TCP_ULP, b"tls")
        sock.setsockopt(SOL_TLS, direction, keys)
    data = noise(1 << 20)
    reading = Background(rsock.receive_exactly, receiver, len(data))
    sender.sendall(data)
    same(reading.result(), data)
    await_link(sender)


class CarriedWorld(differential.World):
    def open(self, role, port):
        super().open(role, port and port + CARRIED_PORTS_OFFSET)

    def connect(self, role, target):
        """A connection that has not been accepted cannot be seen to settle, so it gets its link."""
        was_closed = raw_calls.state(self.sockets[role]) == raw_calls.CLOSE
        try:
            super().connect(role, target)
        finally:
            if was_closed and differential.outcome(self.sockets[role].getpeername) != "ENOTCONN":
                await_link(self.sockets[role])


def random_calls_agree_with_tcp(t):
    worlds, tally = (differential.World(t), CarriedWorld(t)), collections.Counter()
    assert all(differential.agree(seed, *worlds, tally) for seed in range(SEQUENCES))
    assert min(tally["connected"], tally["shut down"]) > SEQUENCES, tally


def main(address, address6, *names):
    signal.signal(signal.SIGALRM, like_tcp.hang)
    failed = False
    for name in names:
        started = time.monotonic()
        checks = [globals()[name]] if name in globals() else like_tcp.checks(name)
        results = [
            like_tcp.passes(check, "TCP", (address, address6), CarriedBench) for check in checks
        ]
        rsock.say(
            f"{name}: {sum(results)} of {len(results)} pass ({time.monotonic() - started:.1f} s)"
        )
        failed |= not (results and all(results))
    sys.exit(failed)


if __name__ == "__main__":
    main(*sys.argv[1:])
