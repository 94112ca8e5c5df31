# SPDX-License-Identifier: GPL-2.0
"""Socket calls that Python lacks, or would retry."""

import ctypes
import fcntl
import os
import socket
import struct
import termios

LIBC = ctypes.CDLL(None, use_errno=True)
FIONREAD, SIOCOUTQ, SIOCOUTQNSD, SIOCATMARK = termios.FIONREAD, termios.TIOCOUTQ, 0x894B, 0x8905
IP_FREEBIND, IPV6_FREEBIND = 15, 78
ESTABLISHED, SYN_SENT, FIN_WAIT1, FIN_WAIT2, CLOSE, CLOSE_WAIT, LISTEN = 1, 2, 4, 5, 7, 8, 10


def call(name, sock, *arguments):
    result = getattr(LIBC, name)(sock.fileno(), *arguments)
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def receive(sock, count, flags=0):
    buffer = ctypes.create_string_buffer(count)
    length = call("recv", sock, buffer, count, flags)
    return buffer.raw[:length]


def send(sock, data, flags=0):
    return call("send", sock, data, len(data), flags)


def sockaddr(address):
    host, port = address
    return struct.pack("H", socket.AF_INET) + struct.pack("!H4s8x", port, socket.inet_aton(host))


def connect(sock, address):
    return call("connect", sock, sockaddr(address), 16)


def disconnect(sock):
    """A connect to AF_UNSPEC."""
    return call("connect", sock, bytes(28), 28)


def ioctl(sock, request):
    return struct.unpack("i", fcntl.ioctl(sock, request, bytes(4)))[0]


def state(sock):
    return sock.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 1)[0]


def take_error(sock):
    return sock.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR)


def linger(sock, seconds):
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, seconds))


def reset(sock):
    linger(sock, 0)
    sock.close()
