# SPDX-License-Identifier: GPL-2.0
"""Socket options."""

import errno
import socket
import struct
import time
from select import POLLERR, POLLIN
from socket import IPPROTO_IP, IPPROTO_IPV6, IPPROTO_TCP, SOL_SOCKET

import raw_calls
from rsock import PATIENCE, fails_with, poll, receive_exactly

from .bench import (
    Background,
    deliver,
    fill,
    read_to_end,
    same,
    set_timeout,
    talk,
    wait_for,
)

WAIT = 0.2
# The kernel counts in ticks, of which the first may be nearly over.
AT_LEAST = WAIT - 0.02

SETTINGS = [
    (SOL_SOCKET, socket.SO_REUSEADDR, 1),
    (SOL_SOCKET, socket.SO_KEEPALIVE, 1),
    (SOL_SOCKET, socket.SO_OOBINLINE, 1),
    (SOL_SOCKET, socket.SO_RCVLOWAT, 3),
    (SOL_SOCKET, socket.SO_MARK, 5),
    (SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 7)),
    (SOL_SOCKET, socket.SO_RCVTIMEO, struct.pack("ll", 100, 0)),
    (SOL_SOCKET, socket.SO_SNDTIMEO, struct.pack("ll", 101, 0)),
    (IPPROTO_IP, socket.IP_TOS, 0x10),
    (IPPROTO_IPV6, socket.IPV6_TCLASS, 0x10),
    (IPPROTO_TCP, socket.TCP_NODELAY, 1),
    (IPPROTO_TCP, socket.TCP_CORK, 1),
    (IPPROTO_TCP, socket.TCP_USER_TIMEOUT, 100_000),
    (IPPROTO_TCP, socket.TCP_KEEPIDLE, 11),
    (IPPROTO_TCP, socket.TCP_KEEPINTVL, 12),
    (IPPROTO_TCP, socket.TCP_KEEPCNT, 13),
]


def _times_out(error, function, *arguments):
    started = time.monotonic()
    with fails_with(error):
        function(*arguments)
    assert time.monotonic() - started >= AT_LEAST


def defaults_are_those_of_tcp(t):
    ours, tcp = t.new("::"), t.enter_context(socket.socket(socket.AF_INET6))
    for level, name, _ in SETTINGS:
        same((name, ours.getsockopt(level, name, 16)), (name, tcp.getsockopt(level, name, 16)))


def options_read_back_and_pass_to_accepted_sockets(t):
    listener = t.listen(t.address6)
    values = {
        (level, name): struct.pack("i", value) if isinstance(value, int) else value
        for level, name, value in SETTINGS
    }
    for key, value in values.items():
        listener.setsockopt(*key, value)
    for sock in listener, t.join(t.new("::"), listener):
        read = {key: sock.getsockopt(*key, 16) for key in values}
        same(dict(read.items() - values.items()), {})


def a_socket_says_what_it_is(t):
    listener = t.listen()
    names = socket.SO_DOMAIN, socket.SO_TYPE, socket.SO_PROTOCOL, socket.SO_ACCEPTCONN
    for sock, listens in (listener, 1), (t.join(t.new(), listener), 0):
        values = [sock.getsockopt(SOL_SOCKET, name) for name in names]
        same(values, [socket.AF_INET, socket.SOCK_STREAM, t.protocol, listens])
        same(raw_calls.state(sock), raw_calls.LISTEN if listens else raw_calls.ESTABLISHED)


def wrong_values_and_names_are_refused(t):
    sock = t.new()
    for level, name, value, error in (
        (IPPROTO_TCP, socket.TCP_NODELAY, b"\1", errno.EINVAL),
        (IPPROTO_TCP, socket.TCP_USER_TIMEOUT, -1, errno.EINVAL),
        (IPPROTO_TCP, socket.TCP_KEEPIDLE, 0, errno.EINVAL),
        (IPPROTO_TCP, socket.TCP_KEEPINTVL, 32768, errno.EINVAL),
        (IPPROTO_TCP, socket.TCP_KEEPCNT, 128, errno.EINVAL),
        (IPPROTO_TCP, socket.TCP_MAXSEG, 1, errno.EINVAL),
        (IPPROTO_TCP, 999, 1, errno.ENOPROTOOPT),
        (IPPROTO_IP, 999, 1, errno.ENOPROTOOPT),
        (IPPROTO_IPV6, socket.IPV6_V6ONLY, 1, errno.ENOPROTOOPT),
        (999, 1, 1, errno.ENOPROTOOPT),
    ):
        with fails_with(error):
            sock.setsockopt(level, name, value)
    for level, error in (IPPROTO_TCP, errno.ENOPROTOOPT), (999, errno.EOPNOTSUPP):
        with fails_with(error):
            sock.getsockopt(level, 999)


def the_receive_timeout_ends_recv_and_accept(t):
    (client, server), listener = t.pair(), t.listen()
    for sock in server, listener:
        set_timeout(sock, socket.SO_RCVTIMEO, WAIT)
    _times_out(errno.EAGAIN, server.recv, 1)
    _times_out(errno.EAGAIN, listener.accept)
    deliver(client, server, b"abc")
    same(server.recv(9, socket.MSG_WAITALL), b"abc")


