# SPDX-License-Identifier: GPL-2.0
"""A carried NFS mount writes on while Pacemaker moves its server and back, and after a crash."""

from helpers import manual
from helpers.cluster import await_members, configure_corosync
from helpers.clustered_nfs import PAGE, PATIENCE, Client, servers
from helpers.common import wait_until

PREPARE, ADD_GROUP, MOVE = manual.commands(PAGE, "Pacemaker")
# With no fencing, a server that only paused for longer would have the disk mounted twice.
TOKEN_MS = 10000
FOR_THE_LAB = f"""set -e
crm_attribute --name stonith-enabled --update false
crm_attribute --type op_defaults --name timeout --update {PATIENCE}s
"""


def form_cluster(*members):
    for member in members:
        configure_corosync(member.node, TOKEN_MS)
    for job in [member.start(f"{PREPARE}systemctl start pacemaker") for member in members]:
        job.wait(PATIENCE)
    await_members(members[0], PATIENCE)
    members[0].run(FOR_THE_LAB)


def settle(member):
    member.run(f"crm_resource --wait --timeout {PATIENCE}s")
    assert "Failed" not in (status := member.run("crm_mon --one-shot")), status


def scenario(lab):
    with servers(lab) as (first, second):
        form_cluster(first, second)
        first.run(ADD_GROUP)
        settle(first)
        wait_until(lambda: first.addresses.lines or second.addresses.lines, "the VIP")
        if second.addresses.lines:
            first, second = second, first
        client = Client(lab, first)

        for old, new in (first, second), (second, first):
            client.through_a_move(old, new, lambda old=old: old.run(MOVE))
            settle(old)
        client.through_a_crash(first, second)
        settle(second)
        client.verify()
