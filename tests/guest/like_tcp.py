# SPDX-License-Identifier: GPL-2.0
"""like_tcp.py ADDRESS ADDRESS6 GROUP...: runs groups of tcp_checks on TCP and on rdmasock.

A check is a public function of its group's module. Passing on TCP shows that it is right.
"""

import importlib
import inspect
import signal
import socket
import sys
import time
import traceback

import rsock
from tcp_checks.bench import Bench

PROTOCOLS = {"TCP": socket.IPPROTO_TCP, "rdmasock": rsock.IPPROTO_RDMASOCK}


def checks(group):
    module = importlib.import_module(f"tcp_checks.{group}")
    for name, value in vars(module).items():
        if inspect.isfunction(value) and value.__module__ == module.__name__ and name[0] != "_":
            yield value


def hang(*_):
    raise AssertionError("the check hangs")


def passes(check, protocol, addresses, kind=Bench):
    signal.alarm(2 * rsock.PATIENCE)
    try:
        with kind(PROTOCOLS[protocol], *addresses) as bench:
            check(bench)
    except Exception:
        rsock.say(f"FAILED on {protocol}: {check.__name__}\n{traceback.format_exc(-4)}")
        return False
    return True


def main(address, address6, *groups):
    signal.signal(signal.SIGALRM, hang)
    failed = False
    for group in groups:
        started = time.monotonic()
        results = [
            all([passes(check, protocol, (address, address6)) for protocol in PROTOCOLS])
            for check in checks(group)
        ]
        elapsed = time.monotonic() - started
        rsock.say(f"{group}: {sum(results)} of {len(results)} pass on both ({elapsed:.1f} s)")
        failed |= not (results and all(results))
    sys.exit(failed)


if __name__ == "__main__":
    main(*sys.argv[1:])
