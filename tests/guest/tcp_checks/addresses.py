# SPDX-License-Identifier: GPL-2.0
"""Families, binding, connecting and listening."""

import contextlib
import errno
import os
import socket
import time
from pathlib import Path
from select import POLLERR, POLLIN, POLLOUT
from socket import IPPROTO_IPV6, IPV6_V6ONLY, SO_BINDTODEVICE, SO_REUSEADDR, SOL_SOCKET

import raw_calls
from raw_calls import IP_FREEBIND, IPV6_FREEBIND
from rsock import fails_with, poll, port_names

from .bench import Background, fork, same, talk, wait_for

NOBODY = 65534


@contextlib.contextmanager
def _sysctl(name, value):
    path = Path("/proc/sys/net", name)
    before = path.read_text()
    path.write_text(str(value))
    try:
        yield
    finally:
        path.write_text(before)


def both_families_carry_data_and_name_their_ends(t):
    for address in t.address, t.address6:
        client, listener = t.new(address), t.listen(address)
        client.connect(listener.getsockname())
        server, source = listener.accept()
        with server:
            talk(client, server)
            same(client.getpeername(), listener.getsockname())
            same(server.getsockname(), listener.getsockname())
            same((source, server.getpeername()), (client.getsockname(),) * 2)
            same(source[0], address)


def a_dual_stack_listener_serves_both_families(t):
    listener = t.listen("::")
    port, mapped = listener.getsockname()[1], f"::ffff:{t.address}"
    for address, seen in (t.address, mapped), (mapped, mapped), (t.address6, t.address6):
        client = t.new(address)
        client.connect((address, port))
        server = t.accept(listener)
        talk(client, server)
        same((server.getsockname()[0], server.getpeername()[0]), (seen, seen))
        same((client.getsockname()[0], client.getpeername()[0]), (address, address))
    with fails_with(errno.EADDRINUSE):
        t.new().bind(("0.0.0.0", port))


def an_ipv6_only_socket_leaves_ipv4_alone(t):
    listener, client = t.new("::"), t.new("::")
    for sock in listener, client:
        sock.setsockopt(IPPROTO_IPV6, IPV6_V6ONLY, 1)
    listener.bind(("::", 0))
    listener.listen()
    port = listener.getsockname()[1]
    same(t.new().connect_ex((t.address, port)), errno.ECONNREFUSED)
    same(client.connect_ex((f"::ffff:{t.address}", port)), errno.ENETUNREACH)
    with fails_with(errno.EINVAL):
        listener.setsockopt(IPPROTO_IPV6, IPV6_V6ONLY, 0)
    t.new().bind(("0.0.0.0", port))


def bind_refuses_what_is_taken_foreign_or_malformed(t):
    listener = t.listen()
    port = listener.getsockname()[1]
    for sock, address, error in (
        (t.new(), (t.address, port), errno.EADDRINUSE),
        (t.new(), ("0.0.0.0", port), errno.EADDRINUSE),
        (t.new(), (t.address, t.listen("0.0.0.0").getsockname()[1]), errno.EADDRINUSE),
        (t.new(), ("198.51.100.1", 0), errno.EADDRNOTAVAIL),
        (listener, (t.address, 0), errno.EINVAL),
    ):
        with fails_with(error):
            sock.bind(address)
    for name in "bind", "connect":
        with fails_with(errno.EINVAL):
            raw_calls.call(name, t.new(), b"\2\0\0\0", 4)
        with fails_with(errno.EAFNOSUPPORT):
            raw_calls.call(name, t.new(), b"\1" + bytes(27), 28)


def a_low_port_needs_privilege(t):
    def bind():
        os.setuid(NOBODY)
        with fails_with(errno.EACCES):
            t.new().bind((t.address, 999))

    same(fork(bind)(), 0)
    t.new().bind((t.address, 999))


def the_namespace_says_which_ports_are_low(t):
    def bind():
        os.setuid(NOBODY)
        listener = t.new()
        listener.bind((t.address, 998))
        listener.listen()
        talk(client := t.new(), t.join(client, listener))
        with fails_with(errno.EACCES):
            t.new().bind((t.address, 997))

    with _sysctl("ipv4/ip_unprivileged_port_start", 998):
        same(fork(bind)(), 0)


def a_foreign_address_is_bound_on_request(t):
    for address, family, free_bind in (
        ("198.51.100.1", "ipv4", (socket.IPPROTO_IP, IP_FREEBIND)),
        ("2001:db8:9::1", "ipv6", (IPPROTO_IPV6, IPV6_FREEBIND)),
    ):
        (first := t.new(address)).setsockopt(*free_bind, 1)
        first.bind((address, 0))
        first.listen()
        with _sysctl(f"{family}/ip_nonlocal_bind", 1):
            t.new(address).bind((address, 0))
            with fails_with(errno.EADDRINUSE):
                t.new(address).bind(first.getsockname())
        with fails_with(errno.EADDRNOTAVAIL):
            t.new(address).bind((address, 0))


def a_bind_can_leave_the_port_to_the_connect(t):
    client = t.new()
    client.setsockopt(socket.IPPROTO_IP, socket.IP_BIND_ADDRESS_NO_PORT, 1)
    client.bind((t.address, 0))
    same(client.getsockname(), (t.address, 0))
    same(t.join(client, t.listen()).getpeername(), client.getsockname())
    assert client.getsockname()[1] != 0


