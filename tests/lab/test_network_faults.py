# SPDX-License-Identifier: GPL-2.0
"""A bad network causes no failover, and a broken one no hang and no wrong byte."""

from administration import await_path, firewall, peer, run_checks
from common import PORT, query, wait_until
from puppets import Puppet, serve

MIB = 1 << 20


def scenario(lab):
    caller = Puppet(lab.client)
    serve(lab.oss1, lab.oss2)
    checks = [
        loss_delay_and_a_short_cut_cause_no_failover,
        both_ends_notice_a_cut_in_one_direction,
        sends_too_large_for_the_path_fail_the_link,
        a_port_that_goes_down_and_up_gets_a_fresh_link,
        a_removed_source_address_fails_the_link,
        no_link_stays_with_a_live_server_that_lost_the_vip,
    ]
    run_checks(checks, lab, caller)


def loss_delay_and_a_short_cut_cause_no_failover(lab, caller):
    client, server = lab.client, lab.oss1
    # The lab's own pauses must not lengthen the cut past the death timeout.
    client.run(f"rdmasock peer add lossy {server.address} --death-timeout 6s")
    caller.reach(server, "lossy", server.address)
    client.run("tc qdisc add dev eth0 root netem loss 1% delay 50ms reorder 1%")
    caller.expect(True, "echo", "lossy", MIB // 4)
    client.run("tc qdisc change dev eth0 root netem loss 100%; sleep 3; tc qdisc del dev eth0 root")
    caller.expect(True, "echo", "lossy", MIB)
    assert peer(client, "lossy")["losses"] == 0
    caller.close("lossy")
    client.run("rdmasock peer del lossy")


def both_ends_notice_a_cut_in_one_direction(lab, caller):
    def servers_links():
        return [it for it in query(lab.oss1, "sockets") if it["state"] == "established"]

    caller.reach(lab.oss1, "one way", lab.oss1.address)
    assert servers_links()
    with firewall(lab.oss1, "drop"):
        caller.expect("ETIMEDOUT", "read", "one way")
        wait_until(lambda: not servers_links(), "the server to notice")
    caller.reach(lab.oss1, "one way", lab.oss1.address)
    caller.close("one way")


def sends_too_large_for_the_path_fail_the_link(lab, caller):
    with firewall(lab.oss1, "meta length gt 1500 drop"):
        caller.reach(lab.oss1, "mtu", lab.oss1.address)
        caller.expect(True, "echo", "mtu", 100)
        caller.expect("ETIMEDOUT", "echo", "mtu", 10_000)
    caller.reach(lab.oss1, "mtu", lab.oss1.address)
    caller.expect(True, "echo", "mtu", 10_000)
    caller.close("mtu")


def renew_rxe(node):
    """A disconnect request that has no route leaves rxe's management queue pair failed for good."""
    node.run("rdma link delete rxe0 && rdma link add rxe0 type rxe netdev eth0")


def a_port_that_goes_down_and_up_gets_a_fresh_link(lab, caller):
    caller.reach(lab.oss1, "port", lab.oss1.address)
    lab.client.run("ip link set eth0 down")
    assert caller.read("port").startswith("E")
    lab.client.run("ip link set eth0 up")
    renew_rxe(lab.client)
    await_path(lab.client, lab.oss1.address)
    caller.reach(lab.oss1, "port", lab.oss1.address)
    caller.close("port")


def a_removed_source_address_fails_the_link(lab, caller):
    client, server = lab.client, lab.oss1
    server.run("ip address add 198.51.100.11/24 dev eth0")
    client.run("ip address add 198.51.100.10/24 dev eth0")
    await_path(client, "198.51.100.11")
    caller.reach(server, "source", "198.51.100.11")
    client.run("ip address del 198.51.100.10/24 dev eth0")
    assert caller.read("source").startswith("E")
    client.run("ip address add 198.51.100.20/24 dev eth0")
    renew_rxe(client)
    await_path(client, "198.51.100.11")
    caller.reach(server, "source", "198.51.100.11")
    caller.close("source")


def no_link_stays_with_a_live_server_that_lost_the_vip(lab, caller):
    names = ["first", "second", "third"]
    caller.expect([lab.oss2.name] * 3, "connect_all", names, lab.vip, PORT)
    # As in a split brain, the old holder keeps the address too.
    lab.oss2.run("sysctl net.ipv4.conf.eth0.arp_ignore=8")
    lab.oss1.run(f"ip address add {lab.vip}/24 dev eth0; arping -U -c 1 -I eth0 {lab.vip}")
    caller.expect(["ETIMEDOUT"] * 3, "read_all", names)
    caller.expect([lab.oss1.name] * 3, "connect_all", names, lab.vip, PORT)
