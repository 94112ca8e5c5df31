# SPDX-License-Identifier: GPL-2.0
"""retrying_writer.py PATH BLOCKS THREADS: direct writes of 1 MiB in random order, then a check.

A write that fails or is short is made again. Prints, as JSON, what those gave, when each write
completed, and which blocks then held something else.
"""

import errno
import json
import mmap
import os
import random
import sys
import time
from concurrent.futures import ThreadPoolExecutor

MIB = 1 << 20


def content(block):
    return random.Random(block).randbytes(4093) * (MIB // 4093) + bytes([block]) * (MIB % 4093)


def main(path, blocks, threads):
    file, failures = os.open(path, os.O_RDWR | os.O_CREAT | os.O_DIRECT), []

    def attempt(aligned, block):
        try:
            return os.pwrite(file, aligned, block * MIB)
        except OSError as failure:
            if failure.errno not in (errno.EIO, errno.ECONNABORTED):
                raise
            return errno.errorcode[failure.errno]

    def write(block):
        with mmap.mmap(-1, MIB) as aligned:
            aligned.write(content(block))
            while (outcome := attempt(aligned, block)) != MIB:
                failures.append(outcome)
                time.sleep(0.1)
        return time.monotonic()

    def is_wrong(block):
        with mmap.mmap(-1, MIB) as aligned:
            os.preadv(file, [aligned], block * MIB)
            return aligned[:] != content(block)

    order = random.Random(0).sample(range(blocks), blocks)
    os.ftruncate(file, blocks * MIB)
    with ThreadPoolExecutor(threads) as pool:
        completed = list(pool.map(write, order))
    wrong = list(filter(is_wrong, order))
    print(json.dumps({"failures": failures, "completed": completed, "wrong": wrong}))


if __name__ == "__main__":
    main(sys.argv[1], *map(int, sys.argv[2:]))
