# SPDX-License-Identifier: GPL-2.0
"""Plain TCP programs, and checks of the way that their bytes take."""

import contextlib
import re

from helpers.common import PORT, RoceMeter, program, query, wait_until
from helpers.puppets import Puppet

MIB = 1 << 20
PLAIN, PLAIN_ADDRESS = "nsenter --net=/run/netns/plain", "192.0.2.20"


def add_plain_client(node):
    """A command after PLAIN then has an address of its own, and no rule or RDMA device."""
    node.run(f"""set -e
        ip netns add plain
        ip link add plain0 link {node.interface} netns plain type macvlan
        {PLAIN} ip address add {PLAIN_ADDRESS}/24 dev plain0
        {PLAIN} ip link set plain0 up
        {PLAIN} ip link set lo up""")


def tcp_puppet(node, prefix=""):
    return Puppet(node, prefix, program("tcp_puppet"))


def request_puppet(node):
    return Puppet(node, command=program("request_puppet"))


def serve_tcp(node, *ports, prefix=""):
    """An echo server on every address, which greets with its node's name."""
    server = tcp_puppet(node, prefix)
    for port in ports or [PORT]:
        server.expect(None, "serve", node.name, port)
    return server


def add_rule(*nodes, rule=f"echo --port {PORT}"):
    for node in nodes:
        node.run(f"rdmasock carry add {rule}")


def delete_rule(*nodes, name="echo"):
    for node in nodes:
        node.run(f"rdmasock carry del {name}")


def ends(node, **wanted):
    """The node's TCP connections that a rule matches, and that have these values."""
    sockets = query(node, "sockets")
    return [end for end in sockets if "rule" in end and wanted.items() <= end.items()]


def await_ends(node, count, **wanted):
    """Waits until there are just so many such connections."""
    try:
        wait_until(lambda: len(ends(node, **wanted)) == count, f"{count} ends with {wanted}")
    except AssertionError:
        print(node.name, node.run("rdmasock sockets"))
        raise
    return ends(node, **wanted)


def await_carried(*nodes, count=1):
    for node in nodes:
        await_ends(node, count, transport="rdma")


def counter(node, name):
    metrics = node.run("rdmasock metrics")
    return int(re.search(rf"^rdmasock_carry_{name}_total (\d+)", metrics, re.MULTILINE)[1])


def interface_bytes(node):
    folder = f"/sys/class/net/{node.interface}/statistics"
    return sum(int(node.read(f"{folder}/{name}")) for name in ("tx_bytes", "rx_bytes"))


@contextlib.contextmanager
def travels(node, transport, size):
    """Checks that meanwhile `size` bytes pass the node by that transport, and few by the other."""
    meter, before = RoceMeter(node), interface_bytes(node)
    yield
    rdma = sum(meter.bytes())
    moved = {"rdma": rdma, "tcp": interface_bytes(node) - before - rdma}
    assert moved[transport] >= size and min(moved.values()) < size / 10, moved


def echoes(node, puppet, name, transport, size=MIB):
    with travels(node, transport, 2 * size):
        puppet.expect(True, "echo", name, size)
