# SPDX-License-Identifier: GPL-2.0
"""A drained address keeps its links, and connects to it wait for its next holder."""

import time

from helpers.administration import NOBODY, await_peer, has, peer, refused, run_checks
from helpers.carrying import add_rule, await_carried, echoes, serve_tcp, tcp_puppet
from helpers.common import PORT, events, monitor, program, query, wait_until
from helpers.links import established
from helpers.puppets import Puppet, serve
from helpers.wire_peer import reports, start_peer

CARRIED_PORT = PORT + 1
# Longer than a death timeout, and than TCP's patience with an address that nobody has.
LONG = 3.5
MOVES = 10


class Cluster:
    def __init__(self, lab):
        self.lab, self.client, self.vip = lab, lab.client, lab.vip
        self.holder, self.standby = lab.oss2, lab.oss1
        self.caller = Puppet(self.client)
        self.servers = dict(zip(lab.nodes[1:], serve(*lab.nodes[1:]), strict=True))

    def drain(self, options=""):
        self.holder.run(f"rdmasock drain {self.vip} {options}")

    def move(self, announce=True):
        self.holder, self.standby = self.standby, self.holder
        return self.lab.move_vip(self.holder, announce)

    def stop_service(self, node):
        self.servers.pop(node).exit()

    def start_service(self, node):
        (self.servers[node],) = serve(node)

    def check_waits(self, name, seconds):
        time.sleep(seconds)
        self.caller.expect(True, "is_connecting", name)


def mistakes_are_explained(cluster):
    holder, vip = cluster.holder, cluster.vip
    assert "does not have that address" in refused(cluster.standby, f"rdmasock drain {vip}")
    assert "CAP_NET_ADMIN" in refused(holder, f"{NOBODY} rdmasock drain {vip}")
    cluster.standby.run(f"rdmasock drain {vip} --undo")
    assert query(holder, "drain") == []


def a_drain_outlives_the_removal_of_another_address(cluster):
    """The kernel announces a secondary address anew when it takes the primary's place."""
    holder, port = cluster.holder, cluster.holder.interface
    holder.run(f"""set -e
        sysctl -q net.ipv4.conf.{port}.promote_secondaries=1
        for host in 1 2; do
            ip address add 198.51.100.$host/24 dev {port}
            rdmasock drain 198.51.100.$host
        done
        ip address del 198.51.100.1/24 dev {port}""")
    assert query(holder, "drain") == [{"address": "198.51.100.2"}]
    holder.run(f"ip address del 198.51.100.2/24 dev {port}")


def links_stay_and_connects_wait_until_an_undo(cluster):
    client, caller, holder, vip = cluster.client, cluster.caller, cluster.holder, cluster.vip
    caller.reach(holder, "kept", vip)
    watch = monitor(client)
    for _ in range(2):
        cluster.drain()
    assert query(holder, "drain") == [{"address": vip}]
    await_peer(client, vip, draining=True, state="up")
    assert "draining" in client.run("rdmasock")
    connecting = caller.begin("connect", "new", vip, PORT)
    caller.expect(True, "echo", "kept", 100_000)
    caller.reach(holder, "elsewhere", holder.address)
    cluster.check_waits("new", 1.5)
    has(query(holder, "clients")[0], rejection="draining")
    for node in client, holder:
        assert f"{vip} is drained" in node.run("rdmasock doctor")

    cluster.drain("--undo")
    assert connecting() == holder.name
    has(peer(client, vip), draining=False, losses=0)
    kinds = [it["event"] for it in events(watch) if it["peer"] == vip]
    assert kinds == ["draining", "drain-ended"], kinds
    caller.close("kept", "new", "elsewhere")


def an_end_that_knows_only_the_manual_hears_a_drain_and_tells_of_one(cluster):
    client, holder, caller, port = cluster.client, cluster.holder, cluster.caller, PORT + 2
    server = cluster.servers[holder]
    server.expect(None, "hold", port)
    wire_peer = start_peer(client, "connect", cluster.vip, port, "last")
    wait_until(lambda: established(holder, local_port=port), "the link")
    cluster.drain()
    holder.run(f"rdmasock sockets --port {port} --state established --kill")
    wire_peer.wait()
    has(reports(wire_peer)[0], notices=1)
    cluster.drain("--undo")

    wire_peer = start_peer(holder, "listen", holder.address, port + 1, "notices=255,send=2,last")
    caller.connect("told", holder.address, port + 1)
    await_peer(client, holder.address, draining=True)
    caller.close("told")
    client.run(f"rdmasock peer abort {holder.address} && rdmasock peer resume {holder.address}")


