# SPDX-License-Identifier: GPL-2.0
"""Each feature of the socket behaves as it does on TCP, on the same guest."""

from common import program

CPUS = 2
GROUPS = (
    ("addresses", "readiness", "transfer", "sharing", "uring"),
    ("options", "signals", "differences"),
)


def scenario(lab):
    jobs = []
    for node, groups in zip(lab.nodes, GROUPS, strict=False):
        # A device that no connection uses, for SO_BINDTODEVICE.
        node.run("ip link add other0 up type dummy")
        jobs.append(node.start(program("like_tcp", node.address, node.address6, *groups)))
    for job in jobs:
        print(job.wait(900, check=False), job.stderr, sep="", end="")
    assert [job.status for job in jobs] == [0] * len(jobs)
