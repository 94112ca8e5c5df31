# SPDX-License-Identifier: GPL-2.0
"""What a second rail gains, and how long streams stall when one is lost."""

import random
import time

from helpers.rails import Duplex, await_links, await_spread
from rdmalab import Lab
from results import REPEATS, Results, divide

STREAMS = 8
# Low enough for the emulated processors to fill both rails.
RATE = "24mbit"
SECONDS = 10
BULK, TRICKLE, BRISK = (1 << 17, 0), (1, 0.1), (1024, 0.01)
ALLOWED_MS = {True: 250, False: 2500}


def throughput(lab: Lab) -> float:
    """In MB/s. The time begins with the streams, so it includes their spreading."""
    with Duplex(lab, STREAMS, client_pace=BULK, server_pace=TRICKLE) as traffic:
        first, began = traffic.roll_call(), time.monotonic()
        time.sleep(SECONDS)
        received: int = traffic.roll_call()["received"] - first["received"]
        rate = received / (time.monotonic() - began) / 1e6
    await_links(lab.client, 0, 0)
    return rate


def measure_gain(lab: Lab, results: Results) -> None:
    client, one, two = lab.client, [], []
    for rail in range(2):
        client.run(f"tc qdisc add dev eth{rail} root tbf rate {RATE} burst 32k limit 16m")
    for _ in range(REPEATS):
        client.run(f"rdmasock peer add single {lab.vip} --rails off")
        one.append(throughput(lab))
        client.run("rdmasock peer del single")
        two.append(throughput(lab))
    for rail in range(2):
        client.run(f"tc qdisc del dev eth{rail} root")
    name = f"{STREAMS} streams, with each rail shaped to {RATE}/s"
    results.figure(name, "one rail", one, "MB/s")
    results.figure(name, "two rails", two, "MB/s")
    results.ratio(name, "one rail", divide(two, one), at_least=1.8)


def measure_stalls(lab: Lab, results: Results) -> None:
    with Duplex(lab, 4, client_pace=BRISK, server_pace=BRISK) as traffic:
        for how, carrier in ("a local port goes down", True), ("a path falls silent", False):
            stalls = []
            for rail in [0, 1] * REPEATS:
                await_spread(lab.client, 4)
                time.sleep(1 + random.random())
                traffic.roll_call()
                lab.client.cut(rail, carrier)
                time.sleep(0.5)
                stalls.append(traffic.roll_call()["stall"] * 1000)
                lab.client.mend(rail)
            name, allowed = f"The stall when {how}", ALLOWED_MS[carrier]
            results.figure(name, "rdmasock", stalls, "ms")
            results.ratio(f"{name}, at worst", f"{allowed} ms", [max(stalls) / allowed], at_most=1)


def measure(lab: Lab, results: Results) -> None:
    measure_gain(lab, results)
    measure_stalls(lab, results)
