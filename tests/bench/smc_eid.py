# SPDX-License-Identifier: GPL-2.0
"""smc_eid.py add|remove NAME, on a node: changes SMC's list of user enterprise ids.

SMC-R crosses RoCEv2 only between nodes that share one. Debian has no smc-tools to set it.
"""

import errno
import os
import socket
import struct
import sys

NETLINK_GENERIC, REQUEST_AND_ACK, ERROR = 16, 5, 2
CONTROLLER, GET_FAMILY, FAMILY_ID, FAMILY_NAME = 16, 3, 1, 2
COMMANDS, ENTRY, ENTRY_SIZE = {"add": 10, "remove": 11}, 1, 32
HEADERS = struct.Struct("IHHIIBBxx")


def request(family: int, command: int, attribute: int, text: str) -> dict[int, bytes]:
    """Sends a command with one attribute, and returns the attributes of its reply."""
    value = text.encode() + b"\0"
    body = struct.pack("HH", 4 + len(value), attribute) + value + bytes(-len(value) % 4)
    header = HEADERS.pack(HEADERS.size + len(body), family, REQUEST_AND_ACK, 0, 0, command, 1)
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, NETLINK_GENERIC) as netlink:
        netlink.send(header + body)
        reply = netlink.recv(1 << 16)
    kind, status = struct.unpack_from("4xH10xi", reply)
    if kind == ERROR:
        # A run that was killed leaves its id behind.
        if -status not in (0, errno.EEXIST):
            raise OSError(-status, os.strerror(-status))
        return {}
    attributes, rest = {}, reply[HEADERS.size :]
    while rest:
        size, number = struct.unpack_from("HH", rest)
        attributes[number], rest = rest[4:size], rest[size + -size % 4 :]
    return attributes


if __name__ == "__main__":
    action, name = sys.argv[1:]
    found = request(CONTROLLER, GET_FAMILY, FAMILY_NAME, "SMC_GEN_NETLINK")
    smc = int.from_bytes(found[FAMILY_ID], sys.byteorder)
    request(smc, COMMANDS[action], ENTRY, name.ljust(ENTRY_SIZE))
