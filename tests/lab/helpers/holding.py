# SPDX-License-Identifier: GPL-2.0
"""The host's end of tests/guest/every_state.py. Its server is oss2."""

from helpers.common import program, reload

SPARE = "198.51.100.1"


def start_server(lab):
    job = lab.oss2.start(program("holding_server", lab.oss2.address))
    job.wait_for("listening")
    return job


def add_spare_device(node):
    node.run(f"""set -e
        ip link add spare up type dummy
        ip address add {SPARE}/32 dev spare
        rdma link add rxe1 type rxe netdev spare""")


def start_check(lab, node, check, backoff="60s"):
    """Nothing ends a state by itself: no deadline, and no neighbour that fails to answer."""
    server = lab.oss2
    reload(node, "death_ms=600000 connect_ms=3600000")
    node.run(f"""set -e
        rdmasock peer add busy {lab.vip} --backoff-min {backoff} --backoff-max {backoff}
        ip neighbour replace {server.address} lladdr {server.mac} \
            dev {node.interface} nud permanent""")
    return node.start(program("every_state", check, server.address, lab.vip, SPARE))


def kill_server(lab, *nodes):
    """Each node's check must have said that it is ready for the death."""
    lab.oss2.power_off()
    for node in nodes:
        node.write("/run/server-is-dead", "")
