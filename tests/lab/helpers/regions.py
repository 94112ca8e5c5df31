# SPDX-License-Identifier: GPL-2.0
"""Streams that are fast enough to be given regions for RDMA WRITE."""

import itertools
import json

from helpers.common import PORT, python

MIB = 1 << 20
ports = itertools.count(PORT)


def regions(node):
    listed = json.loads(node.run("rdma -j resource show mr"))
    return [it["mrlen"] for it in listed if it.get("mrlen", 0) >= MIB]


def pair(lab, server_code, client_code, protocol=259, port=None):
    """Each end's code has `sock`."""
    port, imports = port or next(ports), "import bulk, os, select, signal, socket, threading, time"
    place = f'"{lab.oss1.address}", {port}'
    server = lab.oss1.start(
        python(
            f"{imports}\nlistener = rsock.listen({place}, protocol={protocol})\n"
            f"rsock.say('listening')\nsock = listener.accept()[0]\n{server_code}"
        )
    )
    server.wait_for("listening")
    code = f"{imports}\nsock = rsock.connect({place}, {protocol})\n{client_code}"
    return server, lab.client.start(python(code))