def a_connect_waits_out_each_step_of_a_move(cluster):
    """The order is a cluster manager's. A fallback that serves must not get the connect."""
    client, caller, vip = cluster.client, cluster.caller, cluster.vip
    (fallback,) = serve(client)
    client.run(f"rdmasock peer add oss {vip} {client.address}")
    cluster.stop_service(cluster.standby)
    caller.reach(cluster.holder, "call", vip)
    cluster.drain()
    cluster.stop_service(cluster.holder)
    caller.expect("", "read", "call")
    caller.close("call")
    connecting = caller.begin("connect", "call", vip, PORT)
    cluster.check_waits("call", 1.5)
    cluster.lab.drop_vip()
    assert query(cluster.holder, "drain") == []
    cluster.check_waits("call", LONG)
    cluster.move()
    cluster.check_waits("call", 1)
    cluster.start_service(cluster.holder)
    assert connecting() == cluster.holder.name
    has(peer(client, "oss"), draining=False, switches=0)
    caller.close("call")
    client.run("rdmasock peer del oss")
    fallback.exit()
    cluster.start_service(cluster.standby)


def a_client_with_no_link_is_not_refused_by_a_stopped_service(cluster):
    caller, holder = cluster.caller, cluster.holder
    cluster.drain()
    cluster.stop_service(holder)
    caller.expect("ECONNREFUSED", "connect", "other", holder.address, PORT)
    refused(cluster.client, f"rdmasock ping {holder.address} --port {PORT}")
    connecting = caller.begin("connect", "call", cluster.vip, PORT)
    cluster.check_waits("call", 1)
    # The port is free for the service all the same.
    cluster.start_service(holder)
    cluster.move()
    assert connecting() == cluster.holder.name
    caller.close("call", "other")


def an_unannounced_move_is_found_before_the_heartbeat_fails(cluster):
    client, caller, vip = cluster.client, cluster.caller, cluster.vip
    client.run(f"rdmasock peer add slow {vip} --death-timeout 5min")
    caller.reach(cluster.holder, "call", vip)
    cluster.drain()
    reading = caller.begin("read", "call")
    moved = cluster.move(announce=False)
    assert reading() == "ETIMEDOUT"
    caller.reach(cluster.holder, "call", vip)
    print(f"  connected {time.monotonic() - moved:.2f} s after the move")
    assert "moved to another server" in peer(client, "slow")["reason"]
    caller.close("call")
    client.run("rdmasock peer del slow")


def a_carried_connect_waits_too(cluster):
    client, vip, old = cluster.client, cluster.vip, cluster.holder
    add_rule(*cluster.lab.nodes, rule=f"echo --port {CARRIED_PORT}")
    service, caller = serve_tcp(old, CARRIED_PORT), tcp_puppet(client)
    caller.reach(old, "call", vip, CARRIED_PORT)
    await_carried(client)
    cluster.drain()
    echoes(client, caller, "call", "rdma", 100_000)
    caller.expect("ECONNREFUSED", "connect", "unruled", vip, CARRIED_PORT + 1)
    service.exit()
    caller.expect("", "read", "call")
    caller.close("call")
    connecting = caller.begin("connect", "call", vip, CARRIED_PORT)
    time.sleep(1)
    cluster.lab.drop_vip()
    time.sleep(LONG)
    cluster.move()
    time.sleep(1)
    serve_tcp(cluster.holder, CARRIED_PORT)
    assert connecting() == cluster.holder.name
    await_carried(client)
    await_peer(client, vip, draining=False)
    caller.exit()


def drained_moves_under_short_connections_break_no_device(cluster):
    """rxe's management queue pair fails for good if it sends from an address that has gone."""
    calling = cluster.client.start(program("short_calls", cluster.vip, PORT))
    for _ in range(MOVES):
        calling.wait_for(cluster.holder.name)
        time.sleep(0.3)
        cluster.drain()
        cluster.move()
    calling.wait_for(cluster.holder.name)
    calling.kill()
    assert "refused" not in calling.stdout.lower(), calling.stdout
    for node in cluster.holder, cluster.standby:
        cluster.caller.reach(node, node.name, node.address)


def scenario(lab):
    checks = [
        mistakes_are_explained,
        a_drain_outlives_the_removal_of_another_address,
        links_stay_and_connects_wait_until_an_undo,
        an_end_that_knows_only_the_manual_hears_a_drain_and_tells_of_one,
        a_connect_waits_out_each_step_of_a_move,
        a_client_with_no_link_is_not_refused_by_a_stopped_service,
        an_unannounced_move_is_found_before_the_heartbeat_fails,
        a_carried_connect_waits_too,
        drained_moves_under_short_connections_break_no_device,
    ]
    run_checks(checks, Cluster(lab))
