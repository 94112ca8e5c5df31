# SPDX-License-Identifier: GPL-2.0
"""Each error completion, and each fatal event of a device, reaches the caller and the operator."""

from helpers.administration import has, peer
from helpers.common import PORT, program, query, reload, start_echo, wait_until
from helpers.puppets import Puppet

CQ_ERR, QP_FATAL, QP_ACCESS_ERR, COMM_EST, DEVICE_FATAL, PORT_ERR = 0, 1, 3, 4, 8, 10
# The error that the link gets, and the cause that is shown.
EVENTS = {
    f"qp {QP_FATAL}": ("EIO", "local"),
    f"qp {QP_ACCESS_ERR}": ("ECONNRESET", "completion"),
    f"cq {CQ_ERR}": ("EIO", "local"),
    f"device {DEVICE_FATAL}": ("EIO", "local"),
    f"device {PORT_ERR}": ("ENETDOWN", "local"),
}
NEXT = "/sys/module/test_completions/parameters/next"


def scenario(lab):
    client, server = lab.client, lab.oss1
    start_echo(server)
    # With no heartbeat, nothing but the completion can fail a link.
    reload(client, "heartbeat_ms=0 death_ms=60000")
    client.run("insmod /opt/rdmasock/test_completions.ko")
    print(client.run(program("error_completions", server.address, PORT), timeout=600), end="")
    raise_events(client, server)
    has(peer(client, server.address), losses=0)


def raise_events(client, server):
    caller = Puppet(client)
    for event, (error, cause) in EVENTS.items():
        caller.reach(server, "link", server.address)
        client.write(NEXT, f"qp {COMM_EST}")
        caller.expect(True, "echo", "link")
        client.write(NEXT, event)
        caller.expect(True, "echo", "link")
        caller.expect(error, "read", "link")
        (failed,) = wait_until(
            lambda: [it for it in query(client, "sockets") if it["state"] == "closed"], "the end"
        )
        has(failed, cause=cause)
    caller.reach(server, "link", server.address)
    caller.expect(True, "echo", "link", 100_000)
