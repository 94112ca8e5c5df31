# SPDX-License-Identifier: GPL-2.0
"""preload_cases.py CLASS: what a program sees of the preload library.

It runs on the client, where test_run.py gives each class its own selection.
"""

import ctypes
import errno
import os
import select
import signal
import socket
import struct
import threading
import unittest
from socket import IPPROTO_IP, IPPROTO_IPV6, IPPROTO_TCP, SOL_SOCKET

from rsock import IPPROTO_RDMASOCK, PATIENCE, port_names

ADDRESS = "192.0.2.10"
OTHER_NETWORK = "198.51.100.1"
LOOPBACK = "127.0.0.1"
TCP, MOVED = IPPROTO_TCP, IPPROTO_RDMASOCK
SO_BUF_LOCK = 72
CLONE_NEWNET = 0x40000000


def protocol(sock: socket.socket) -> int:
    return sock.getsockopt(SOL_SOCKET, socket.SO_PROTOCOL)


class Case(unittest.TestCase):
    def new(self, family: int = socket.AF_INET, proto: int = 0) -> socket.socket:
        sock = socket.socket(family, proto=proto)
        self.addCleanup(sock.close)
        return sock

    def listener(self, address: str = ADDRESS, port: int = 0) -> socket.socket:
        sock = self.new()
        sock.bind((address, port))
        sock.listen(1024)
        return sock

    def occupy(self, address: tuple[str, int]) -> None:
        """Takes a port of rdmasock's, whatever the selection."""
        self.new(proto=MOVED).bind(address)

    def assert_fails(self, code: int, sock: socket.socket, remote: tuple[str, int]) -> None:
        self.assertEqual(errno.errorcode.get(sock.connect_ex(remote)), errno.errorcode[code])


