# SPDX-License-Identifier: GPL-2.0
"""A replicated GlusterFS serves a carried client and a plain one through a replica's power cut."""

import time

from helpers.carrying import MIB, PLAIN, PLAIN_ADDRESS, add_plain_client, add_rule, ends, travels
from helpers.common import wait_until
from helpers.shared_disk import format_disk

GLUSTER = "gluster --mode=script"
DISK = "/srv/disk"
SIZE = 24 * MIB


def fio(name, options=""):
    return (
        f"fio --name={name} --directory=/mnt/{name} --size={SIZE} --bs=256k --rw=randwrite"
        f" --direct=1 --fallocate=none --verify=crc32c --verify_fatal=1 {options}"
    )


def start_server(lab, node):
    """What oss2 stores must outlast its power, so it is on the shared disk."""
    node.run(f"mkdir -p {DISK}")
    if node is lab.oss2:
        node.run(f"mount -o sync {lab.shared_disk} {DISK}")
    node.run(f"mkdir -p {DISK}/brick {DISK}/state && mount --bind {DISK}/state /var/lib/glusterd")
    add_rule(node, rule="gluster")
    node.run("glusterd", timeout=200)


def make_volume(lab):
    format_disk(lab)
    servers = lab.oss1, lab.oss2
    for node in servers:
        start_server(lab, node)
    bricks = " ".join(f"{node.address}:{DISK}/brick" for node in servers)
    lab.oss1.run(f"{GLUSTER} peer probe {lab.oss2.address}", timeout=200)
    create = f"{GLUSTER} volume create v replica 2 {bricks} force"
    wait_until(lambda: "success" in lab.oss1.run(create, 200, check=False), "the volume", 200)
    # The plain client needs this to notice the death. The default is 42 s.
    lab.oss1.run(f"{GLUSTER} volume set v network.ping-timeout 15", timeout=200)
    lab.oss1.run(f"{GLUSTER} volume start v", timeout=200)


def mount_both(lab):
    client = lab.client
    add_rule(client, rule="gluster")
    add_plain_client(client)
    client.run("mkdir /mnt/carried /mnt/plain")
    for name, prefix in ("carried", ""), ("plain", PLAIN):
        client.run(f"{prefix} mount -t glusterfs {lab.oss1.address}:/v /mnt/{name}", timeout=200)


def stored(node, name):
    return 512 * int(node.run(f"stat -c %b {DISK}/brick/{name}.0.0 || echo 0"))


def is_healed(lab):
    lab.oss1.run(f"{GLUSTER} volume heal v", timeout=200, check=False)
    report = lab.oss1.run(f"{GLUSTER} volume heal v info", timeout=200)
    return report.count("Status: Connected") == report.count("Number of entries: 0") == 2


def scenario(lab):
    client, names = lab.client, ("carried", "plain")
    make_volume(lab)
    mount_both(lab)
    for node in lab.oss1, lab.oss2:
        wait_until(
            lambda it=node: ends(client, remote_address=it.address, transport="rdma"), "links"
        )
        assert ends(node, remote_address=PLAIN_ADDRESS, reason="unclaimed")
    with travels(client, "rdma", 2 * 4 * MIB):
        client.run(f"head -c {4 * MIB} /dev/urandom >/mnt/carried/first && sync /mnt/carried/first")

    writers = [client.start(fio(name, "--rate=,2m")) for name in names]
    wait_until(lambda: min(stored(lab.oss2, name) for name in names) > SIZE / 8, "writes", 200)
    assert all(writer.running for writer in writers)
    cut = lab.oss2.power_off()
    for name, writer in zip(names, writers, strict=True):
        writer.wait(600)
        print(
            f"the {name} client had verified its data {time.monotonic() - cut:.0f} s after the cut"
        )

    lab.oss2.power_on()
    start_server(lab, lab.oss2)
    wait_until(lambda: is_healed(lab), "the self-heal", 600)
    checksums = [
        node.run(f"cd {DISK}/brick && sha256sum *.0.0", 200) for node in (lab.oss1, lab.oss2)
    ]
    assert checksums[0] == checksums[1] and len(checksums[0].splitlines()) == 2, checksums
    assert ends(lab.oss1, remote_address=lab.oss2.address, transport="rdma")
    for name in names:
        client.run(f"{fio(name, '--verify_only')} && umount /mnt/{name}", timeout=300)
