# SPDX-License-Identifier: GPL-2.0
"""Fails each allocation of a connect, or of a listen and an accept, in turn.

failing_allocations.py sweep connect|accept PARTNER
failing_allocations.py partner
    The other end, which has all the memory that it wants. It takes its orders over TCP.

The kernel's fault injection counts the allocations that have a given piece of code on their
stack, in whichever task, and fails the one that it is told to.
"""

import collections
import errno
import functools
import itertools
import json
import mmap
import os
import socket
import subprocess
import sys
import threading
from pathlib import Path

import echo
import rsock
from puppet import outcome

PORT = 7000
GREETING = "partner"
ALLOWED = None, "ENOMEM"
# Each is asked every 10 s, and many more would take all of a slow node's time.
MOST_KEPT = 24
# Each has a least number of faults, below which a sweep cannot have reached its code.
SWEEPS = {
    "connect": [
        ("meet_a_stranger", "failslab", "[rdmasock]", 8),
        ("connect", "fail_page_alloc", "[rdmasock]", 10),
        ("connect", "failslab", "cm_work_handler", 1),
        ("connect", "failslab", "[rdmasock]", 30),
    ],
    # Not cm_work_handler here. When cma_ib_new_conn_id fails, before any call to the module, it
    # takes the new id's lock inside the listener's, and lockdep takes the two for one.
    "accept": [
        ("accept", "fail_page_alloc", "[rdmasock]", 10),
        ("accept", "failslab", "[rdmasock]", 30),
    ],
}


@functools.cache
def text_of(name):
    """The addresses of a module's code, or of the first function that has this name."""
    module = name.startswith("[")
    options = [] if module else ["--max-count=1", "--after-context=1"]
    found = subprocess.check_output(["grep", "-Fw", *options, name, "/proc/kallsyms"], text=True)
    addresses = [int(it[0], 16) for it in map(str.split, found.splitlines()) if it[1] in "tT"]
    # No symbol marks the end of a module's last function.
    return min(addresses), max(addresses) + mmap.PAGESIZE * module


class Injector:
    def __init__(self, allocator):
        self._folder = Path("/sys/kernel/debug", allocator)
        # The kernel's count of matching allocations. It cannot be read or reset, but it stands
        # still once `times` is used up, so a fault tells what it is.
        self._count = 0
        # A failed vmalloc prints a stack trace. The driver's other allocations share its fate.
        start, end = text_of("__vmalloc_node_range_noprof")
        self._set(verbose=0, ignore_gfp_wait=0, stacktrace_depth=32)
        self._set(reject_start=hex(start), reject_end=hex(end))
        if allocator == "fail_page_alloc":
            self._set(min_order=0, ignore_gfp_highmem=0)

    def _set(self, **settings):
        for name, value in settings.items():
            (self._folder / name.replace("_", "-")).write_text(str(value))

    def _strikes(self, action, outcomes):
        self._set(times=1, probability=100)
        outcomes.append(outcome(action))
        self._set(probability=0)
        if outcomes[-1] not in ALLOWED:
            rsock.say(f"fault {len(outcomes)} of {action.__name__}: {outcomes[-1]}")
        return (self._folder / "times").read_text().strip() == "0"

    def _aim_at(self, code):
        start, end = text_of(code)
        self._set(require_start=hex(start), require_end=hex(end))

    def aim_at_all(self, code):
        """Leaves it to the caller to set the probability."""
        self._aim_at(code)
        # Only the code's own allocations are so near to it on the stack. That spares a program's
        # page faults, which would give EFAULT as on TCP.
        self._set(stacktrace_depth=8, interval=1, times=-1)

    def fail_first(self, code, action):
        """Returns whether the action made an allocation under that code."""
        self._aim_at(code)
        return self._strikes(action, [])

    def sweep(self, code, action, tidy):
        """Returns what the action gave with its first allocation failed, its second, and so on."""
        self._aim_at(code)
        outcomes = []
        for nth in itertools.count(1):
            tidy(MOST_KEPT)
            target = self._count + nth
            self._set(interval=target)
            struck = self._strikes(action, outcomes)
            if not struck:
                assert nth > 1, f"{code} allocated nothing"
                rsock.wait_until(lambda: self._strikes(action, outcomes), "the last fault")
            # An interval of 1 is not counted at all.
            self._count = target if target > 1 else 0
            if not struck:
                return outcomes


def talk(sock):
    sock.settimeout(rsock.PATIENCE)
    assert rsock.receive_exactly(sock, len(GREETING) + 1).decode().strip() == GREETING
    data = os.urandom(100)
    sock.sendall(data)
    assert rsock.receive_exactly(sock, len(data)) == data


class Actions:
    """Links are kept, so that no teardown's allocations shift the count of the next action's."""

    def __init__(self, partner):
        self.partner, self.kept = partner, []
        self._strangers = (f"203.0.113.{number}" for number in itertools.count(1))

    @functools.cached_property
    def _orders(self):
        return rsock.connect(self.partner, PORT, socket.IPPROTO_TCP).makefile("rw")

    def tidy(self, most):
        """Closes all that is kept, if that is over `most` sockets, and waits for it to go."""
        if len(self.kept) > most:
            while self.kept:
                self.kept.pop().close()
            listing = functools.partial(subprocess.check_output, ["rdmasock", "sockets", "--json"])
            rsock.wait_until(lambda: not json.loads(listing()), "the teardown")

    def connect(self):
        self.kept.append(sock := rsock.connect(self.partner, PORT))
        talk(sock)

    def meet_a_stranger(self):
        """Only the first connect to an address makes a peer."""
        with rsock.new() as sock:
            if (error := sock.connect_ex((next(self._strangers), PORT))) != errno.ENETUNREACH:
                raise OSError(error, "not the error for no route")

    def accept(self):
        self.kept.append(listener := rsock.listen())
        print(listener.getsockname()[1], file=self._orders, flush=True)
        if (connected := self._orders.readline().strip()) != "None":
            return f"the partner got {connected}"
        listener.settimeout(rsock.PATIENCE)
        self.kept.append(sock := listener.accept()[0])
        talk(sock)
        return None


def sweep(role, partner):
    actions = Actions(partner)
    injectors = {name: Injector(name) for name in ("failslab", "fail_page_alloc")}
    wrong = []
    for name, allocator, code, least in SWEEPS[role]:
        action = getattr(actions, name)
        assert action() is None
        outcomes = injectors[allocator].sweep(code, action, actions.tidy)
        tally = collections.Counter(it or "success" for it in outcomes)
        rsock.say(f"{name}, {allocator} under {code}: {dict(tally)}")
        wrong += [it for it in outcomes if it not in ALLOWED]
        # One action was left alone.
        wrong += [f"too few faults under {code}"] * (len(outcomes) - 1 < least)
        assert action() is None
        actions.tidy(0)
    assert not wrong, wrong


def partner():
    def serve(sock):
        threading.Thread(target=echo.serve, args=(sock, GREETING), daemon=True).start()

    def accept():
        while True:
            serve(listener.accept()[0])

    def visit(address, port):
        serve(rsock.connect(address, port))

    listener = rsock.listen(port=PORT)
    threading.Thread(target=accept, daemon=True).start()
    orders = rsock.listen(port=PORT, protocol=socket.IPPROTO_TCP)
    rsock.say("listening")
    while True:
        line, (address, _) = orders.accept()
        for port in line.makefile():
            line.sendall(f"{outcome(visit, address, int(port))}\n".encode())


if __name__ == "__main__":
    {"sweep": sweep, "partner": partner}[sys.argv[1]](*sys.argv[2:])
