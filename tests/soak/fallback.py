# SPDX-License-Identifier: GPL-2.0
"""Checked traffic on a second peer, whose addresses are the two servers' own.

Its links go to oss1 when oss2 fails, and stay there after the failback, so they are often at both.
"""

from helpers.checked_traffic import Traffic
from helpers.common import PORT as VIP_PORT

PEER = "pair"
PORT = VIP_PORT + 1
SOCKETS = 12
# Long enough that some quiet points find connects still going to the fallback.
FAILBACK = "5s"


class FallbackTraffic(Traffic):
    def add_peer(self):
        addresses = f"{self._lab.oss2.address} {self._lab.oss1.address}"
        self._lab.client.run(f"rdmasock peer add {PEER} {addresses} --failback {FAILBACK}")

    def serve(self, *nodes):
        for node in nodes:
            self._start(node, "checked_server", node.name, PORT, self._seed).wait_for("listening")

    def call(self, native=SOCKETS, beegfs=0):
        self._calls = 0
        arguments = self._lab.oss2.address, PORT, self._seed, native, beegfs
        self._start(self._lab.client, "checked_client", *arguments).wait_for("calling")

    def await_any_servers(self, timeout):
        """The totals of a new roll call, whichever servers it is answered through."""
        self.call_roll()
        totals = self.answer(timeout)
        assert totals, f"a hang of {timeout} s on the peer {PEER}"
        return totals
