# SPDX-License-Identifier: GPL-2.0
"""A mounted MooseFS keeps fio writing through the power loss of the VIP's holder."""

import json
import time
from collections import defaultdict
from itertools import pairwise

from helpers import common
from helpers.common import RoceMeter
from helpers.moosefs import MOUNT, MooseFS

MIB = 1 << 20
SIZE = 64 * MIB
CUT_AFTER = 12 * MIB
HOLD = 2

FIO = (
    "fio --direct=1 --rw=randwrite --bs=1M --ioengine=libaio --iodepth=16"
    f" --name=demo --filename={MOUNT}/data --size={SIZE} --fallocate=none"
    " --verify=crc32c --verify_fatal=1 --end_fsync=1"
    " --output-format=json --output=/tmp/fio.json"
    " --write_lat_log=/tmp/fio --log_alternate_epoch=1 --log_alternate_epoch_clock_id=1"
)


def scenario(lab):
    filesystem = MooseFS(lab)
    started = time.monotonic()
    try:
        demonstrate(lab, filesystem)
    except Exception:
        filesystem.print_logs(started)
        raise


def demonstrate(lab, filesystem):
    client = lab.client
    monitor = common.monitor(client)
    print(f"Starting MooseFS: a chunkserver on each server, the master on oss2 at {lab.vip}")
    filesystem.start()
    clock = client.clock()
    meter = RoceMeter(client)

    print(f"Writing {SIZE // MIB} MiB with checksums:\n  {FIO}")
    fio = client.start(FIO)
    stored = wait_until_both_store(filesystem, fio)
    print(", ".join(f"{node.name} holds {size / MIB:.0f} MiB" for node, size in stored.items()))

    print("Cutting the power of oss2; oss1 takes the master and the VIP")
    cpu_before = cpu_ticks(client)
    cut = lab.oss2.power_off()
    filesystem.take_over(lab.oss1)
    master_up = time.monotonic()
    # Holding the VIP back shows what the client does while it has no server.
    monitor.wait_for('"torn-down"')
    workers = kernel_threads_share(client, HOLD)
    cpu_after = cpu_ticks(client)
    vip_up = lab.move_vip(lab.oss1)

    fio.wait(timeout=400)
    (report,) = json.loads(client.read("/tmp/fio.json"))["jobs"]
    assert report["error"] == 0, f"fio reports error {report['error']}"
    assert report["write"]["io_bytes"] == SIZE, report["write"]
    assert report["read"]["io_bytes"] == SIZE, f"fio did not verify every block: {report['read']}"

    writes = write_completions(client, clock)
    assert writes[0] < cut < vip_up < writes[-1], "the outage did not fall in mid-write"
    _, resumed = max(
        (pair for pair in pairwise(writes) if pair[1] > vip_up), key=lambda pair: pair[1] - pair[0]
    )

    down, torn_down, up = failover_events(monitor, clock, lab.vip, cut)
    print_timeline(
        cut,
        {
            "power off: oss2 is gone, with no goodbye": cut,
            f"noticed: {explain(down)}": down["time"],
            "torn down": torn_down["time"],
            "master ready on oss1": master_up,
            "VIP up on oss1, and announced": vip_up,
            "reconnected": up["time"],
            "I/O resumed": resumed,
        },
    )
    print(f"rdmasock   noticed in {down['time'] - cut:.2f} s", end=", ")
    print(f"and reconnected {up['time'] - vip_up:.2f} s after the VIP was up")
    print(f"MooseFS    took {resumed - up['time']:.2f} s more to accept writes")
    busy, total = (after - before for before, after in zip(cpu_before, cpu_after, strict=True))
    print(f"client CPU {busy / total:.1%} from power off to the VIP's move, with fio and MooseFS")
    print(f"           {workers:.1%} in kernel threads, rdmasock's and rxe's, while it waited")

    sent, received = meter.bytes()
    print(f"RoCE       sent {sent / MIB:.1f} MiB and received {received / MIB:.1f} MiB")
    assert sent >= SIZE, "the writes did not all cross RDMA"
    assert received >= SIZE, "the reads did not all cross RDMA"
    print(f"fio        no error; all {SIZE // MIB} blocks verified")


def wait_until_both_store(filesystem, fio):
    deadline = time.monotonic() + 120
    while True:
        stored = {node: filesystem.stored(node) for node in filesystem.servers}
        if min(stored.values()) >= CUT_AFTER:
            return stored
        assert fio.running, f"fio ended early with {stored} stored: {fio.stderr}"
        assert time.monotonic() < deadline, f"the chunkservers store only {stored}"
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


def write_completions(node, clock):
    """Each line of fio's log is: milliseconds, latency, direction (1 is a write), ..."""
    rows = (line.split(", ") for line in node.read("/tmp/fio_clat.1.log").splitlines())
    return sorted(clock.from_monotonic(int(row[0]) / 1e3) for row in rows if row[2] == "1")


def failover_events(monitor, clock, peer, cut):
    """The peer's first "down" after the cut, and the "torn-down" and "up" that follow it."""
    assert monitor.running, f"the monitor ended: {monitor.stderr}"
    remaining = (
        event | {"time": clock.from_monotonic(event["time_ns"] / 1e9)}
        for event in common.events(monitor)
        if event.get("peer") == peer
    )
    found = []
    for kind in "down", "torn-down", "up":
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
