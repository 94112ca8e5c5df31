# SPDX-License-Identifier: GPL-2.0
"""Runs many sockets in one thread. On an emulated processor asyncio would take most of the time.

A task is a generator. It yields a socket, epoll events and a timeout, where the socket or the
timeout may be None, and is told whether the socket is ready.
"""

import heapq
import itertools
import os
import select
import signal
import socket
import struct
import time

# Real-time signals are queued, so a scenario's orders are never merged.
CLOSE_SOME, ROLL_CALL, LIST_ABSENT = (signal.SIGRTMIN + number for number in range(3))


class Abandon(Exception):
    """Makes a task close its socket, whatever it was doing."""


def close_abruptly(sock, chance):
    if chance.random() < 0.5:
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    sock.close()


class Loop:
    def __init__(self, orders):
        """`orders` has a function for each signal."""
        self._orders = orders
        self._poller = select.epoll()
        self._turns = itertools.count()
        self._waiting = {}
        self._watched = {}
        self._timers = []
        self._signals, wake = os.pipe2(os.O_NONBLOCK)
        self._poller.register(self._signals, select.EPOLLIN)
        signal.set_wakeup_fd(wake)
        for number in orders:
            signal.signal(number, lambda *_: None)

    def start(self, task):
        self._step(task, task.send, None)

    def cut_short(self, task):
        """Ends the task's wait as its timeout would."""
        self._step(task, task.send, False)

    def abandon(self, task):
        self._step(task, task.throw, Abandon())

    def run(self):
        while True:
            timeout = max(self._timers[0][0] - time.monotonic(), 0) if self._timers else None
            ready = [fd for fd, _ in self._poller.poll(timeout)]
            for fd in ready:
                if fd != self._signals:
                    self._wake(*self._watched[fd], True)
            # These come last, as they may close a descriptor that is among the ready ones.
            now = time.monotonic()
            while self._timers and self._timers[0][0] <= now:
                self._wake(*heapq.heappop(self._timers)[1:], False)
            if self._signals in ready:
                for number in os.read(self._signals, 64):
                    self._orders[number]()

    def _wake(self, turn, task, ready):
        if self._waiting.get(task) == turn:
            self._step(task, task.send, ready)

    def _step(self, task, resume, value):
        self._waiting.pop(task, None)
        try:
            sock, events, timeout = resume(value)
        except StopIteration:
            return
        turn = self._waiting[task] = next(self._turns)
        if timeout is not None:
            heapq.heappush(self._timers, (time.monotonic() + timeout, turn, task))
        if sock is not None:
            self._watched[sock.fileno()] = turn, task
            try:
                self._poller.modify(sock, events | select.EPOLLONESHOT)
            except FileNotFoundError:
                self._poller.register(sock, events | select.EPOLLONESHOT)
