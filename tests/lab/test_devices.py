# SPDX-License-Identifier: GPL-2.0
"""No device is chosen by its name or place, and any can go and come back."""

import json

from helpers.administration import await_path, await_peer, firewall, has, run_checks
from helpers.common import PORT, query, wait_until
from helpers.puppets import Puppet, serve


def link(node):
    (found,) = (it for it in query(node, "sockets") if it["state"] == "established")
    return found


def rename(lab, old, new):
    for node in lab.client, lab.oss1:
        node.run(f"rdma dev set {old} name {new}")


def a_renamed_device_carries_traffic(lab, caller):
    client = lab.client
    rename(lab, client.device, "opap129s")
    caller.reach(lab.oss1, "renamed", lab.oss1.address)
    has(link(client), device="opap129s")
    stream = caller.begin("stream", "renamed")

    def await_traffic():
        start = link(client)["bytes_received"]
        wait_until(lambda: link(client)["bytes_received"] > start + 100_000, "traffic")

    for old, new in ("opap129s", client.device), (client.device, "opap129s"):
        await_traffic()
        rename(lab, old, new)
        has(link(client), device=new)
    await_traffic()
    caller.stop()
    assert stream() is True
    caller.close("renamed")
    rename(lab, "opap129s", client.device)


def a_deleted_device_fails_its_callers_and_can_return(lab, caller):
    client, server, silent = lab.client, lab.oss1, lab.oss2
    caller.expect(None, "serve", client.name, PORT)
    caller.expect(None, "serve", client.name, PORT + 1, client.address)
    visitor = Puppet(server)
    visitor.reach(client, "in", client.address)
    caller.reach(server, "out", server.address)
    client.run(f"rdmasock peer add silent {silent.address} --connect-timeout 10min")
    with firewall(silent, "drop"):
        reader = caller.begin("read", "out")
        waiter = caller.begin("connect", "waiting", silent.address, PORT)
        await_peer(client, "silent", waiters=1)
        client.delete_device()
        assert (reader(), waiter()) == ("ENETDOWN", "ENODEV")
    caller.expect("ENODEV", "connect", "out", server.address, PORT)
    assert visitor.read("in") in ("ECONNRESET", "ETIMEDOUT")

    client.add_device()
    await_path(client, server.address)
    caller.reach(server, "out", server.address)
    caller.reach(silent, "waiting", silent.address)
    visitor.reach(client, "in", client.address)
    wait_until(
        lambda: visitor.connect("bound", client.address, PORT + 1) == client.name,
        "the listener that is bound to an address",
    )
    caller.close("out", "waiting")
    visitor.exit()


def a_first_device_that_is_down_is_passed_over(lab, caller):
    client, server = lab.client, lab.oss2
    jobs = [
        node.start(f"""set -e
            rdma link delete {node.device}
            ip link add idle type dummy
            ip address add 192.0.2.{number}/24 dev idle
            rdma link add {node.device} type rxe netdev idle
            rdma link add rxe1 type rxe netdev {node.interface}
            rdma --json link""")
        for node, number in ((client, 40), (server, 42))
    ]
    for job in jobs:
        ports = [(port["ifname"], port["state"]) for port in json.loads(job.wait())]
        assert ports == [(client.device, "DOWN"), ("rxe1", "ACTIVE")], ports
    await_path(client, lab.vip)
    caller.reach(server, "second", lab.vip)
    caller.expect(True, "echo", "second", 200_000)
    has(link(client), device="rxe1")
    ports = [it["status"] for it in query(client, f"doctor {lab.vip}") if it["check"] == "port"]
    assert ports == ["warning", "ok"], ports


def scenario(lab):
    caller = Puppet(lab.client)
    serve(lab.oss1, lab.oss2)
    checks = [
        a_renamed_device_carries_traffic,
        a_deleted_device_fails_its_callers_and_can_return,
        a_first_device_that_is_down_is_passed_over,
    ]
    run_checks(checks, lab, caller)
