# SPDX-License-Identifier: GPL-2.0
"""What the nodes hold while no client runs, and whether that has grown."""

import json
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from helpers.common import program, query, wait_until

RESOURCES = "cm_id", "qp", "cq", "pd", "mr"
# The pages of virtio-net vary with the traffic: 256 in its ring, and 384 in a pool behind that.
TOLERANCE_KIB = {"slab": 512, "vmalloc": 128, "pages": 2560}
# A closed socket's link may wait 120 s for an end that has gone.
PATIENCE = 180


class Memory(NamedTuple):
    sizes: dict
    caches: dict

    def excess_over(self, start):
        growth = {name: size - start.sizes[name] for name, size in self.sizes.items()}
        return {name: size for name, size in growth.items() if size > TOLERANCE_KIB[name]}

    def grown_caches(self, start):
        return dict((Counter(self.caches) - Counter(start.caches)).most_common(8))


def on_each(nodes, function):
    with ThreadPoolExecutor() as pool:
        return dict(zip(nodes, pool.map(function, nodes), strict=True))


def objects(node):
    """The module's sockets, the bytes that it charges for them, and the device's resources."""
    sockets = query(node, "sockets")
    (device,) = json.loads(node.run("rdma -j resource show"))
    counts = {"sockets": len(sockets), "charged": sum(it["memory"] for it in sockets)}
    return counts | {name: device[name] for name in RESOURCES}


def await_objects(node, start):
    deadline = time.monotonic() + PATIENCE
    while (now := objects(node)) != start:
        assert time.monotonic() < deadline, f"{node} holds {now}, and began with {start}"
        time.sleep(1)


def memory(node):
    return Memory(**json.loads(node.run(program("kernel_memory"), timeout=PATIENCE)))


def settled_memory(node):
    """Some is freed late, and a start that still had it would hide as large a leak."""
    samples = [memory(node)]

    def has_stopped_falling():
        samples.append(memory(node))
        before, now = (sum(it.sizes.values()) for it in samples[-2:])
        return before - now < 64

    wait_until(has_stopped_falling, f"the memory of {node} to settle", PATIENCE)
    return samples[-1]


def final_memory(node, start):
    """The first settled measure that is within the tolerance, or else the last."""
    deadline = time.monotonic() + PATIENCE
    while (now := settled_memory(node)).excess_over(start) and time.monotonic() < deadline:
        time.sleep(2)
    return now
