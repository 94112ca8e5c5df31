# SPDX-License-Identifier: GPL-2.0
"""A program writes to a filesystem through the power loss of oss2, and verifies its data."""

import contextlib
import time
from collections import defaultdict
from itertools import pairwise

from helpers import common, shared_disk
from helpers.carrying import counter
from helpers.common import RoceMeter
from helpers.writers import DEPTH, MIB, SIZE, Fio

HOLD = 2


class Filesystem:
    """What a filesystem must give: `name`, `layout`, `mountpoint` and `start()`."""

    # Unless a rule requires RDMA, what is written while a link is being made goes by TCP.
    most_by_tcp = SIZE // 16
    # Of more than the writer has in flight, some must have completed.
    cut_after = (DEPTH + 2) * MIB
    writer = Fio

    def __init__(self, lab):
        self.lab = lab
        # The address at which the client knows oss2. One that has a VIP gives `take_over()` too.
        self.victim = lab.vip
        self.daemons = {}

    def path(self):
        """What the writer writes to."""
        return f"{self.mountpoint}/data"

    def stored(self):
        """How much of that each server has."""
        return {self.lab.oss2: shared_disk.stored(self.lab.oss2)}

    def launch(self, node, program, arguments, prefix=""):
        job = node.start(f"exec {prefix} {program} {arguments}")
        self.daemons[f"{node.name} {program}"] = job
        return job

    def print_logs(self, origin):
        lines = sorted(
            (line.time, name, line.text) for name, job in self.daemons.items() for line in job.lines
        )
        for when, name, text in lines:
            print(f"{when - origin:8.2f} {name}: {text}")


@contextlib.contextmanager
def running(filesystem):
    """Starts it, and shows its daemons' logs if anything fails."""
    started = time.monotonic()
    try:
        print(f"Starting {filesystem.name}: {filesystem.layout}")
        filesystem.start()
        yield
    except Exception:
        filesystem.print_logs(started)
        raise


def demonstrate(filesystem):
    with running(filesystem):
        write_through_a_cut(filesystem)


def write_through_a_cut(filesystem):
    lab, client = filesystem.lab, filesystem.lab.client
    monitor, clock, meter = common.monitor(client), client.clock(), RoceMeter(client)
    has_vip, resets = filesystem.victim == lab.vip, counter(client, "resets")

    writer = filesystem.writer(client, filesystem.path())
    stored = wait_until_stored(filesystem, writer.job)
    print(", ".join(f"{node.name} holds {size / MIB:.0f} MiB" for node, size in stored.items()))

    print("Cutting the power of oss2" + "; oss1 takes its service and the VIP" * has_vip)
    cpu_before = cpu_ticks(client)
    cut = lab.oss2.power_off()
    moments = {"power off: oss2 is gone, with no goodbye": cut}
    if has_vip:
        filesystem.take_over(lab.oss1)
        moments["service ready on oss1"] = time.monotonic()
    # Holding the VIP back shows what the client does while it has no server.
    monitor.wait_for('"torn-down"')
    workers = kernel_threads_share(client, HOLD)
    cpu_after = cpu_ticks(client)
    served = lab.move_vip(lab.oss1) if has_vip else cut

    writes = sorted(map(clock.from_monotonic, writer.finish()))
    assert writes[0] < cut <= served < writes[-1], "the outage did not fall in mid-write"
    assert counter(client, "resets") > resets, "TCP was left to find out by itself"
    _, resumed = max(
        (pair for pair in pairwise(writes) if pair[1] > served), key=lambda pair: pair[1] - pair[0]
    )

    kinds = ("down", "torn-down", "up") if has_vip else ("down", "torn-down")
    down, torn_down, *up = failover_events(monitor, clock, filesystem.victim, cut, kinds)
    moments |= {f"noticed: {explain(down)}": down["time"], "torn down": torn_down["time"]}
    summary = f"noticed in {down['time'] - cut:.2f} s"
    if has_vip:
        moments |= {"VIP up on oss1, and announced": served, "on RDMA again": up[0]["time"]}
        summary += f", and had a link {up[0]['time'] - served:.2f} s after the VIP was up"
    print_timeline(cut, moments | {"I/O resumed": resumed})
    print(f"rdmasock   {summary}")
    since = "the VIP was up" if has_vip else "the cut"
    print(f"{filesystem.name:10} completed a write {resumed - served:.2f} s after {since}")
    busy, total = (after - before for before, after in zip(cpu_before, cpu_after, strict=True))
    print(f"client CPU {busy / total:.1%} during the outage, with the writer and the filesystem")
    print(f"           {workers:.1%} in kernel threads, rdmasock's and rxe's, while it waited")

    sent, received = meter.bytes()
    print(f"RoCE       sent {sent / MIB:.1f} MiB and received {received / MIB:.1f} MiB")
    assert sent >= SIZE - filesystem.most_by_tcp, "the writes did not cross RDMA"
    assert received >= SIZE, "the reads did not all cross RDMA"


def wait_until_stored(filesystem, writer):
    deadline = time.monotonic() + 120
    while True:
        stored = filesystem.stored()
        if min(stored.values()) >= filesystem.cut_after:
            return stored
        assert writer.running, f"the writer ended early with {stored} stored: {writer.stderr}"
        assert time.monotonic() < deadline, f"the servers store only {stored}"
        time.sleep(0.3)


def cpu_ticks(node):
    """The busy ticks since boot, and all of them."""
    user, nice, system, idle, iowait, irq, softirq = map(int, node.read("/proc/stat").split()[1:8])
    used = user + nice + system + irq + softirq
    return used, used + idle + iowait


def kernel_threads_share(node, seconds):
    """The part of a CPU that the kernel's own threads use over the next seconds."""
    files = " ".join(f"/proc/{pid}/schedstat" for pid in node.run("pgrep -P 2").split())
    rows = node.run(f"grep . {files}; sleep {seconds}; grep . {files}", check=False)
    times = defaultdict(list)
    for row in rows.splitlines():
        path, nanoseconds = row.split()[0].split(":")
        times[path].append(int(nanoseconds))
    return sum(it[-1] - it[0] for it in times.values()) / 1e9 / seconds


def failover_events(monitor, clock, peer, cut, kinds):
    """The peer's first events of these kinds, in order, after the cut."""
    assert monitor.running, f"the monitor ended: {monitor.stderr}"
    remaining = (
        event | {"time": clock.from_monotonic(event["time_ns"] / 1e9)}
        for event in common.events(monitor)
        if event.get("peer") == peer
    )
    found = []
    for kind in kinds:
        event = next((e for e in remaining if e["event"] == kind and e["time"] > cut), None)
        assert event, f"no {kind!r} event for {peer}, in order, among:\n{monitor.stdout}"
        found.append(event)
    return found


def explain(down):
    if down["cause"] == "cm-event":
        return f"CM event {down['cm_event']}, status {down['cm_status']}"
    return down["cause"]


def print_timeline(origin, moments):
    print("\nTimeline")
    for what, when in sorted(moments.items(), key=lambda moment: moment[1]):
        print(f"  {when - origin:7.3f} s  {what}")
    print()
