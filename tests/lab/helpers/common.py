# SPDX-License-Identifier: GPL-2.0
"""What many scenarios need."""

import json
import re
import shlex
import textwrap
import time

GUEST = "/opt/rdmasock/tests/guest"
PORT = 7000


def program(name, *arguments):
    """The command that runs a program of tests/guest."""
    return shlex.join(["python3", "-u", f"{GUEST}/{name}.py", *map(str, arguments)])


def python(source):
    """The command that runs some Python, with `rsock` imported."""
    source = "import rsock\n" + textwrap.dedent(source)
    return shlex.join(["env", f"PYTHONPATH={GUEST}", "python3", "-uc", source])


def start_echo(*nodes, port=PORT):
    """Echo servers, which greet with their node's name."""
    jobs = [node.start(program("echo", node.name, port)) for node in nodes]
    for job in jobs:
        job.wait_for("listening")
    return jobs


def reload(node, parameters=""):
    node.run(f"rmmod rdmasock && insmod /opt/rdmasock/rdmasock.ko {parameters}")


def query(node, command):
    """The JSON of an `rdmasock` subcommand."""
    return json.loads(node.run(f"rdmasock {command} --json"))


def rdma_counters(node, *names):
    """Counters of the node's RDMA device."""
    folder = f"/sys/class/infiniband/{node.device}/ports/1/hw_counters"
    return [int(node.read(f"{folder}/{name}")) for name in names]


class RoceMeter:
    """Counts a node's RoCE packets from now on, since the rxe of Linux 6.12 counts no bytes."""

    def __init__(self, node):
        self.node = node
        chains = "".join(
            f"chain {hook} {{ type filter hook {hook} priority 0; udp dport 4791 counter; }}; "
            for hook in ("output", "input")
        )
        node.run(f"nft 'table inet tally; delete table inet tally; table inet tally {{ {chains}}}'")

    def bytes(self):
        """Those sent, and those received."""
        listing = self.node.run("nft list table inet tally")
        sent, received = map(int, re.findall(r"bytes (\d+)", listing))
        return sent, received


def unready_receivers(node):
    """How often a message to or from the node has found no receive posted."""
    return sum(rdma_counters(node, "rcvd_rnr_err", "send_rnr_err", "retry_rnr_exceeded_err"))


def monitor(node):
    """Starts to record a node's events."""
    job = node.start("rdmasock monitor --json")
    job.wait_for("listening for events")
    return job


def events(job):
    """What a monitor has recorded so far."""
    return [json.loads(line) for line in job.stdout.splitlines()]


def wait_until(condition, what, timeout=60):
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.2)
    return result
