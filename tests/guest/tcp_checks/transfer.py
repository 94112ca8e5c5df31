# SPDX-License-Identifier: GPL-2.0
"""The calls that move data, and their flags."""

import ctypes
import errno
import mmap
import os
import random
import select
import socket
from socket import MSG_DONTWAIT, MSG_MORE, MSG_PEEK, MSG_TRUNC, MSG_WAITALL

import raw_calls
from rsock import fails_with, receive_exactly, wait_until

from .bench import Background, deliver, fill, noise, read_to_end, same, talk, wait_for

PAGE = mmap.PAGESIZE


def peek_leaves_the_data_and_spans_writes(t):
    client, server = t.pair()
    deliver(client, server, b"abc")
    deliver(client, server, b"def")
    same([server.recv(2), server.recv(9, MSG_PEEK), server.recv(9)], [b"ab", b"cdef", b"cdef"])


def waitall_waits_for_the_whole_count(t):
    client, server = t.pair()
    for flags in MSG_WAITALL, MSG_WAITALL | MSG_PEEK:
        deliver(client, server, b"abc")
        reader = Background(server.recv, 6, flags).blocked()
        client.send(b"def")
        same(reader.result(), b"abcdef")


def waitall_takes_more_than_the_buffers_hold(t):
    client, server = t.narrow_pair()
    data = noise(1_300_000)
    Background(client.sendall, data)
    same(server.recv(len(data), MSG_WAITALL), data)


def waitall_is_cut_short_by_the_end_or_a_reset(t):
    for end in socket.socket.close, raw_calls.reset:
        client, server = t.pair()
        deliver(client, server, b"abc")
        reader = Background(server.recv, 6, MSG_WAITALL).blocked()
        end(client)
        same(reader.result(), b"abc")
    with fails_with(errno.ECONNRESET):
        server.recv(1)


def dontwait_never_sleeps(t):
    client, server = t.narrow_pair()
    with fails_with(errno.EAGAIN):
        server.recv(1, MSG_DONTWAIT)
    deliver(client, server, b"abc")
    same(server.recv(9, MSG_DONTWAIT | MSG_WAITALL), b"abc")
    assert 0 < client.send(bytes(8 << 20), MSG_DONTWAIT) < 8 << 20


def trunc_discards(t):
    client, server = t.pair()
    deliver(client, server, b"abcdef")
    buffer = bytearray(4)
    same((server.recv_into(buffer, 4, MSG_TRUNC), buffer, server.recv(9)), (4, bytes(4), b"ef"))


def more_is_flushed_by_the_next_write_by_time_and_by_close(t):
    client, server = t.pair()
    client.send(b"ab", MSG_MORE)
    client.send(b"cd")
    same(receive_exactly(server, 4), b"abcd")
    client.send(b"ef", MSG_MORE)
    same(server.recv(9), b"ef")
    client.send(b"gh", MSG_MORE)
    client.close()
    same(read_to_end(server), b"gh")


def flags_and_addresses_that_mean_nothing_are_ignored(t):
    client, server = t.pair()
    client.send(b"a", socket.MSG_EOR | socket.MSG_DONTROUTE | socket.MSG_CONFIRM)
    client.sendto(b"b", t.refusing_address())
    same(server.recvmsg(2, 64, MSG_WAITALL | socket.MSG_CMSG_CLOEXEC)[:2], (b"ab", []))
    client.send(b"c")
    same(server.recvfrom(9), (b"c", None))
    with fails_with(errno.EAGAIN):
        server.recv(1, socket.MSG_ERRQUEUE)


def an_empty_write_is_not_an_end(t):
    client, server = t.pair()
    same(client.send(b""), 0)
    talk(client, server)


def vectors_are_gathered_and_scattered(t):
    client, server = t.pair()
    parts = [noise(size) for size in (1, 0, 5000, 3, 20000)]
    same(os.writev(client.fileno(), parts), 25004)
    buffers = [bytearray(size) for size in (7000, 0, 1, 18003)]
    same(server.recvmsg_into(buffers, 0, MSG_WAITALL)[0], 25004)
    same(b"".join(buffers), b"".join(parts))


def ten_thousand_one_byte_writes_need_no_reader(t):
    client, server = t.pair()
    data = noise(10_000)
    for index in range(len(data)):
        client.send(data[index : index + 1], MSG_DONTWAIT)
    same(receive_exactly(server, len(data)), data)


def sendfile_sends_a_range_of_a_file(t):
    client, server = t.pair()
    data, file = noise(300_000), os.memfd_create("data")
    t.callback(os.close, file)
    os.write(file, data)
    reader = Background(receive_exactly, server, 290_001)
    same(os.sendfile(client.fileno(), file, 9999, 1 << 20), 290_001)
    same(reader.result(), data[9999:])


