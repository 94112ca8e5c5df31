# SPDX-License-Identifier: GPL-2.0
"""What Documentation/tcp-differences.md lists, with the result on each protocol."""

import errno
import os
import select
import socket
from errno import ECONNRESET, EINVAL, ENODEV, ENOPROTOOPT, EOPNOTSUPP, EPIPE
from socket import IPPROTO_IP, IPPROTO_IPV6, IPPROTO_TCP, SOL_SOCKET

import raw_calls
from rsock import poll

from .bench import Bench, deliver, same, talk, wait_for

SO_PEEK_OFF, SO_ZEROCOPY = 42, 60
LINUX = tuple(int(number) for number in os.uname().release.split(".")[:2])


def _errno(function, *arguments):
    try:
        function(*arguments)
    except OSError as error:
        return error.errno
    return 0


def _reset_socket(t, unread=b""):
    client, server = t.pair()
    deliver(server, client, unread)
    raw_calls.reset(server)
    wait_for(client, select.POLLERR)
    return client


def _tcp_listen_after_a_connection(t):
    """Since Linux 7.3.7, a TCP socket that has ever sent a SYN cannot listen: `inet_hash()`
    gives EINVAL. Stable kernels may have that change too, so ask this one."""
    with Bench(IPPROTO_TCP, t.address, t.address6) as tcp:
        client, _ = tcp.pair()
        raw_calls.disconnect(client)
        return _errno(client.listen)


def an_error_is_sticky(t):
    client = _reset_socket(t)
    errors = [_errno(client.recv, 1), _errno(client.recv, 1), _errno(client.send, b"x")]
    same(errors, t.differs([ECONNRESET, 0, EPIPE], [ECONNRESET] * 3))
    same(poll(client) & select.POLLERR, t.differs(0, select.POLLERR))


def connect_is_allowed_after_a_failure(t):
    client, listener = _reset_socket(t, b"stale"), t.listen()
    error = client.connect_ex(listener.getsockname())
    same(error, t.differs(errno.EISCONN, 0))
    if not error:
        talk(client, t.accept(listener))


def a_shutdown_that_is_refused_changes_nothing(t):
    sock = t.new()
    same(_errno(sock.shutdown, socket.SHUT_RD), errno.ENOTCONN)
    same(_errno(sock.recv, 1), t.differs(0, errno.ENOTCONN))


def a_shutdown_during_a_connect_is_a_failure_like_any_other(t):
    client = t.new()
    client.setblocking(False)
    same(client.connect_ex(t.full_listener().getsockname()), errno.EINPROGRESS)
    client.shutdown(socket.SHUT_RDWR)
    same(poll(client) & select.POLLIN, t.differs(0, select.POLLIN))
    same(raw_calls.take_error(client), ECONNRESET)
    same(_errno(client.listen), t.differs(_tcp_listen_after_a_connection(t), EINVAL))


def loopback_has_no_device(t):
    for address in "127.0.0.1", "::1":
        same(_errno(t.new(address).bind, (address, 0)), t.differs(0, ENODEV))
    port = t.listen("::").getsockname()[1]
    for address in "127.0.0.1", "::1", "0.0.0.0", "::":
        same(t.new(address).connect_ex((address, port)), t.differs(0, ENODEV))


def there_is_no_urgent_data(t):
    client, server = t.pair()
    same(_errno(server.recv, 1, socket.MSG_OOB), EINVAL)
    same(raw_calls.ioctl(server, raw_calls.SIOCATMARK), 0)
    same(_errno(client.send, b"x", socket.MSG_OOB), t.differs(0, EOPNOTSUPP))


def there_is_no_fast_open(t):
    error = _errno(t.new().sendto, b"x", socket.MSG_FASTOPEN, t.listen().getsockname())
    same(error, t.differs(0, EOPNOTSUPP))


def reuseport_makes_no_group(t):
    first, second = t.new(), t.new()
    for sock in first, second:
        sock.setsockopt(SOL_SOCKET, socket.SO_REUSEPORT, 1)
    first.bind((t.address, 0))
    first.listen()
    same(_errno(second.bind, first.getsockname()), t.differs(0, errno.EADDRINUSE))


def a_port_is_free_once_its_listener_has_closed(t):
    listener, client = t.listen(), t.new()
    address = t.join(client, listener).getsockname()
    listener.close()
    same(_errno(t.new().bind, address), t.differs(errno.EADDRINUSE, 0))


def a_listener_shares_its_port_with_no_bound_socket(t):
    first, second = t.new(), t.new()
    for sock in first, second:
        sock.setsockopt(SOL_SOCKET, socket.SO_REUSEADDR, 1)
    first.bind((t.address, 0))
    second.bind(first.getsockname())
    same(_errno(first.listen), t.differs(0, errno.EADDRINUSE))


def ports_are_not_shared_with_tcp(t):
    with socket.create_server((t.address, 0)) as tcp:
        same(_errno(t.new().bind, tcp.getsockname()), t.differs(errno.EADDRINUSE, 0))


def options_of_packets_are_unsupported(t):
    for level, name, value, error in (
        (IPPROTO_IP, socket.IP_TTL, 9, ENOPROTOOPT),
        (IPPROTO_IPV6, socket.IPV6_UNICAST_HOPS, 9, ENOPROTOOPT),
        (IPPROTO_TCP, socket.TCP_CONGESTION, b"reno", ENOPROTOOPT),
        (IPPROTO_TCP, socket.TCP_FASTOPEN, 1, ENOPROTOOPT),
        (IPPROTO_TCP, socket.TCP_NOTSENT_LOWAT, 1, ENOPROTOOPT),
        (IPPROTO_TCP, socket.TCP_SYNCNT, 1, ENOPROTOOPT),
        (SOL_SOCKET, SO_PEEK_OFF, 0, EOPNOTSUPP),
        (SOL_SOCKET, SO_ZEROCOPY, 1, EOPNOTSUPP),
    ):
        got = _errno(t.new("::").setsockopt, level, name, value)
        # TCP got this one in Linux 6.9.
        too_new = (level, name) == (SOL_SOCKET, SO_PEEK_OFF) and LINUX < (6, 9)
        same((level, name, got), (level, name, t.differs(error if too_new else 0, error)))


def tuning_options_are_accepted(t):
    sock = t.new()
    for name in socket.TCP_QUICKACK, socket.TCP_DEFER_ACCEPT, socket.TCP_MAXSEG:
        sock.setsockopt(IPPROTO_TCP, name, 1000)
    name = sock.getsockopt(IPPROTO_TCP, socket.TCP_CONGESTION, 16).rstrip(b"\0")
    same(name == b"rdmasock", t.differs(False, True))
