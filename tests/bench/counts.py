# SPDX-License-Identifier: GPL-2.0
"""What rdmasock does for each MiB and each round trip, counted by the kernel's tracer.

These costs rule on hardware, and emulation hides them. Each is the difference between a long
run and a short one, which leaves out the connect and the growth of the buffers.
"""

import re
from collections import Counter
from dataclasses import replace

from rdmalab import Lab, Node
from results import REPEATS, Results
from settings import OURS, rdmasock
from subjects import MIB, Load, Sockets
from testbed import Testbed

TRACING = "/sys/kernel/tracing"
PROGRAM = 'comm == "traffic"'
# The module's functions are the C trampolines, so the counts hold for any device.
PROBES = """
p:copy_in rsk_copy_from_iter_full len=$arg2:u64
p:copy_out rsk_copy_to_iter_full len=$arg2:u64
p:send_bell rsk_ib_post_send
p:receive_bell rsk_ib_post_recv
r:polled rsk_ib_poll_cq found=$retval:u32
r:task_queued rsk_queue_work found=$retval:u8
p:pages rsk_alloc_pages_node
"""
# For each count: the event, its histogram, and the column to add up.
TALLY = "hist:keys=common_cpu"
EVENTS = [
    ("bytes copied", "kprobes/copy_in", f"{TALLY}:vals=len", "len"),
    ("bytes copied", "kprobes/copy_out", f"{TALLY}:vals=len", "len"),
    ("send doorbells", "kprobes/send_bell", TALLY, "hitcount"),
    ("receive requests", "kprobes/receive_bell", TALLY, "hitcount"),
    ("completions", "kprobes/polled", f"{TALLY}:vals=found", "found"),
    ("wake-ups", "kprobes/task_queued", f"{TALLY}:vals=found", "found"),
    ("wake-ups", "sched/sched_waking", f"{TALLY} if {PROGRAM}", "hitcount"),
    ("allocations", "kprobes/pages", TALLY, "hitcount"),
    ("allocations", "kmem/kmalloc", "hist:keys=call_site.sym", "hitcount"),
]
# Rust's allocators, whether they were inlined into the module or not.
OUR_CALL_SITE = re.compile(r"\[rdmasock\]|\b_R\w+|rust_helper")
SENDS = "/sys/class/infiniband/rxe0/ports/1/hw_counters/rdma_sends"

SENDFILE = rdmasock(OURS, options="-f")
CASES = [
    ("MiB written", rdmasock(OURS), Load(MIB, 8)),
    ("MiB of sendfile", SENDFILE, Load(MIB, 8)),
    ("64 B round trip", rdmasock(OURS), Load(64, 160, echo=True)),
    ("4 KiB round trip", rdmasock(OURS), Load(4096, 160, echo=True)),
]


def start_counting(node: Node) -> None:
    node.write(f"{TRACING}/kprobe_events", PROBES.lstrip())
    for _, event, trigger, _ in EVENTS:
        node.write(f"{TRACING}/events/{event}/trigger", trigger)


def counts(node: Node) -> Counter[str]:
    totals = Counter({"send requests": int(node.read(SENDS))})
    for name, event, _, column in EVENTS:
        for line in node.read(f"{TRACING}/events/{event}/hist").splitlines():
            found = re.search(rf"}}.* {column}: +(\d+)", line)
            if found and ("call_site" not in line or OUR_CALL_SITE.search(line)):
                totals[name] += int(found[1])
    return totals


def per_block(bed: Testbed, subject: Sockets, load: Load) -> list[dict[str, float]]:
    """The counts of the client and of the server."""
    nodes = [node for node in bed.nodes if isinstance(node, Node)]
    readings, blocks = [[counts(node) for node in nodes]], []
    for run in load, replace(load, count=3 * load.count):
        blocks.append(subject.carry(bed, run)[1] // load.size)
        readings.append([counts(node) for node in nodes])
    return [
        {
            name: ((end[name] - middle[name]) - (middle[name] - start[name]))
            / (blocks[1] - blocks[0])
            for name in ["send requests", *(event[0] for event in EVENTS)]
        }
        for start, middle, end in zip(*readings, strict=True)
    ]


def measure(lab: Lab, results: Results) -> None:
    with Testbed(lab) as bed:
        bed.install("traffic")
        for node in lab.client, lab.oss1:
            start_counting(node)
        for unit, subject, load in CASES:
            repeats = [per_block(bed, subject, load) for _ in range(REPEATS)]
            for role, samples in zip(("client", "server"), zip(*repeats, strict=True), strict=True):
                for name in samples[0]:
                    results.figure(f"Per {unit}, {role}", name, (it[name] for it in samples), "")
                if load.echo:
                    continue
                most = 0 if subject is SENDFILE and role == "client" else 1
                copies = [it["bytes copied"] / load.size for it in samples]
                results.ratio(f"Bytes copied per {unit}, {role}", "the payload", copies, None, most)
            made = [abs(sum(side["allocations"] for side in it)) for it in repeats]
            results.ratio(f"Allocations per {unit}", "one each", made, at_most=0)