def a_reset_frees_the_source_port_at_once(t):
    listener, source = t.listen(), (t.address, 0)
    for _ in range(10):
        (client := t.new()).bind(source)
        source = client.getsockname()
        with t.join(client, listener) as server:
            talk(client, server)
            raw_calls.reset(client)
    (last := t.new()).bind(source)
    last.listen()
    talk(client := t.new(), t.join(client, last))


def no_two_connections_have_the_same_ends(t):
    listener, other, first, second = t.listen(), t.listen(), t.new(), t.new()
    for sock in first, second:
        sock.setsockopt(SOL_SOCKET, SO_REUSEADDR, 1)
    first.bind((t.address, 0))
    second.bind(first.getsockname())
    server = t.join(first, listener)
    same(second.connect_ex(listener.getsockname()), errno.EADDRNOTAVAIL)
    talk(second, t.join(second, other))
    talk(first, server)


def reuseaddr_shares_a_port_until_one_listens(t):
    first, second, third = t.new(), t.new(), t.new()
    for sock in first, second, third:
        sock.setsockopt(SOL_SOCKET, SO_REUSEADDR, 1)
    first.bind((t.address, 0))
    second.bind(first.getsockname())
    with fails_with(errno.EADDRINUSE):
        t.new().bind(first.getsockname())
    second.close()
    first.listen()
    with fails_with(errno.EADDRINUSE):
        third.bind(first.getsockname())


def a_server_restarts_while_its_old_connections_live(t):
    address, ends = (t.address, 0), []
    for _ in range(2):
        with t.new() as listener:
            listener.setsockopt(SOL_SOCKET, SO_REUSEADDR, 1)
            listener.bind(address)
            listener.listen()
            address, client = listener.getsockname(), t.new()
            ends.append((client, t.join(client, listener)))
    for client, server in ends:
        talk(client, server)


def a_bound_source_is_used_and_stays_taken(t):
    client = t.new()
    client.bind((t.address, 0))
    source = client.getsockname()
    same(t.join(client, t.listen()).getpeername(), source)
    with fails_with(errno.EADDRINUSE):
        t.new().bind(source)


def listen_picks_a_port_if_there_is_none(t):
    listener = t.new()
    same(listener.getsockname(), ("0.0.0.0", 0))
    listener.listen()
    t.new().connect((t.address, listener.getsockname()[1]))
    same(t.accept(listener).getsockname()[0], t.address)


def a_listener_bound_to_a_device_hears_only_that_device(t):
    interface = port_names()[0].encode()
    for device, error in (interface, 0), (b"other0", errno.ECONNREFUSED):
        listener, client = t.new(), t.new()
        listener.setsockopt(SOL_SOCKET, SO_BINDTODEVICE, device)
        client.setsockopt(SOL_SOCKET, SO_BINDTODEVICE, interface)
        same(listener.getsockopt(SOL_SOCKET, SO_BINDTODEVICE, 16), device + b"\0")
        listener.listen()
        same(client.connect_ex((t.address, listener.getsockname()[1])), error)


def a_connector_bound_to_another_device_does_not_get_through(t):
    client = t.new()
    client.setsockopt(SOL_SOCKET, SO_BINDTODEVICE, b"other0")
    client.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, 300)
    same(client.connect_ex(t.listen().getsockname()), t.differs(errno.ETIMEDOUT, errno.ENODEV))


def a_nonblocking_connect_reports_through_poll_and_so_error(t):
    for address, error in (t.listen().getsockname(), 0), (t.refusing_address(), errno.ECONNREFUSED):
        client = t.new()
        client.setblocking(False)
        same(client.connect_ex(address), errno.EINPROGRESS)
        wait_for(client, POLLOUT)
        same(bool(poll(client) & POLLERR), bool(error))
        same([raw_calls.take_error(client), raw_calls.take_error(client)], [error, 0])


def a_refused_socket_can_connect_again(t):
    client = t.new()
    same(client.connect_ex(t.refusing_address()), errno.ECONNREFUSED)
    talk(client, t.join(client, t.listen()))


def a_full_backlog_holds_a_connect_until_there_is_room(t):
    listener = t.listen(backlog=2)
    clients = [t.new() for _ in range(4)]
    for client in clients[:3]:
        client.connect(listener.getsockname())
    late = clients[3]
    late.setblocking(False)
    same(late.connect_ex(listener.getsockname()), errno.EINPROGRESS)
    time.sleep(0.3)
    same((poll(late), late.connect_ex(listener.getsockname())), (0, errno.EALREADY))
    sources = {t.accept(listener).getpeername() for _ in clients}
    wait_for(late, POLLOUT)
    same(sources, {client.getsockname() for client in clients})


def data_and_its_end_wait_for_the_accept(t):
    listener = t.listen()
    with t.new() as client:
        client.connect(listener.getsockname())
        client.sendall(b"early")
    same(t.accept(listener).recv(9, socket.MSG_WAITALL), b"early")


def closing_a_listener_resets_what_was_not_accepted(t):
    listener, client = t.listen(), t.new()
    client.connect(listener.getsockname())
    wait_for(listener, POLLIN)
    listener.close()
    with fails_with(errno.ECONNRESET):
        client.recv(1)


def shutting_a_listener_down_wakes_its_accept(t):
    listener = t.listen()
    accept = Background(listener.accept).blocked()
    listener.shutdown(socket.SHUT_RDWR)
    with fails_with(errno.EINVAL):
        accept.result()
