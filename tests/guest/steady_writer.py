# SPDX-License-Identifier: GPL-2.0
"""steady_writer.py PATH: appends small blocks, one at a time, until SIGTERM; then checks them all.

It bypasses the page cache, and does not repeat a write: an error ends it. Prints the time at which
each write completed.
"""

import mmap
import os
import random
import signal
import sys
import time

BLOCK = 8192
PAUSE = 0.05


def content(number):
    return random.Random(number).randbytes(BLOCK)


def main(path):
    # A signal that is blocked interrupts no write.
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
    file = os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL | os.O_DIRECT | os.O_SYNC)
    aligned, count = mmap.mmap(-1, BLOCK), 0
    while not signal.sigtimedwait([signal.SIGTERM], PAUSE):
        aligned[:] = content(count)
        assert os.write(file, aligned) == BLOCK, f"the write of block {count} was short"
        print("wrote", time.monotonic())
        count += 1
    os.close(file)

    file = os.open(path, os.O_RDONLY | os.O_DIRECT)
    for number in range(count):
        assert os.readv(file, [aligned]) == BLOCK, f"block {number} is missing"
        assert aligned[:] == content(number), f"block {number} is wrong"
    assert os.readv(file, [aligned]) == 0, "the file is too long"
    print("verified", count)


if __name__ == "__main__":
    main(sys.argv[1])
