# SPDX-License-Identifier: GPL-2.0
"""The kernel's NFS client and server are carried unchanged, and a mount says when it is on TCP."""

import time
from pathlib import Path

from helpers.administration import run_checks
from helpers.carrying import MIB, add_rule, await_carried, delete_rule, travels
from helpers.common import wait_until

EXPORT = "/srv/nfs"
SIZE = 8 * MIB
MOUNT_FAILED = 32
FIO = (
    f"fio --name=nfs --directory=/mnt --size={SIZE} --bs=256k --direct=1 --rw=randwrite"
    " --verify=crc32c --verify_fatal=1"
)


def serve(node):
    node.run(
        f"mkdir -p {EXPORT} && mount -t tmpfs none {EXPORT} && mount -t nfsd none /proc/fs/nfsd"
    )
    node.run(f"exportfs -o rw,no_root_squash,fsid=0 '*:{EXPORT}' && rpc.mountd -N 3 2>/dev/null")
    node.run(
        "rpc.nfsd -N 3 --grace-time 10 --lease-time 10; echo Y >/proc/fs/nfsd/v4_end_grace",
        check=False,
    )


def mount(lab, options="vers=4.1"):
    return f"mount -t rdmasock.nfs -o {options} {lab.oss1.address}:/ /mnt 2>&1"


def a_mount_that_is_on_tcp_says_so(lab):
    said = lab.client.run(f"{mount(lab)} && umount /mnt")
    assert "added the rule" in said and "is on TCP: the server has no rule" in said, said


def a_mount_that_requires_rdma_fails_without_it(lab):
    job = lab.client.start(mount(lab, "vers=4.1,require"))
    said = job.wait(check=False)
    assert job.status == MOUNT_FAILED and "RDMA is required" in said, (job.status, said)
    lab.client.run("! mountpoint -q /mnt")


def a_mount_is_carried(lab):
    client = lab.client
    add_rule(lab.oss1, rule="nfs")
    wait_until(lambda: client.run(f"{mount(lab)} && umount /mnt") == "", "a mount with no warning")
    client.run(mount(lab, "vers=4.1,nconnect=2,require"))
    await_carried(client, lab.oss1, count=2)
    with travels(client, "rdma", 2 * SIZE):
        client.run(FIO, timeout=200)


def the_module_is_upgraded_under_a_busy_mount(lab):
    writing = lab.client.start(f"echo begun; until test -e /tmp/stop; do {FIO} || exit; done")
    writing.wait_for("begun")
    for node in lab.client, lab.oss1:
        time.sleep(1)
        delete_rule(node, name="nfs")
        node.run("rmmod rdmasock && insmod /opt/rdmasock/rdmasock.ko")
        add_rule(node, rule="nfs")
        await_carried(lab.client, lab.oss1, count=2)
    lab.client.write("/tmp/stop", "")
    writing.wait(200)
    assert "not responding" not in lab.client.console.read()
    lab.client.run("umount /mnt")


CHECKS = (
    a_mount_that_is_on_tcp_says_so,
    a_mount_that_requires_rdma_fails_without_it,
    a_mount_is_carried,
    the_module_is_upgraded_under_a_busy_mount,
)


def scenario(lab):
    lab.client.put(Path(__file__).parents[2] / "system/mount.rdmasock", "/sbin/mount.rdmasock")
    serve(lab.oss1)
    run_checks(CHECKS, lab)
