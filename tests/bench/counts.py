# SPDX-License-Identifier: GPL-2.0
"""What rdmasock does for each MiB and each round trip, counted by the kernel's tracer.

These costs rule on hardware, and emulation hides them. One connection carries each load. Its
sender is stopped for each reading, and what comes before the first is left out.
"""

import re
import signal
import time
from collections import Counter
from collections.abc import Iterator

from helpers.common import wait_until
from helpers.links import established
from rdmalab import Lab, Node
from results import REPEATS, Results
from testbed import Testbed, started

TRACING = "/sys/kernel/tracing"
PROGRAM = 'comm == "traffic"'
# These are the module's C trampolines, so the counts hold for any device.
PROBES = """
p:send_bell rsk_ib_post_send
p:inlined rsk_ib_post_send send_flags=+32($arg2):u32
p:mapped rsk_ib_dma_map_single
p:receive_bell rsk_ib_post_recv
r:polled rsk_ib_poll_cq found=$retval:u32
r:task_queued rsk_queue_work found=$retval:u8
p:pages rsk_alloc_pages_node
p:packet_page rsk_alloc_page
"""
# For each count: the event, its histogram, and the column to add up.
TALLY = "hist:keys=common_cpu"
EVENTS = [
    ("pages copied to packets", "kprobes/packet_page", TALLY, "hitcount"),
    ("send doorbells", "kprobes/send_bell", TALLY, "hitcount"),
    ("doorbells of inline sends", "kprobes/inlined", f"{TALLY} if send_flags & 8", "hitcount"),
    ("DMA maps", "kprobes/mapped", TALLY, "hitcount"),
    ("receive requests", "kprobes/receive_bell", TALLY, "hitcount"),
    ("completions", "kprobes/polled", f"{TALLY}:vals=found", "found"),
    ("wake-ups", "kprobes/task_queued", f"{TALLY}:vals=found", "found"),
    ("wake-ups", "sched/sched_waking", f"{TALLY} if {PROGRAM}", "hitcount"),
    ("allocations", "kprobes/pages", TALLY, "hitcount"),
    ("allocations", "kmem/kmalloc", "hist:keys=call_site.sym", "hitcount"),
]
NAMES = list(dict.fromkeys(["bytes copied", "send requests", *(event[0] for event in EVENTS)]))
# Rust's allocators, whether they were inlined into the module or not.
OUR_CALL_SITE = re.compile(r"\[rdmasock\]|\b_R\w+|rust_helper")
SENDS = "/sys/class/infiniband/{}/ports/1/hw_counters/rdma_sends"
COPIED = "/sys/module/test_copies/parameters/bytes"

MIB = 1 << 20
PAGE = 4096
OURS, CARRIED = "-p 259", "-p 6"
# For each unit: its size, the options of traffic.c, and the client's most copies.
CASES = {
    "MiB written": (MIB, OURS, 1),
    "MiB of sendfile": (MIB, f"{OURS} -f", 0),
    "64 B round trip": (64, f"{OURS} -e", 2),
    "4 KiB round trip": (4096, f"{OURS} -e", 2),
    "MiB written, carried": (MIB, CARRIED, 1),
    "MiB of sendfile, carried": (MIB, f"{CARRIED} -f", 0),
}
# The most for each MiB that is written to our own socket, at either end.
LIMITS = {"completions": 4, "wake-ups": 3, "DMA maps": 0}
WARM_UP, SECONDS = 3, 1

Counts = dict[str, float]


def start_counting(node: Node) -> None:
    node.run("insmod /opt/rdmasock/test_copies.ko")
    node.write(f"{TRACING}/kprobe_events", PROBES.lstrip())
    for _, event, trigger, _ in EVENTS:
        node.write(f"{TRACING}/events/{event}/trigger", trigger)


def counts(node: Node) -> Counter[str]:
    totals = Counter({"send requests": int(node.read(SENDS.format(node.device)))})
    totals["bytes copied"] = int(node.read(COPIED))
    for name, event, _, column in EVENTS:
        for line in node.read(f"{TRACING}/events/{event}/hist").splitlines():
            found = re.search(rf"}}.* {column}: +(\d+)", line)
            if found and ("call_site" not in line or OUR_CALL_SITE.search(line)):
                totals[name] += int(found[1])
    return totals


def delivered(lab: Lab) -> int:
    """The bytes that the server has read, once it has them all."""
    wait_until(lambda: established(lab.client, send_queue=0), "the bytes to arrive")
    (link,) = wait_until(lambda: established(lab.oss1, receive_queue=0), "the server to read")
    return int(link["bytes_received"])


def samples(lab: Lab, bed: Testbed, size: int, options: str) -> Iterator[list[Counts]]:
    """The counts for each block, on the client and on the server."""
    nodes = lab.client, lab.oss1
    options += f" -s {size} -n 100000"
    place = f"{lab.oss1.address} {next(bed.ports)}"
    send, serve = (f"exec {bed.path(node, 'traffic')} {options}" for node in nodes)
    with started(lab.oss1, f"{serve} serve {place}") as server:
        server.wait_for("listening")
        with started(lab.client, f"{send} send {place}") as client:
            time.sleep(WARM_UP)
            client.kill(signal.SIGSTOP)
            end = delivered(lab)
            for _ in range(REPEATS):
                # Asking for the sockets allocates, so it stays outside the readings.
                start, before = end, [counts(node) for node in nodes]
                client.kill(signal.SIGCONT)
                time.sleep(SECONDS)
                client.kill(signal.SIGSTOP)
                time.sleep(SECONDS)
                after, end = [counts(node) for node in nodes], delivered(lab)
                yield [
                    {name: (new[name] - old[name]) * size / (end - start) for name in NAMES}
                    for old, new in zip(before, after, strict=True)
                ]
    wait_until(lambda: not any(map(established, nodes)), "the link to end")


def measure(lab: Lab, results: Results) -> None:
    with Testbed(lab) as bed:
        bed.install("traffic")
        for node in lab.client, lab.oss1:
            start_counting(node)
            node.run(f"rdmasock carry add bench --net {lab.oss1.address} --require")
        for unit, (size, options, copies) in CASES.items():
            client, server = zip(*samples(lab, bed, size, options), strict=True)
            for role, side, most in ("client", client, copies), ("server", server, 1):
                for name in NAMES:
                    results.figure(f"Per {unit}, {role}", name, (it[name] for it in side), "")
                for name, limit in LIMITS.items() if unit == "MiB written" else ():
                    made = (it[name] for it in side)
                    results.ratio(f"Per {unit}, {role}: {name}", "one", made, at_most=limit)
                if size == MIB:
                    made = (
                        (it["bytes copied"] + PAGE * it["pages copied to packets"]) / size
                        for it in side
                    )
                    results.ratio(f"Copied per {unit}, {role}", "the payload", made, at_most=most)
            both = zip(client, server, strict=True)
            made = (ours["allocations"] + theirs["allocations"] for ours, theirs in both)
            if options.startswith(OURS):
                results.ratio(f"Allocations per {unit}", "one for each", made, at_most=0)
