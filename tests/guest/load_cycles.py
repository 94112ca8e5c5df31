# SPDX-License-Identifier: GPL-2.0
"""load_cycles.py CYCLES OWN SERVER SILENT PORT: loads the module, uses it and unloads it.

OWN is this node's address, SERVER an echo server's, and SILENT that of a node that is off.
"""

import errno
import itertools
import json
import os
import socket
import struct
import subprocess
import sys

import rsock

KINDS = "cm_id", "qp", "cq", "pd", "mr"


def resources():
    (device,) = json.loads(subprocess.check_output(["rdma", "-j", "resource", "show"]))
    return {kind: device[kind] for kind in KINDS}


def echo(sock, size):
    data = os.urandom(size)
    sock.sendall(data)
    assert rsock.receive_exactly(sock, size) == data


# Each of these leaves the module something else to clear up when the last socket closes.


def an_idle_link(sock, *_):
    return []


def data_in_flight(sock, *_):
    sock.send(bytes(1 << 20), socket.MSG_DONTWAIT)
    return []


def a_reset(sock, *_):
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    return []


def a_connection_never_accepted(_, own, __):
    listener = rsock.listen(own)
    return [listener, rsock.connect(*listener.getsockname())]


def a_connect_under_way(_, __, silent):
    sock = rsock.new()
    sock.setblocking(False)
    assert sock.connect_ex(silent) == errno.EINPROGRESS
    return [sock]


ENDINGS = an_idle_link, data_in_flight, a_reset, a_connection_never_accepted, a_connect_under_way


def main(cycles, own, server, silent, port):
    unloaded = resources()
    assert unloaded["cm_id"] == unloaded["mr"] == 0, unloaded
    for cycle, ending in zip(range(int(cycles)), itertools.cycle(ENDINGS)):
        subprocess.check_call(["insmod", "/opt/rdmasock/rdmasock.ko"])
        remote = rsock.connect(server, int(port))
        assert rsock.receive_exactly(remote, 5) == b"oss2\n"
        echo(remote, 1 << 16)
        connector, acceptor = rsock.pair(own)
        connector.sendall(b"local")
        assert rsock.receive_exactly(acceptor, 5) == b"local"
        if cycle == 0:
            used = resources()
            assert all(used[it] > unloaded[it] for it in ("cm_id", "qp", "cq", "pd")), used

        for sock in connector, acceptor, *ending(remote, own, (silent, int(port))), remote:
            sock.close()
        subprocess.check_call(["rmmod", "rdmasock"])
        left = resources()
        assert left == unloaded, f"cycle {cycle}, with {ending.__name__}: {left}, not {unloaded}"
    rsock.say(f"after each of {cycles} unloads, as before: {unloaded}")


if __name__ == "__main__":
    main(*sys.argv[1:])
