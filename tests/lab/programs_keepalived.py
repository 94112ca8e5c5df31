# SPDX-License-Identifier: GPL-2.0
"""A carried NFS mount writes on while keepalived moves its server and back, and after a crash."""

from helpers import manual
from helpers.clustered_nfs import PAGE, PATIENCE, Client, servers
from helpers.common import events, query, wait_until
from helpers.shared_disk import SHARE

PROTECT, INSTALL, MOVE = manual.commands(PAGE, "keepalived")


def await_nfs(server):
    def active():
        return server.run("systemctl is-active nfs-server", check=False) == "active\n"

    wait_until(active, f"the NFS server on {server.node}", PATIENCE)


def a_move_that_cannot_unmount_is_called_off(client, holder):
    print("A planned move with the disk in use")
    user = holder.start(f"cd {SHARE} && echo ready && exec sleep infinity")
    user.wait_for("ready")
    assert "the move failed" in holder.run(f"! ({MOVE}) 2>&1")
    user.kill()
    client.await_carried_writes(holder)
    assert query(holder.node, "drain") == []
    kinds = [event["event"] for event in events(client.monitor) if "drain" in event["event"]]
    assert kinds == ["draining", "drain-ended"] * 3, f"the client's drains were {kinds}"


def scenario(lab):
    with servers(lab) as (oss1, oss2):
        oss2.run(PROTECT)
        oss2.run(INSTALL)
        await_nfs(oss2)
        oss1.run(INSTALL)
        client = Client(lab, oss2)

        client.through_a_move(oss2, oss1, lambda: oss2.run(MOVE))
        client.through_a_move(oss1, oss2, lambda: oss1.run("systemctl stop keepalived"))
        oss1.run("systemctl start keepalived")
        client.through_a_crash(oss2, oss1)
        a_move_that_cannot_unmount_is_called_off(client, oss1)
        client.verify()
