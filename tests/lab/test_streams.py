# SPDX-License-Identifier: GPL-2.0
"""Streams arrive byte for byte, and no message is sent without a receive to take it."""

from helpers.administration import has, peer
from helpers.common import PORT, RoceMeter, program, unready_receivers, wait_until

CPUS = 2


def scenario(lab):
    meters = {node: RoceMeter(node) for node in (lab.oss2, lab.client) if lab.driver == "rxe"}
    server = lab.oss2.start(program("streams", "listen", lab.vip, PORT))
    server.wait_for("listening")
    client = lab.client.start(program("streams", "connect", lab.vip, PORT))
    wait_until(lambda: not (server.running and client.running), "an end to finish", timeout=300)
    # If one has failed, it is the first to finish that knows why.
    for end in sorted((server, client), key=lambda end: end.running):
        end.wait()
    print(client.stdout, end="")

    for node, end in (lab.oss2, server), (lab.client, client):
        sent = int(end.stdout.split()[-1])
        # siw has no counters, and a message that finds no receive ends its connection.
        if lab.driver == "rxe":
            assert meters[node].bytes()[0] >= sent > 0
            assert unready_receivers(node) == 0, node.name
        else:
            assert (
                int(node.read(f"/sys/class/net/{node.interface}/statistics/tx_bytes")) >= sent > 0
            )
    has(peer(lab.client, lab.vip), state="up", losses=0)
