# SPDX-License-Identifier: GPL-2.0
"""Each way to use a TCP socket works on a carried one.

The rules require a link, so no data of these checks goes by TCP.
"""

import json

from helpers.carrying import add_rule, counter
from helpers.common import program

CPUS = 2
RUN = "rdmasock run --require --"
TCP = 6
ONLY_TCP_HAS = (
    "urgent_data_keeps_its_mark",
    "a_peek_that_sleeps_sees_each_byte_once",
    "a_zero_copy_send_is_completed",
)
GROUPS = ("readiness", "transfer", "sharing", "uring"), ("options", "signals", *ONLY_TCP_HAS)


def calls(node, *names):
    return program("carried_calls", node.address, node.address6, *names)


def finish(job):
    print(job.wait(900, check=False), job.stderr, sep="", end="")
    assert job.status == 0


def cpython_tests(node, prefix):
    """The faults of each test."""
    command = f"{prefix} {program('cpython_tests', TCP, node.address, node.address6)}"
    outcomes = json.loads(node.run(command, timeout=900))
    return {name: outcome["faults"] for name, outcome in outcomes.items()}


def scenario(lab):
    jobs = [
        node.start(f"{RUN} {calls(node, *groups)}")
        for node, groups in zip((lab.oss1, lab.oss2), GROUPS, strict=True)
    ]
    for job in jobs:
        finish(job)

    add_rule(lab.oss1, rule="subject --port 20000-29999 --require")
    differential = lab.oss1.start(calls(lab.oss1, "random_calls_agree_with_tcp"))
    node = lab.client
    node.run(f"echo {node.address} $(uname -n) >>/etc/hosts")
    on_tcp, carried = cpython_tests(node, ""), cpython_tests(node, RUN)
    passing = [name for name, faults in on_tcp.items() if not faults]
    assert not (broken := {name: carried[name] for name in passing if carried[name]}), broken
    print(f"CPython: all {len(passing)} tests that pass on TCP pass carried")
    finish(differential)

    for node in lab.nodes:
        links = counter(node, "carried") // 2
        print(f"{node.name}: {links} connections were carried")
        assert links >= 20
