# SPDX-License-Identifier: GPL-2.0
"""How long the slowest reconnects take, beside the slowest ordinary connects.

The holder loses the VIP, which silences it, and the other server takes and announces it.
Ordinary connects and moves alternate.
"""

import random
import time
from statistics import quantiles

from helpers.administration import peer
from helpers.common import PORT
from rdmalab import Lab
from results import REPEATS, Results, divide
from stopwatches import OSS1_MARK, OSS2_MARK, await_links, client_of_both_servers

# Each repeat is a block of this many moves, so five make a hundred.
BLOCK = 20
# Lets the last step's teardown end.
PAUSE = 0.1


def percentile(values: list[float]) -> float:
    return quantiles(values, n=20, method="inclusive")[-1]


def by_block(values: list[float]) -> list[float]:
    return [percentile(values[start : start + BLOCK]) for start in range(0, len(values), BLOCK)]


def measure(lab: Lab, results: Results) -> None:
    connects, reconnects = [], []
    with client_of_both_servers(lab) as client:
        losses = peer(lab.client, lab.vip)["losses"]
        for node, mark in [(lab.oss1, OSS1_MARK), (lab.oss2, OSS2_MARK)] * (REPEATS * BLOCK // 2):
            time.sleep(PAUSE)
            connects.append(client.connect(lab.vip, PORT, 1) * 1000)
            recovered = client.begin("recover")
            # The move finds the heartbeat at any point of its interval.
            time.sleep(random.uniform(0, 0.5))
            moved = lab.move_vip(node)
            reconnects.append(client.since(moved, recovered()) * 1000)
            assert client.exchange(1) == [mark]
            client.close(1)
        assert peer(lab.client, lab.vip)["losses"] - losses == len(reconnects)
        await_links(0, client)

    name = "From the VIP answering to reconnected"
    results.figure(name, "rdmasock", reconnects, "ms")
    results.figure(name, "an ordinary connect", connects, "ms")
    blocks = f"{name}, 95th percentile of each {BLOCK} moves"
    results.ratio(blocks, "an ordinary connect", divide(by_block(reconnects), by_block(connects)))
    name += f", 95th percentile of {len(reconnects)} moves"
    ours, ordinary = [percentile(reconnects)], [percentile(connects)]
    results.figure(name, "rdmasock", ours, "ms")
    results.figure(name, "an ordinary connect", ordinary, "ms")
    results.ratio(name, "an ordinary connect", divide(ours, ordinary), at_most=2)
