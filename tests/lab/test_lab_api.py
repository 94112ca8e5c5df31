# SPDX-License-Identifier: GPL-2.0
"""The lab does what Documentation/lab.md promises to a scenario."""

import hashlib
import os
import tempfile
import time

from rdmalab import CommandFailed, NodeDown, Timeout

CPUS = 2


def error_of(kind, call):
    try:
        call()
    except kind as error:
        return error
    raise AssertionError(f"no {kind.__name__} was raised")


def commands_report_their_output_and_status(node):
    assert node.run("echo $HOSTNAME; nproc") == f"{node.name}\n{CPUS}\n"
    assert len(node.run("head -c 1000000 /dev/zero")) == 1000000
    error = error_of(
        CommandFailed, lambda: node.run("printf 'o%s' ut; printf 'e%s' rr >&2; exit 3")
    )
    assert (error.status, error.stdout, error.stderr) == (3, "out", "err")
    assert str(error).endswith("--- stdout\nout\n--- stderr\nerr")
    error_of(Timeout, lambda: node.run("sleep 100", timeout=0.2))
    assert node.run("sleep 100 & echo left", timeout=30) == "left\n"


def jobs_run_side_by_side_and_can_be_killed(node):
    job = node.start("mkfifo /tmp/gate; echo waiting; cat /tmp/gate; sleep 100")
    first = job.wait_for("waiting")
    node.run("echo through >/tmp/gate")
    assert job.wait_for("through").time > first.time
    error_of(Timeout, lambda: job.wait_for("waiting", timeout=0.1))
    job.kill()
    assert error_of(CommandFailed, job.wait).status == -9


def files_arrive_whole(node):
    data = os.urandom(1 << 20)
    with tempfile.NamedTemporaryFile() as local:
        local.write(data)
        local.flush()
        node.put(local.name, "/tmp/new/folder/file")
    assert node.run("md5sum </tmp/new/folder/file").split()[0] == hashlib.md5(data).hexdigest()


def guest_times_map_to_the_host(node):
    clock = node.clock()
    before = time.monotonic()
    stamp = clock.from_realtime(float(node.run("echo $EPOCHREALTIME")))
    assert before - clock.error <= stamp <= time.monotonic() + clock.error


def the_vip_moves_and_is_announced_on_request(lab):
    def believed_holder():
        return lab.client.run(f"ip neighbour show {lab.vip}")

    lab.client.run(
        f"echo 3600 >/proc/sys/net/ipv4/neigh/{lab.client.interface}/delay_first_probe_time"
    )
    lab.client.run(f"ping -c 1 {lab.vip} && ping -c 1 {lab.oss1.address6}")
    lab.move_vip(lab.oss1, announce=False)
    assert lab.vip not in lab.oss2.run("ip address")
    assert lab.oss2.mac in believed_holder()
    lab.move_vip(lab.oss1)
    lab.client.run(f"until ip neighbour show {lab.vip} | grep {lab.oss1.mac}; do :; done", 10)


def only_the_shared_disk_outlives_a_power_cut(lab):
    node = lab.oss1
    node.run(f"touch /root/mark && echo kept | dd of={lab.shared_disk} conv=fsync")
    job = node.start("sleep 100")
    node.power_off()
    error_of(NodeDown, job.wait)
    error_of(NodeDown, lambda: node.run("true"))
    assert lab.oss2.run(f"head -c 4 {lab.shared_disk}") == "kept"
    node.power_on()
    node.run("test ! -e /root/mark && modprobe -r rdmasock && modprobe rdmasock")
    node.run("test -d /sys/module/rdmasock")
    assert lab.vip not in node.run("ip address")


def the_servers_talk_rdma_without_the_client(lab):
    lab.client.power_off()
    lab.oss1.start(f"rping -s -a {lab.oss1.address} -C 3")
    lab.oss1.run("until rdma resource show cm_id | grep -q LISTEN; do sleep 0.1; done")
    lab.oss2.run(f"rping -c -a {lab.oss1.address} -C 3 -V")


def scenario(lab):
    commands_report_their_output_and_status(lab.client)
    jobs_run_side_by_side_and_can_be_killed(lab.client)
    files_arrive_whole(lab.client)
    guest_times_map_to_the_host(lab.client)
    the_vip_moves_and_is_announced_on_request(lab)
    only_the_shared_disk_outlives_a_power_cut(lab)
    the_servers_talk_rdma_without_the_client(lab)
