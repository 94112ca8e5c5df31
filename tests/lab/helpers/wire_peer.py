# SPDX-License-Identifier: GPL-2.0
"""Starts tests/peer and the module's ends of its links, and reads their reports."""

import json
import shlex
import signal

from helpers import links
from helpers.common import program

NO_REASON, UNACCEPTABLE, BUSY, PROBED, MOVED = range(5)
OTHER_NODE, UNKNOWN = 7, 8
CAN_RESUME, SEVERAL_PORTS = 4, 8


def start_peer(node, role, address, port, *plans):
    return _start(node, role, shlex.join(["wire-peer", role, address, str(port), *plans]))


def start_beegfs_peer(node, role, address, port, *plans):
    return start_peer(node, role, address, port, *(f"beegfs,{plan}" for plan in plans))


def start_rails_peer(node, role, address, port, *plans):
    return start_peer(node, role, address, port, *(f"rails,{plan}" for plan in plans))


def cue(peer):
    """Ends its `wait` or its `flow`."""
    peer.kill(signal.SIGRTMIN)


def start_beegfs_partner(node, role, address, port, *plans):
    return _start(node, role, program("beegfs_partner", role, address, port, *plans))


def _start(node, role, command):
    job = node.start(f"exec {command}")
    if role == "listen":
        job.wait_for("listening")
    return job


def start_standby(node, port, plan):
    """News of the VIP can make a connector withdraw an attempt, which uses up a plan."""
    return start_beegfs_peer(node, "listen", "0.0.0.0", port, *[plan] * 4)


def reports(job):
    return [json.loads(line.text) for line in job.lines if line.stream == "stdout"]


def says(report, wanted):
    """Whether the report has the wanted items. A set gives a choice."""
    return all(
        report.get(key) in (value if isinstance(value, set) else [value])
        for key, value in wanted.items()
    )


def tallies_agree(one, other):
    return (one["sent"], one["received"]) == (other["received"], other["sent"])


def queue_pairs(node):
    """The numbers of those that carry connections."""
    return sorted(pair["lqpn"] for pair in links.queue_pairs(node))
