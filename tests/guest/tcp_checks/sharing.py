# SPDX-License-Identifier: GPL-2.0
"""One socket under several descriptors, processes and threads."""

import collections
import os
import signal
import socket
from select import POLLIN

from rsock import poll, receive_exactly

from .bench import Background, fill, fork, noise, read_to_end, same, talk

THREADS = 6


def only_the_last_close_ends_the_stream(t):
    client, server = t.pair()
    with client.dup() as duplicate:
        client.close()
        talk(duplicate, server)
        same(poll(server, POLLIN), 0)
    same(server.recv(1), b"")


def a_shutdown_acts_on_every_duplicate(t):
    client, server = t.pair()
    with client.dup() as duplicate:
        duplicate.shutdown(socket.SHUT_WR)
    same(server.recv(1), b"")


def a_child_shares_a_connection_and_a_listener(t):
    (client, server), listener = t.pair(), t.listen()
    wait = fork(lambda: t.accept(listener).sendall(server.recv(5, socket.MSG_WAITALL)))
    client.sendall(b"relay")
    second = t.new()
    second.connect(listener.getsockname())
    same((read_to_end(second), wait()), (b"relay", 0))
    talk(client, server)


def a_passed_descriptor_outlives_its_sender(t):
    listener = t.listen()
    here, there = map(t.enter_context, socket.socketpair())

    def connect_and_pass():
        client = t.new()
        client.connect(listener.getsockname())
        socket.send_fds(there, [b"x"], [client.fileno()])

    same(fork(connect_and_pass)(), 0)
    with socket.socket(fileno=socket.recv_fds(here, 1, 1)[1][0]) as client:
        same(client.proto, t.protocol)
        talk(client, t.accept(listener))


def data_sent_before_an_exit_or_a_kill_arrives(t):
    for status in 0, -signal.SIGKILL:
        listener, (out, into) = t.listen(), t.pipe()

        def send_and_go(listener=listener, into=into, status=status):
            client = t.new()
            client.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 50_000)
            client.connect(listener.getsockname())
            os.write(into, str(hash(fill(client))).encode())
            os.kill(os.getpid(), -status)

        same(fork(send_and_go)(), status)
        same(hash(read_to_end(t.accept(listener))), int(os.read(out, 99)))


def many_writers_and_readers_lose_and_repeat_nothing(t):
    client, server = t.narrow_pair()

    def write(mark):
        for size in range(1, 6000, 200):
            client.sendall(bytes([mark]) * size)

    readers = [Background(read_to_end, server) for _ in range(THREADS)]
    for writer in [Background(write, mark) for mark in range(THREADS)]:
        writer.result()
    client.close()
    data = b"".join(reader.result() for reader in readers)
    same({data.count(mark) for mark in range(THREADS)}, {sum(range(1, 6000, 200))})
    same(len(data), THREADS * data.count(0))


def writes_that_need_not_wait_are_not_interleaved(t):
    client, listener = t.new(), t.listen()
    client.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 200_000)
    server = t.join(client, listener)
    size, count = 1000, 30

    def write(mark):
        for _ in range(count):
            client.send(bytes([mark]) * size)

    for writer in [Background(write, mark) for mark in range(THREADS)]:
        writer.result()
    records = collections.Counter(receive_exactly(server, size) for _ in range(THREADS * count))
    same(sorted(records.values()), [count] * THREADS)


def both_directions_run_at_once(t):
    ends, data = t.narrow_pair(), noise(400_000)
    readers = [Background(receive_exactly, end, len(data)) for end in ends]
    for end in ends:
        Background(end.sendall, data)
    same([reader.result() for reader in readers], [data, data])


def each_of_many_acceptors_gets_one_connection(t):
    listener = t.listen()
    acceptors = [Background(t.accept, listener).blocked() for _ in range(THREADS)]
    clients = [t.new() for _ in acceptors]
    for connect in [Background(client.connect, listener.getsockname()) for client in clients]:
        connect.result()
    sources = {acceptor.result().getpeername() for acceptor in acceptors}
    same(sources, {client.getsockname() for client in clients})


def a_close_does_not_disturb_a_call_in_another_thread(t):
    client, server = t.pair()
    reader = Background(server.recv, 1).blocked()
    server.close()
    client.send(b"x")
    same((reader.result(), client.recv(1)), (b"x", b""))
