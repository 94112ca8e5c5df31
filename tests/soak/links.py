# SPDX-License-Identifier: GPL-2.0
"""A node's links as the kernel's connection manager lists them, with no help from rdmasock."""

import json
from typing import NamedTuple


class Endpoint(NamedTuple):
    address: str
    port: int

    @classmethod
    def parse(cls, text):
        address, _, port = text.rpartition(":")
        return cls(address.strip("[]").removeprefix("::ffff:"), int(port))


class Link(NamedTuple):
    local: Endpoint
    remote: Endpoint
    queue_pair: int
    """Tells it from a later link that has the same ports."""


def connected(node):
    return {
        Link(
            Endpoint.parse(cm_id["src-addr"]), Endpoint.parse(cm_id["dst-addr"]), cm_id.get("lqpn")
        )
        for cm_id in json.loads(node.run("rdma -j resource show cm_id"))
        if cm_id["state"] == "CONNECT"
    }
