# SPDX-License-Identifier: GPL-2.0
"""short_calls.py ADDRESS PORT: connects again and again, and says when the outcome changes.

An outcome is the server's greeting, or an error. Each line also has the monotonic times of the last
old outcome and of this one.
"""

import sys
import time

import rsock


def call(address, port):
    with rsock.new(address) as sock:
        try:
            sock.connect((address, port))
            return sock.recv(100).decode().strip()
        except OSError as error:
            return type(error).__name__


def main(address, port):
    last, last_time = None, time.monotonic()
    while True:
        outcome, now = call(address, int(port)), time.monotonic()
        if outcome != last:
            rsock.say(f"{outcome} {last_time} {now}")
        last, last_time = outcome, now


if __name__ == "__main__":
    main(*sys.argv[1:])
