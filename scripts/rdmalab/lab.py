# SPDX-License-Identifier: GPL-2.0
"""A client and two servers on one network or two, with a VIP and a shared disk."""

import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from pathlib import Path

from . import payload, snapshot
from .console import Console, checked
from .errors import LabError, NodeDown, Timeout
from .hub import Hub
from .leaks import look_for_leaks
from .machine import Machine, blank_disk, hardware
from .node import SUBNETS, Node
from .variant import Variant

HOST_NUMBERS = {"client": 10, "oss1": 11, "oss2": 12}

# Tasks that no signal can wake, and kernel threads that may be spinning, counted by stack.
BLOCKED_TASKS = """
for pid in $(pgrep --runstates D; pgrep --runstates R --parent 2); do
    cut -d' ' -f2 /proc/$pid/stack | xargs
done | sort | uniq -c
"""


class Lab:
    vip = "192.0.2.100"
    shared_disk = "/dev/vdb"

    def __init__(self, client: Node, oss1: Node, oss2: Node, variant: Variant) -> None:
        self.debug, self.driver, self.bounce = variant.debug, variant.driver, variant.bounce
        self.options = variant.lab_flags
        self.client, self.oss1, self.oss2 = client, oss1, oss2
        self.nodes = client, oss1, oss2
        self._holder: Node | None = None

    def move_vip(self, node: Node, announce: bool = True) -> float:
        """Returns the host's time when the node could serve the VIP, just before any ARP."""
        if self._holder not in (None, node):
            self.drop_vip()
        self._holder = node
        node.run(f"ip address replace {self.vip}/24 dev {node.interface}")
        node.channel.call("wait_for_gid", self.vip)
        ready = time.monotonic()
        if announce:
            node.channel.call("gratuitous_arp", self.vip)
        return ready

    def drop_vip(self) -> None:
        holder, self._holder = self._holder, None
        if holder:
            with suppress(NodeDown):
                holder.run(f"ip address flush dev {holder.interface} to {self.vip}/32")


@contextmanager
def running(cpus: int, rails: int, variant: Variant, logs: Path) -> Iterator[Lab]:
    """A lab in its starting state. On the way out, a kernel's report is an error."""
    if not 1 <= rails <= len(SUBNETS):
        raise LabError(f"RAILS must be 1 to {len(SUBNETS)}")
    options = snapshot.restore_options(cpus, rails, variant, payload.pack(variant))
    consoles = {name: Console(logs / f"{name}.log") for name in HOST_NUMBERS}
    with checked(list(consoles.values())), ExitStack() as stack:
        hubs = [
            stack.enter_context(closing(Hub(list(HOST_NUMBERS), logs / "hub.txt")))
            for _ in range(rails)
        ]
        shared, private = (stack.enter_context(blank_disk()) for _ in range(2))
        nodes = []
        for name, number in HOST_NUMBERS.items():
            console = consoles[name]
            restore = partial(
                Machine,
                name,
                board=hardware(cpus, rails, variant),
                cables=[hub.cable(name) for hub in hubs],
                disk=private if name == "client" else shared,
                console=console.path,
                options=options,
            )
            nodes.append(Node(name, number, variant, console, restore, hubs))
        for node in nodes:
            stack.callback(node.power_off)
        with ThreadPoolExecutor() as pool:
            list(pool.map(Node.power_on, nodes))
        lab = Lab(nodes[0], nodes[1], nodes[2], variant)
        lab.move_vip(lab.oss2, announce=False)
        try:
            yield lab
        except Exception:
            # A node that hangs is likely the cause, and its time-out would only add noise.
            with suppress(Timeout):
                _flush_consoles(nodes)
                for node in nodes:
                    _show_blocked_tasks(node)
            raise
        if variant.debug:
            look_for_leaks(nodes)
        _flush_consoles(nodes)


def _show_blocked_tasks(node: Node) -> None:
    with suppress(NodeDown):
        if stacks := node.run(BLOCKED_TASKS, timeout=20, check=False):
            print(f"blocked on {node.name}:\n{stacks}", file=sys.stderr)


def _flush_consoles(nodes: list[Node]) -> None:
    def flush(node: Node) -> None:
        with suppress(NodeDown):
            node.console.flush(node.channel)

    with ThreadPoolExecutor() as pool:
        list(pool.map(flush, nodes))