def sends_and_sendfiles_of_any_size_keep_their_order(t):
    client, server = t.pair()
    data, file, rng = noise(3 << 20), os.memfd_create("data"), random.Random(1)
    t.callback(os.close, file)
    os.write(file, data)
    reader, sent = Background(read_to_end, server), 0
    while sent < len(data):
        size = rng.choice([1, 24, 4095, 4096, 4097, 20_000, 200_000])
        if rng.random() < 0.5:
            sent += os.sendfile(client.fileno(), file, sent, size)
        else:
            sent += client.send(data[sent : sent + size], rng.choice([0, MSG_MORE]))
    client.close()
    assert reader.result() == data


def a_reader_that_is_away_finds_sixty_thousand_bytes(t):
    client, server = t.pair()
    data = noise(60_000)
    deliver(client, server, data)
    assert server.recv(1 << 16) == data


def splice_moves_data_both_ways_and_sees_the_end(t):
    (client, server), (out, into) = t.pair(), t.pipe()
    data = noise(20_000)
    os.write(into, data)
    same(os.splice(out, client.fileno(), len(data)), len(data))
    client.close()
    while os.splice(server.fileno(), into, 7000):
        pass
    same(os.read(out, 1 << 16), data)


def splice_from_an_empty_nonblocking_socket_does_not_sleep(t):
    (_, server), (_, into) = t.pair(), t.pipe()
    server.setblocking(False)
    with fails_with(errno.EAGAIN):
        os.splice(server.fileno(), into, 1)


def _buffer_with_a_hole(data, hole):
    """Memory that holds `data`, with no access to the page at `hole`. Also returns its address."""
    memory = mmap.mmap(-1, len(data))
    memory.write(data)
    start = ctypes.addressof(ctypes.c_char.from_buffer(memory))
    same(raw_calls.LIBC.mprotect(ctypes.c_void_p(start + hole), PAGE, 0), 0)
    return memory, ctypes.c_void_p(start)


def _count_or_fault(name, sock, address, size, flags=0):
    try:
        return raw_calls.call(name, sock, address, size, flags)
    except OSError as error:
        same(error.errno, errno.EFAULT)
        return 0


def a_fault_in_a_send_delivers_exactly_what_it_reports(t):
    for hole in 0, PAGE, 40 * PAGE:
        client, server = t.pair()
        data = noise(hole + 2 * PAGE)
        _memory, address = _buffer_with_a_hole(data, hole)
        reader = Background(read_to_end, server)
        count = _count_or_fault("send", client, address, len(data))
        assert count <= hole
        client.sendall(b"after")
        client.close()
        same(reader.result(), data[:count] + b"after")


def a_fault_in_a_receive_loses_nothing(t):
    for hole in 0, PAGE, 40 * PAGE:
        client, server = t.pair()
        data = noise(hole + 2 * PAGE)
        memory, address = _buffer_with_a_hole(bytes(len(data)), hole)
        Background(client.sendall, data)
        count = _count_or_fault("recv", server, address, len(data), MSG_WAITALL)
        assert count <= hole
        same(memory[:count] + receive_exactly(server, len(data) - count), data)


def pages_that_are_not_yet_mapped_are_no_fault(t):
    client, server = t.pair()
    data, file = noise(50 * PAGE), os.memfd_create("data")
    t.callback(os.close, file)
    os.write(file, data)
    source, sink = mmap.mmap(file, len(data)), mmap.mmap(-1, len(data))
    Background(client.sendall, source)
    same((server.recv_into(sink, 0, MSG_WAITALL), sink[:]), (len(data), data))


def a_half_closed_socket_still_receives(t):
    client, server = t.pair()
    client.send(b"request")
    client.shutdown(socket.SHUT_WR)
    same(read_to_end(server), b"request")
    with fails_with(errno.EPIPE):
        client.send(b"x")
    reply = noise(200_000)
    reader = Background(read_to_end, client)
    server.sendall(reply)
    server.close()
    same(reader.result(), reply)


def a_shutdown_wakes_a_reader_and_a_writer(t):
    client, _ = t.narrow_pair()
    fill(client)
    reader = Background(client.recv, 1).blocked()
    writer = Background(client.send, b"x").blocked()
    client.shutdown(socket.SHUT_RDWR)
    same(reader.result(), b"")
    with fails_with(errno.EPIPE):
        writer.result()


def data_that_is_queued_at_close_arrives(t):
    client, server = t.narrow_pair()
    sent = fill(client)
    client.close()
    same(read_to_end(server), sent)


def a_close_with_unread_data_resets(t):
    client, server = t.pair()
    deliver(client, server, b"unread")
    server.close()
    with fails_with(errno.ECONNRESET):
        client.recv(1)


def a_write_to_a_closed_end_is_taken_and_the_next_is_not(t):
    client, server = t.pair()
    server.close()
    same((client.recv(1), client.send(b"x")), (b"", 1))
    wait_for(client, select.POLLERR)
    with fails_with(errno.EPIPE):
        client.send(b"x")


def a_reset_wakes_a_blocked_writer(t):
    client, server = t.narrow_pair()
    fill(client)
    writer = Background(client.send, b"x").blocked()
    server.close()
    with fails_with(errno.ECONNRESET):
        writer.result()
    wait_until(lambda: raw_calls.state(client) == raw_calls.CLOSE, "the closed state")