def the_send_timeout_ends_send_and_connect(t):
    (client, _), late = t.narrow_pair(), t.new()
    for sock in client, late:
        set_timeout(sock, socket.SO_SNDTIMEO, WAIT)
    assert 0 < client.send(bytes(8 << 20)) < 8 << 20
    fill(client)
    _times_out(errno.EAGAIN, client.send, b"x")
    _times_out(errno.EINPROGRESS, late.connect, t.full_listener().getsockname())


def buffer_sizes_are_doubled_and_bound_what_is_queued(t):
    queued = []
    for size in 16384, 200_000:
        client, listener = t.new(), t.listen()
        client.setsockopt(SOL_SOCKET, socket.SO_SNDBUF, size)
        listener.setsockopt(SOL_SOCKET, socket.SO_RCVBUF, size)
        server = t.join(client, listener)
        same(client.getsockopt(SOL_SOCKET, socket.SO_SNDBUF), 2 * size)
        same(server.getsockopt(SOL_SOCKET, socket.SO_RCVBUF), 2 * size)
        queued.append(len(fill(client)))
    assert queued[0] < 200_000 < queued[1] < 1_000_000, queued


def a_send_buffer_that_is_enlarged_between_sends_takes_more(t):
    client, server = t.narrow_pair()
    before = fill(client)
    client.setsockopt(SOL_SOCKET, socket.SO_SNDBUF, 200_000)
    after = fill(client)
    assert len(after) > 100_000, (len(before), len(after))
    assert receive_exactly(server, len(before + after)) == before + after


def the_low_water_mark_holds_back_poll_and_recv(t):
    client, server = t.pair()
    server.setsockopt(SOL_SOCKET, socket.SO_RCVLOWAT, 6)
    deliver(client, server, b"abc")
    same(poll(server, POLLIN), 0)
    client.send(b"def")
    wait_for(server, POLLIN)
    same(server.recv(9), b"abcdef")
    deliver(client, server, b"abc")
    reader = Background(server.recv, 99).blocked()
    client.send(b"defghi")
    same(reader.result(), b"abcdefghi")


def lowering_the_low_water_mark_wakes_a_poll(t):
    client, server = t.pair()
    server.setsockopt(SOL_SOCKET, socket.SO_RCVLOWAT, 6)
    deliver(client, server, b"abc")
    poller = Background(poll, server, POLLIN, 2 * PATIENCE).blocked()
    server.setsockopt(SOL_SOCKET, socket.SO_RCVLOWAT, 3)
    same(poller.result(), POLLIN)


def a_lingering_close_waits_for_its_data(t):
    client, server = t.narrow_pair()
    sent = fill(client)
    raw_calls.linger(client, 2 * PATIENCE)
    closer = Background(client.close).blocked()
    same(read_to_end(server), sent)
    closer.result()


def a_linger_that_runs_out_still_delivers(t):
    client, server = t.narrow_pair()
    sent = fill(client)
    raw_calls.linger(client, 1)
    started = time.monotonic()
    client.close()
    assert time.monotonic() - started > 0.9
    same(read_to_end(server), sent)


def a_linger_of_zero_resets_after_what_has_arrived(t):
    client, server = t.pair()
    deliver(client, server, b"abc")
    raw_calls.reset(client)
    wait_for(server, POLLERR)
    same((server.recv(9), raw_calls.take_error(server)), (b"abc", errno.ECONNRESET))
    same(raw_calls.take_error(server), 0)


def keepalive_leaves_an_idle_connection_alone(t):
    client, server = t.pair()
    for name in socket.TCP_KEEPIDLE, socket.TCP_KEEPINTVL:
        client.setsockopt(IPPROTO_TCP, name, 1)
    client.setsockopt(SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    same(poll(client, POLLIN, 1.3), 0)
    talk(client, server)


def a_cork_holds_data_until_it_is_pulled_or_its_time_is_up(t):
    client, server = t.pair()
    client.setsockopt(IPPROTO_TCP, socket.TCP_CORK, 1)
    started = time.monotonic()
    client.send(b"ab")
    same(server.recv(9), b"ab")
    assert time.monotonic() - started >= AT_LEAST
    for name, value in (socket.TCP_NODELAY, 1), (socket.TCP_CORK, 0):
        client.send(b"cd")
        client.setsockopt(IPPROTO_TCP, name, value)
        same(raw_calls.ioctl(client, raw_calls.SIOCOUTQNSD), 0)
        same(receive_exactly(server, 2), b"cd")


def the_user_timeout_ends_a_connection_whose_data_is_stuck(t):
    client, _ = t.narrow_pair()
    client.setsockopt(IPPROTO_TCP, socket.TCP_USER_TIMEOUT, int(WAIT * 1000))
    _times_out(errno.ETIMEDOUT, client.sendall, bytes(8 << 20))


def the_user_timeout_waits_for_the_shortest_retransmission_timeout(t):
    client, _ = t.narrow_pair()
    client.setsockopt(IPPROTO_TCP, socket.TCP_USER_TIMEOUT, 1)
    _times_out(errno.ETIMEDOUT, client.sendall, bytes(8 << 20))


def the_user_timeout_ends_a_connect(t):
    client = t.new()
    client.setsockopt(IPPROTO_TCP, socket.TCP_USER_TIMEOUT, int(WAIT * 1000))
    _times_out(errno.ETIMEDOUT, client.connect, t.full_listener().getsockname())
