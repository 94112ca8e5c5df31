# SPDX-License-Identifier: GPL-2.0
"""Interrupted calls, restarts and SIGPIPE."""

import errno
import os
import signal
import socket
from select import POLLOUT

import raw_calls
from rsock import PATIENCE, fails_with, receive_exactly

from .bench import Background, deliver, fill, fork, same, set_timeout, talk, wait_for


def _interrupt(t, restart, function, *arguments):
    """Starts a call, and returns it once a signal's handler has run in the middle of it."""
    handled, wakeup = t.pipe()
    os.set_blocking(wakeup, False)
    signal.signal(signal.SIGUSR1, lambda *_: None)
    signal.siginterrupt(signal.SIGUSR1, not restart)
    call = Background(function, *arguments).blocked()
    signal.set_wakeup_fd(wakeup)
    signal.pthread_kill(call.thread.ident, signal.SIGUSR1)
    os.read(handled, 1)
    signal.set_wakeup_fd(-1)
    return call


def _blocking_calls(t):
    """Each call, with its socket, its timeout option and what lets it finish."""
    (client, server), listener, full = t.narrow_pair(), t.listen(), t.full_listener()
    sent, late = len(fill(client)), t.new()

    def accept(sock):
        os.close(raw_calls.call("accept", sock, None, None))

    receive, send = socket.SO_RCVTIMEO, socket.SO_SNDTIMEO
    return [
        (lambda sock: raw_calls.receive(sock, 1), client, receive, lambda: server.send(b"x")),
        (lambda it: raw_calls.send(it, b"x"), client, send, lambda: receive_exactly(server, sent)),
        (accept, listener, receive, lambda: t.new().connect(listener.getsockname())),
        (lambda it: raw_calls.connect(it, full.getsockname()), late, send, lambda: t.accept(full)),
    ]


def a_handler_interrupts_a_call(t):
    for function, sock, _, _ in _blocking_calls(t):
        with fails_with(errno.EINTR):
            _interrupt(t, False, function, sock).result()


def sa_restart_resumes_a_call(t):
    for function, sock, _, release in _blocking_calls(t):
        call = _interrupt(t, True, function, sock).blocked()
        release()
        call.result()


def a_call_with_a_timeout_is_not_resumed(t):
    for function, sock, option, _ in _blocking_calls(t):
        set_timeout(sock, option, 2 * PATIENCE)
        with fails_with(errno.EINTR):
            _interrupt(t, True, function, sock).result()


def a_call_that_has_moved_data_returns_its_count(t):
    client, server = t.narrow_pair()
    deliver(server, client, b"abc")
    same(_interrupt(t, True, raw_calls.receive, client, 9, socket.MSG_WAITALL).result(), b"abc")
    count = _interrupt(t, True, raw_calls.send, client, bytes(8 << 20)).result()
    assert 0 < count < 8 << 20
    Background(client.sendall, b"end")
    same(receive_exactly(server, count + 3), bytes(count) + b"end")


def an_interrupted_connect_goes_on(t):
    listener, client = t.full_listener(), t.new()
    with fails_with(errno.EINTR):
        _interrupt(t, False, raw_calls.connect, client, listener.getsockname()).result()
    t.accept(listener)
    wait_for(client, POLLOUT)
    talk(client, t.accept(listener))


def a_write_to_a_broken_pipe_raises_sigpipe_unless_told_not_to(t):
    shut, _ = t.pair()
    shut.shutdown(socket.SHUT_WR)
    for sock in shut, t.new():
        for flags, status in (0, -signal.SIGPIPE), (socket.MSG_NOSIGNAL, 0):

            def write(sock=sock, flags=flags):
                signal.signal(signal.SIGPIPE, signal.SIG_DFL)
                with fails_with(errno.EPIPE):
                    sock.send(b"x", flags)

            same(fork(write)(), status)