class Selected(Case):
    def test_both_ends_follow_the_selection_and_carry_data(self) -> None:
        for address, port, expected in (
            (ADDRESS, 7000, MOVED),
            (ADDRESS, 8000, TCP),
            (OTHER_NETWORK, 7001, TCP),
            (LOOPBACK, 7002, TCP),
        ):
            listener, client = self.listener(address, port), self.new()
            client.connect((address, port))
            self.assertEqual((protocol(listener), protocol(client)), (expected, expected))
            client.sendall(b"hello")
            with listener.accept()[0] as server:
                self.assertEqual(server.recv(5), b"hello")

    def test_a_wildcard_listener_moves_if_it_serves_the_network(self) -> None:
        for port, v6_only, expected in ((7010, 0, MOVED), (7011, 1, TCP)):
            sock = self.new(socket.AF_INET6)
            sock.setsockopt(IPPROTO_IPV6, socket.IPV6_V6ONLY, v6_only)
            sock.bind(("::", port))
            sock.listen()
            self.assertEqual(protocol(sock), expected)

    def test_the_destination_decides_and_the_source_is_kept(self) -> None:
        for source, port, expected in ((8020, 7020, MOVED), (7021, 8021, TCP), (0, 7022, MOVED)):
            self.listener(port=port)
            client = self.new()
            client.bind((ADDRESS, source))
            bound = client.getsockname()
            client.connect((ADDRESS, port))
            self.assertEqual((protocol(client), client.getsockname()), (expected, bound))

    def test_a_picked_source_port_that_is_taken_is_picked_again(self) -> None:
        self.listener(port=7030)
        client = self.new()
        client.bind((ADDRESS, 0))
        picked = client.getsockname()
        self.occupy(picked)
        client.connect((ADDRESS, 7030))
        self.assertEqual((protocol(client), client.getsockname()[0]), (MOVED, ADDRESS))
        self.assertNotEqual(client.getsockname(), picked)

    def test_a_failed_move_leaves_the_socket_as_it_was(self) -> None:
        with socket.socket() as client:
            client.bind((ADDRESS, 8040))
            self.occupy((ADDRESS, 8040))
            self.assert_fails(errno.EADDRINUSE, client, (ADDRESS, 7040))
            self.assertEqual((protocol(client), client.getsockname()), (TCP, (ADDRESS, 8040)))

    def test_a_socket_in_use_is_never_replaced(self) -> None:
        client = self.new()
        client.connect(self.listener(port=8050).getsockname())
        self.assert_fails(errno.EISCONN, client, (ADDRESS, 7050))
        self.assert_fails(errno.EISCONN, self.listener(port=7051), (ADDRESS, 8050))

    def test_a_second_bind_is_refused(self) -> None:
        sock = self.new()
        sock.bind((ADDRESS, 8055))
        with self.assertRaisesRegex(OSError, "Invalid argument"):
            sock.bind((ADDRESS, 7055))

    def test_a_socket_of_another_namespace_is_not_moved_into_this_one(self) -> None:
        made = []

        def make() -> None:
            ctypes.CDLL(None).unshare(CLONE_NEWNET)
            made.append(self.new())

        thread = threading.Thread(target=make)
        thread.start()
        thread.join()
        self.assert_fails(errno.EXDEV, made[0], (ADDRESS, 7056))

    def test_a_refused_socket_can_try_elsewhere(self) -> None:
        client = self.new()
        self.assert_fails(errno.ECONNREFUSED, client, (ADDRESS, 7060))
        client.connect(self.listener(LOOPBACK).getsockname())
        self.assertEqual(protocol(client), TCP)

    def test_a_program_that_asks_for_the_protocol_keeps_it(self) -> None:
        client = self.new(proto=MOVED)
        self.assert_fails(errno.ECONNREFUSED, client, self.listener(port=8065).getsockname())
        self.assertEqual(protocol(client), MOVED)

    def test_datagrams_are_left_alone(self) -> None:
        with socket.socket(type=socket.SOCK_DGRAM) as sock:
            sock.bind((ADDRESS, 7070))
            sock.connect((ADDRESS, 7070))
            self.assertEqual(protocol(sock), socket.IPPROTO_UDP)

    def test_fast_open_does_not_slip_through(self) -> None:
        remote = self.listener(port=7080).getsockname()
        with self.assertRaisesRegex(OSError, "not supported"):
            self.new().sendto(b"x", socket.MSG_FASTOPEN, remote)
        with self.assertRaisesRegex(OSError, "not supported"):
            self.new().sendmsg([b"x"], [], socket.MSG_FASTOPEN, remote)


