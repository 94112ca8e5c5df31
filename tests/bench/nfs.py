# SPDX-License-Identifier: GPL-2.0
"""From the VIP's move to the first write that an NFS mount completes: carried, on TCP and on RDMA.

A client's pauses grow with an outage, so the move comes at a random time after the cut. The
carried mount has power cuts of its own, since its search for the VIP would help the others.
"""

import random
import time

import storage
from helpers.carrying import add_rule, await_carried, delete_rule
from helpers.common import wait_until
from helpers.links import queue_pairs
from outage import cut_and_wait
from rdmalab import Lab, Node
from results import REPEATS, Results, divide
from stopwatches import Stopwatch
from storage import NFS_RDMA, NFS_TCP

CARRIED = "NFS, carried"
EARLIEST, LATEST = 1, 30
NAME = "From the VIP's move to the first NFS write"


def serve(lab: Lab, node: Node) -> None:
    storage.serve(node, lab.client, 0)
    add_rule(node, rule="nfs")


def fail_over(
    lab: Lab, client: Stopwatch, subjects: tuple[str, ...], announce: bool, delay: float
) -> dict[str, float]:
    """Returns each subject's seconds, and leaves oss2 with the VIP again."""
    carried = CARRIED in subjects
    if carried:
        add_rule(lab.client, rule="nfs")
    paths = {subject: storage.mount(lab.client, lab.vip, subject) for subject in subjects}
    await_carried(lab.client, count=int(carried))
    answers = {
        subject: client.begin("write_through_a_stall", path, EARLIEST * 0.9)
        for subject, path in paths.items()
    }
    time.sleep(random.uniform(1, 2))
    cut_and_wait(lab, delay)
    # TCP can use the address before it has its GID, so the clock starts before the command.
    moved = time.monotonic()
    lab.move_vip(lab.oss1, announce)
    seconds = {subject: client.since(moved, answer()[0]) for subject, answer in answers.items()}
    assert min(seconds.values()) > 0, f"a write stalled before the cut: {seconds}"
    print(f"{'announced' if announce else 'unannounced'} after {delay:.1f} s: {seconds}")

    await_carried(lab.client, count=int(carried))
    storage.unmount(lab.client)
    if carried:
        delete_rule(lab.client, name="nfs")
    lab.oss2.power_on()
    serve(lab, lab.oss2)
    # rxe does not survive the removal of an address that is about to send.
    wait_until(lambda: not queue_pairs(lab.oss1), "the standby's links to end")
    lab.move_vip(lab.oss2)
    return seconds


def measure(lab: Lab, results: Results) -> None:
    for node in lab.oss1, lab.oss2:
        serve(lab, node)
    # Each repeat draws from its own part of the range, so that a few cover the whole.
    step = (LATEST - EARLIEST) / REPEATS
    with Stopwatch(lab.client) as client:
        for announce in True, False:
            delays = [EARLIEST + step * (repeat + random.random()) for repeat in range(REPEATS)]
            samples = [
                fail_over(lab, client, (CARRIED,), announce, delay)
                | fail_over(lab, client, (NFS_TCP, NFS_RDMA), announce, delay)
                for delay in delays
            ]
            seconds = {subject: [it[subject] for it in samples] for subject in samples[0]}
            name = f"{NAME}, {'announced' if announce else 'unannounced'}"
            for subject, values in seconds.items():
                results.figure(name, subject, values, "s")
            best = map(min, seconds[NFS_TCP], seconds[NFS_RDMA])
            ratios = divide(best, seconds[CARRIED])
            results.ratio(f"{name}, times sooner", "the better peer", ratios, at_least=5)
