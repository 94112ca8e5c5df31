# SPDX-License-Identifier: GPL-2.0
"""The host's end of tests/guest/duplex.py, and where a client's links are."""

import json
import time
from collections import Counter
from contextlib import suppress

from helpers.checked_traffic import ROLL_CALL
from helpers.common import PORT, program, wait_until
from helpers.links import queue_pairs
from rdmalab import NodeDown, Timeout

HANG = 60
STEADY = 8192, 0.02


class Duplex:
    """Streams from the client to the VIP. A pace is the size of a block, and the pause after it."""

    def __init__(self, lab, lasting, passing=0, client_pace=STEADY, server_pace=STEADY):
        arguments = PORT, *server_pace, lasting
        self.server = lab.oss2.start(f"exec {program('duplex', 'serve', *arguments)}")
        self.server.wait_for("listening")
        arguments = lab.vip, PORT, *client_pace, lasting, passing
        self.client = lab.client.start(f"exec {program('duplex', 'call', *arguments)}")
        for job in self.client, self.server:
            job.wait_for("connected")
        self._calls = 0
        self.roll_call()

    def roll_call(self):
        """Waits for every lasting stream to receive, at both ends, with no error so far.

        Returns the totals of both ends, and the longest stall since the last call.
        """
        self._calls += 1
        for job in self.client, self.server:
            job.kill(ROLL_CALL)
        client, server = (self._answer(job) for job in (self.client, self.server))
        totals = {name: client[name] + server[name] for name in client}
        return totals | {"stall": max(client["stall"], server["stall"])}

    def _answer(self, job):
        start, deadline = f"roll call {self._calls}: ", time.monotonic() + HANG
        end = "client" if job is self.client else "server"
        while True:
            self.check()
            assert time.monotonic() < deadline, f"a stream hangs at the {end}"
            with suppress(Timeout):
                return json.loads(job.wait_for(start, 0.5).text.removeprefix(start))

    def check(self):
        for job in self.client, self.server:
            assert job.running and not job.stderr, job.stderr
            assert not endings(job), endings(job)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for job in self.client, self.server:
            with suppress(NodeDown):
                job.kill()
                job.wait(check=False)


def endings(job):
    """The lines that say how a stream has failed."""
    return [line for line in job.lines if line.text.startswith("ended by")]


def links_by_device(node):
    """As the RDMA core sees them. A probe's queue pair is never ready to send."""
    return Counter(pair["ifname"] for pair in queue_pairs(node) if pair["state"] == "RTS")


def await_links(node, *counts):
    """Waits until the node has so many links on each rail."""
    wanted = +Counter({f"rxe{rail}": count for rail, count in enumerate(counts)})
    wait_until(lambda: links_by_device(node) == wanted, f"the links of {node} to be {wanted}")


def await_spread(node, links):
    await_links(node, links // 2, links // 2)
