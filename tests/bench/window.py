# SPDX-License-Identifier: GPL-2.0
"""The bytes that a steady stream has in flight, and the completion queues of a thousand."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from helpers.common import PORT
from helpers.windows import fragmented, full_cgroup, in_flight
from rdmalab import Lab, Node
from results import REPEATS, Results
from stopwatches import OSS1_MARK, Stopwatch

MIB = 1 << 20
DELAY_MS = 50
SOCKETS = 1000


@contextmanager
def delayed(node: Node) -> Iterator[str]:
    node.run(f"tc qdisc add dev {node.interface} root netem delay {DELAY_MS}ms")
    yield ""
    node.run(f"tc qdisc del dev {node.interface} root")


def measure(lab: Lab, results: Results) -> None:
    nodes = lab.client, lab.oss1
    conditions = {
        "with memory to spare": (nullcontext(""), None),
        f"with {DELAY_MS} ms of delay": (delayed(lab.oss1), None),
        "with fragmented memory": (fragmented(*nodes), 1),
        "in a cgroup full of cache": (full_cgroup(*nodes), 1),
    }
    for name, (condition, least) in conditions.items():
        with condition as prelude:
            samples = [in_flight(*nodes, prelude) / MIB for _ in range(REPEATS)]
        results.ratio(f"Bytes in flight {name}", "1 MiB", samples, at_least=least)

    with Stopwatch(lab.client) as client, Stopwatch(lab.oss1, OSS1_MARK):
        client.connect(lab.oss1.address, PORT, SOCKETS)
        queues = lab.client.run("rdma resource show cq").count("[rdmasock]")
        assert queues > 0
        results.figure(f"Completion queues for {SOCKETS:,} sockets", "rdmasock", [queues], "")
