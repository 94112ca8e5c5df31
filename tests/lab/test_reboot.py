# SPDX-License-Identifier: GPL-2.0
"""A node reboots although its server is dead and it has sockets open, in the kernel too."""

import time

from helpers import holding
from helpers.common import PORT, query, wait_until
from helpers.links import established


def scenario(lab):
    orderly, abrupt = nodes = lab.client, lab.oss1
    holding.start_server(lab)
    users = [holding.start_check(lab, it, "callers_wait_for_a_dead_server") for it in nodes]
    for job in users:
        job.wait_for("ready for the death")
    kernels = [start_kernel_client(node, lab.oss2) for node in nodes]
    holding.kill_server(lab, *nodes)
    for job in users:
        job.wait_for("holding")

    assert kernel_link(abrupt)
    reboot(abrupt)

    assert kernel_link(orderly)
    for job in users[0], kernels[0]:
        job.kill()
        job.wait(check=False)
    wait_until(lambda: states(orderly) == {"closing"}, "only links with unsent data to be left")
    orderly.run(f"ip link set {orderly.interface} down")
    reboot(orderly)


def states(node):
    return {it["state"] for it in query(node, "sockets")}


def kernel_link(node):
    return established(node, kernel=True)


def start_kernel_client(node, server):
    """It writes a block, and waits for an answer that never comes."""
    parameters = f"vip={server.address} port={PORT} blocks=1"
    job = node.start(f"exec insmod /opt/rdmasock/test_replay.ko {parameters}")
    wait_until(lambda: kernel_link(node), "the kernel's socket")
    return job


def reboot(node):
    """QEMU exits when its machine resets."""
    start = time.monotonic()
    node.start("busybox reboot -f")
    wait_until(lambda: not node.powered, f"{node} to reboot")
    assert "reboot: Restarting system" in node.console.read()
    print(f"{node} went down in {time.monotonic() - start:.1f} s")