class Carried(Case):
    def move(self, client: socket.socket) -> None:
        self.assertIn(client.connect_ex(self.listener().getsockname()), (0, errno.EINPROGRESS))
        self.assertEqual(protocol(client), MOVED)

    def test_options(self) -> None:
        client = self.new()
        options: tuple[tuple[int, int, int | bytes], ...] = (
            (SOL_SOCKET, socket.SO_KEEPALIVE, 1),
            (SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 7)),
            (SOL_SOCKET, socket.SO_RCVTIMEO, struct.pack("ll", 3, 0)),
            (SOL_SOCKET, socket.SO_SNDBUF, 40000),
            (SOL_SOCKET, socket.SO_BINDTODEVICE, port_names()[0].encode()),
            (IPPROTO_TCP, socket.TCP_NODELAY, 1),
            (IPPROTO_TCP, socket.TCP_KEEPIDLE, 11),
            (IPPROTO_IP, socket.IP_TOS, 0x10),
        )
        for level, name, value in options:
            client.setsockopt(level, name, value)
        before = [client.getsockopt(level, name, 16) for level, name, _ in options]
        self.move(client)
        self.assertEqual([client.getsockopt(level, name, 16) for level, name, _ in options], before)
        self.assertEqual(
            client.getsockopt(SOL_SOCKET, SO_BUF_LOCK), 1, "only the send buffer was set"
        )

    def test_flags(self) -> None:
        for flag in (False, True):
            client = self.new()
            client.setblocking(flag)
            client.set_inheritable(flag)
            self.move(client)
            self.assertEqual(
                (os.get_blocking(client.fileno()), client.get_inheritable()), (flag, flag)
            )

    def test_a_listener_with_a_picked_port_or_none(self) -> None:
        unbound = self.new()
        unbound.listen()
        for listener in (unbound, self.listener()):
            self.assertEqual(protocol(listener), MOVED)
            self.assertEqual(self.new().connect_ex((ADDRESS, listener.getsockname()[1])), 0)

    def test_epoll_registrations_as_last_changed(self) -> None:
        client = self.new()
        client.setblocking(False)
        with select.epoll() as changed, select.epoll() as removed:
            changed.register(client, select.EPOLLIN)
            changed.modify(client, select.EPOLLOUT | select.EPOLLET)
            removed.register(client, select.EPOLLOUT)
            removed.unregister(client)
            self.move(client)
            self.assertEqual(changed.poll(PATIENCE), [(client.fileno(), select.EPOLLOUT)])
            self.assertEqual((changed.poll(0), removed.poll(0)), ([], []))

    def test_not_the_registration_of_a_closed_socket_with_the_same_number(self) -> None:
        with select.epoll() as epoll:
            with socket.socket() as closed:
                number = closed.fileno()
                epoll.register(closed, select.EPOLLOUT)
            client = self.new()
            self.assertEqual(client.fileno(), number)
            self.move(client)
            self.assertEqual(epoll.poll(0), [])

    def test_duplicates_and_their_registrations(self) -> None:
        client = self.new()
        with client.dup() as duplicate, select.epoll() as epoll:
            epoll.register(duplicate, select.EPOLLOUT)
            self.move(client)
            self.assertEqual(duplicate.getpeername(), client.getpeername())
            self.assertEqual(epoll.poll(PATIENCE), [(duplicate.fileno(), select.EPOLLOUT)])

    def test_no_descriptor_leaks(self) -> None:
        before = len(os.listdir("/proc/self/fd"))
        self.move(self.new())
        self.assertEqual(len(os.listdir("/proc/self/fd")), before + 2)

    def test_the_environment_may_be_cleared(self) -> None:
        os.environ.clear()
        self.move(self.new())

    def test_a_child_of_a_threaded_program_can_connect(self) -> None:
        def connect() -> int:
            with socket.socket() as client:
                client.connect_ex((ADDRESS, 9))
                return protocol(client)

        seen, stop = set(), threading.Event()

        def churn() -> None:
            while not stop.is_set():
                try:
                    seen.add(connect())
                except OSError as error:
                    # An exception would end only this thread, and fail nothing.
                    seen.add(repr(error))

        threads = [threading.Thread(target=churn) for _ in range(3)]
        for thread in threads:
            thread.start()
            self.addCleanup(thread.join)
        self.addCleanup(stop.set)
        for _ in range(5):
            if (child := os.fork()) == 0:
                signal.alarm(PATIENCE)
                os._exit(connect() != MOVED)
            self.assertEqual(os.waitpid(child, 0)[1], 0)
        self.assertEqual(seen, {MOVED})


class Unavailable(Case):
    def test_a_connect_fails(self) -> None:
        self.assert_fails(errno.EPROTONOSUPPORT, self.new(), (ADDRESS, 7000))

    def test_a_listener_fails(self) -> None:
        for port in (7000, 0):
            with self.assertRaisesRegex(OSError, "Protocol not supported"):
                self.listener(port=port)

    def test_loopback_works_even_from_a_bound_source(self) -> None:
        client = self.new()
        client.bind((ADDRESS, 0))
        client.connect(self.listener(LOOPBACK).getsockname())
        self.assertEqual(protocol(client), TCP)


if __name__ == "__main__":
    unittest.main()
