# SPDX-License-Identifier: GPL-2.0
"""Measures detection, reconnection, waiting and throughput. `make bench` runs this.

It reports each figure beside its target. A miss is printed, and fails nothing.
"""

import random
import statistics
import sys
import time
from pathlib import Path

sys.path.append(str(Path(__file__).parent.parent / "lab"))
from common import PORT, program, start_echo

REPEATS = 5
BULK_MIB = 32


def report(name, values, unit, target, met):
    median = statistics.median(values)
    spread = f"{min(values):.2f} to {max(values):.2f}"
    verdict = "" if met is None else f"; target {target}: {'met' if met else 'MISSED'}"
    print(f"{name}: median {median:.2f} {unit} ({spread}, {len(values)} runs){verdict}")


def verbs_rate(lab):
    command = f"ib_send_bw -R -e -F -s {1 << 20} -n {BULK_MIB} -t 16 -r 32"
    server = lab.oss1.start(f"stdbuf -oL {command}")
    server.wait_for("Waiting for client")
    output = lab.client.run(f"sleep 0.3; {command} {lab.oss1.address}", timeout=120)
    server.wait()
    row = next(line.split() for line in output.splitlines() if line.split()[:1] == [str(1 << 20)])
    return float(row[3])


def throughput(lab):
    sink = lab.oss1.start(program("bench", "sink", PORT + 1))
    sink.wait_for("listening")
    verbs, ours = [], []
    for _ in range(REPEATS):
        verbs.append(verbs_rate(lab))
        source = program("bench", "source", lab.oss1.address, PORT + 1, BULK_MIB)
        ours.append(float(lab.client.run(source, timeout=120)))
    sink.kill()
    ratios = [mine / theirs for mine, theirs in zip(ours, verbs, strict=True)]
    report("ib_send_bw, 1 MiB messages", verbs, "MiB/s", None, None)
    report("one stream, 1 MiB writes", ours, "MiB/s", None, None)
    report("their ratio", ratios, "x", "0.7", statistics.median(ratios) >= 0.7)


def failover(lab):
    holder, standby = lab.oss2, lab.oss1
    start_echo(holder, standby)
    client = lab.client.start(program("bench", "follow", lab.vip, PORT))
    client.wait_for("connected")
    noticed, reconnected, cpu = [], [], []
    rng = random.Random(1)
    for _ in range(REPEATS):
        # Detection depends on how far the heartbeat's interval has run.
        time.sleep(1 + rng.random())
        cut = holder.power_off()
        noticed.append(client.wait_for("lost").time - cut)
        cpu.append(float(client.wait_for("waited").text.split()[1]))
        announced = lab.move_vip(standby)
        reconnected.append((client.wait_for("connected").time - announced) * 1000)
        holder.power_on()
        start_echo(holder)
        holder, standby = standby, holder
    report("silent death noticed", noticed, "s", "3", max(noticed) <= 3)
    report("announcement to connect()", reconnected, "ms", "250", max(reconnected) <= 250)
    report("the whole node's CPU while it waits", cpu, "%", "1", max(cpu) < 1)


def scenario(lab):
    throughput(lab)
    failover(lab)
