# SPDX-License-Identifier: GPL-2.0
"""fio on mounts of NFS and CephFS: carried, on TCP, and for NFS on its own RDMA."""

import json
from collections import defaultdict

import storage
from helpers.carrying import add_rule, await_carried, delete_rule, ends
from helpers.ceph import Ceph
from helpers.common import wait_until
from rdmalab import Lab, Node
from results import REPEATS, Results, divide
from storage import HOME, NFS_RDMA, NFS_TCP

CARRIED, TCP = "carried", "TCP"
SECONDS = 3
# For each load: its options, and the unit of its figure.
LOADS = {
    "writes of 1 MiB": ("--rw=write --bs=1M --iodepth=4", "MiB/s"),
    "reads of 1 MiB": ("--rw=read --bs=1M --iodepth=4", "MiB/s"),
    "random reads of 4 KiB": ("--rw=randread --bs=4k --iodepth=1", "a second"),
}

Samples = dict[tuple[str, str], list[float]]


def sample(client: Node, path: str, subject: str, samples: Samples) -> None:
    for load, (options, _) in LOADS.items():
        command = f"fio --name=bench --filename={path} --size=16M --direct=1 --ioengine=libaio"
        command += f" --time_based --ramp_time=1 --runtime={SECONDS} --output-format=json {options}"
        (job,) = json.loads(client.run(command, 300))["jobs"]
        assert job["error"] == 0, job
        samples[load, subject].append(job["read"]["iops"] + job["write"]["iops"])


def report(results: Results, filesystem: str, samples: Samples) -> None:
    for (load, subject), values in samples.items():
        name = f"fio on {filesystem}, {load}"
        results.figure(name, subject, values, LOADS[load][1])
        if subject != CARRIED:
            results.ratio(f"{name}, carried", subject, divide(samples[load, CARRIED], values))


def nfs(lab: Lab) -> Samples:
    client, server = lab.client, lab.oss1
    samples: Samples = defaultdict(list)
    storage.serve(server, client, 0, megabytes=32)
    add_rule(server, rule="nfs")
    for subject in [CARRIED, NFS_TCP, NFS_RDMA] * REPEATS:
        if subject == CARRIED:
            add_rule(client, rule="nfs")
        path = storage.mount(client, server.address, subject)
        await_carried(client, count=int(subject == CARRIED))
        sample(client, path, subject, samples)
        await_carried(client, count=int(subject == CARRIED))
        storage.unmount(client)
        if subject == CARRIED:
            delete_rule(client, name="nfs")
    server.run(f"rpc.nfsd 0; exportfs -ua; umount {HOME}/export")
    return samples


def cephfs(lab: Lab) -> Samples:
    """A connection that has left its link does not get another, so the carried runs come first."""
    samples: Samples = defaultdict(list)
    ceph = Ceph(lab)
    ceph.start()
    for _ in range(REPEATS):
        sample(lab.client, ceph.path(), CARRIED, samples)
        assert ends(lab.client, remote_address=lab.oss2.address, transport="rdma")
    delete_rule(*lab.nodes, name="ceph")
    wait_until(lambda: not any(ends(it, transport="rdma") for it in lab.nodes), "the links to end")
    for _ in range(REPEATS):
        sample(lab.client, ceph.path(), TCP, samples)
    return samples


def measure(lab: Lab, results: Results) -> None:
    report(results, "NFS", nfs(lab))
    report(results, "CephFS", cephfs(lab))
