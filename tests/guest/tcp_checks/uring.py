# SPDX-License-Identifier: GPL-2.0
"""io_uring, through liburing."""

import ctypes
import errno
import socket
import struct
from ctypes import byref, c_void_p
from select import POLLIN, POLLRDHUP

import raw_calls
from rsock import PATIENCE

from .bench import noise, same, talk

LIBURING = ctypes.CDLL("liburing-ffi.so.2")
LIBURING.io_uring_get_sqe.restype = c_void_p
CQE_F_MORE = 2


class Ring:
    def __init__(self, t):
        self.ring = ctypes.create_string_buffer(512)
        same(LIBURING.io_uring_queue_init(8, self.ring, 0), 0)
        t.callback(LIBURING.io_uring_queue_exit, self.ring)
        self.more = False

    def submit(self, operation, sock, *arguments):
        entry = c_void_p(LIBURING.io_uring_get_sqe(self.ring))
        getattr(LIBURING, f"io_uring_prep_{operation}")(entry, sock.fileno(), *arguments)
        same(LIBURING.io_uring_submit(self.ring), 1)

    def is_waiting(self):
        return LIBURING.io_uring_cq_ready(self.ring) == 0

    def result(self):
        entry, limit = c_void_p(), struct.pack("qq", PATIENCE, 0)
        same(LIBURING.io_uring_wait_cqe_timeout(self.ring, byref(entry), limit), 0)
        result, flags = struct.unpack("8xiI", ctypes.string_at(entry, 16))
        LIBURING.io_uring_cqe_seen(self.ring, entry)
        self.more = bool(flags & CQE_F_MORE)
        return result


def connect_completes_or_is_refused(t):
    ring, listener = Ring(t), t.listen()
    for address, result in (t.refusing_address(), -errno.ECONNREFUSED), (listener.getsockname(), 0):
        client, raw = t.new(), raw_calls.sockaddr(address)
        ring.submit("connect", client, raw, len(raw))
        same(ring.result(), result)
    talk(client, t.accept(listener))


def a_multishot_accept_gets_every_connection(t):
    ring, listener = Ring(t), t.listen()
    ring.submit("multishot_accept", listener, None, None, 0)
    clients = [t.new() for _ in range(3)]
    for client in clients:
        client.connect(listener.getsockname())
    servers = [t.enter_context(socket.socket(fileno=ring.result())) for _ in clients]
    assert ring.more
    same({it.getpeername() for it in servers}, {it.getsockname() for it in clients})


def a_receive_waits_for_data_the_end_or_a_reset(t):
    ring, buffer = Ring(t), ctypes.create_string_buffer(9)
    for act, result in (
        (lambda sock: sock.send(b"abc"), 3),
        (socket.socket.close, 0),
        (raw_calls.reset, -errno.ECONNRESET),
    ):
        client, server = t.pair()
        ring.submit("recv", server, buffer, len(buffer), 0)
        assert ring.is_waiting()
        act(client)
        same(ring.result(), result)
    same(buffer.value, b"abc")


def waitall_carries_more_than_the_buffers_hold(t):
    ring, (client, server), data = Ring(t), t.narrow_pair(), noise(400_000)
    buffer = ctypes.create_string_buffer(len(data))
    ring.submit("send", client, data, len(data), socket.MSG_WAITALL)
    assert ring.is_waiting()
    ring.submit("recv", server, buffer, len(data), socket.MSG_WAITALL)
    same((ring.result(), ring.result(), buffer.raw), (len(data), len(data), data))


def read_and_write_work_as_on_a_file(t):
    ring, (client, server) = Ring(t), t.pair()
    buffer, offset = ctypes.create_string_buffer(9), ctypes.c_uint64(0)
    ring.submit("read", server, buffer, len(buffer), offset)
    ring.submit("write", client, b"abc", 3, offset)
    same((ring.result(), ring.result(), buffer.value), (3, 3, b"abc"))


def a_poll_sees_a_shutdown(t):
    ring, (client, server) = Ring(t), t.pair()
    ring.submit("poll_add", server, POLLIN | POLLRDHUP)
    assert ring.is_waiting()
    ring.submit("shutdown", client, socket.SHUT_WR)
    same(sorted([ring.result(), ring.result()]), [0, POLLIN | POLLRDHUP])


def a_cancelled_receive_takes_nothing(t):
    ring, (client, server), buffer = Ring(t), t.pair(), ctypes.create_string_buffer(9)
    ring.submit("recv", server, buffer, len(buffer), 0)
    ring.submit("cancel_fd", server, 0)
    same(sorted([ring.result(), ring.result()]), [-errno.ECANCELED, 0])
    talk(client, server)


def a_zero_copy_send_is_unsupported(t):
    ring, (client, _) = Ring(t), t.pair()
    ring.submit("send_zc", client, b"abc", 3, 0, 0)
    same(ring.result(), t.differs(3, -errno.EOPNOTSUPP))
