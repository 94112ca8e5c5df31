# SPDX-License-Identifier: GPL-2.0
"""The server of tests/kmod/replay.c, and the reader of what it stored.

block_server.py serve DISK PORT [LIMIT]: stores and acknowledges one connection's writes. After
LIMIT of them it only reads, as a server whose cache is about to be lost.
block_server.py checksums DISK BLOCKS: prints the CRC of each block.
"""

import os
import socket
import struct
import sys
import zlib

import rsock

BLOCK = 1 << 20
HEADER = struct.Struct("<II")


def serve(disk, port, limit=sys.maxsize):
    disk = os.open(disk, os.O_WRONLY | os.O_DSYNC)
    listener = rsock.listen(port=port)
    rsock.say("listening")
    sock = listener.accept()[0]
    while sock.recv(1, socket.MSG_PEEK):
        block, crc = HEADER.unpack(rsock.receive_exactly(sock, HEADER.size))
        rsock.say(f"receiving {block}.")
        data = rsock.receive_exactly(sock, BLOCK)
        assert zlib.crc32(data) == crc, f"block {block} is corrupt"
        if block < limit:
            assert os.pwrite(disk, data, block * BLOCK) == BLOCK
            rsock.say("stored", block)
            sock.sendall(struct.pack("<I", block))


def checksums(disk, blocks):
    with open(disk, "rb") as file:
        # The other server has written behind this node's cache.
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        rsock.say(*(zlib.crc32(file.read(BLOCK)) for _ in range(blocks)))


if __name__ == "__main__":
    command, disk, *numbers = sys.argv[1:]
    {"serve": serve, "checksums": checksums}[command](disk, *map(int, numbers))
