# SPDX-License-Identifier: GPL-2.0
"""A link gets the address, the MTU and the type of service that TCP would."""

import re
import socket

from helpers.administration import await_path, firewall, has, peer, run_checks
from helpers.carrying import add_rule, await_carried, delete_rule, serve_tcp, tcp_puppet
from helpers.common import PORT, query, wait_until
from helpers.links import established
from helpers.puppets import serve

IP_FREEBIND = 15
# DSCP 26, which storage networks often make lossless.
TOS = 104
SIZES = 1, 1024, 1025, 4096, 65536


def scenario(lab):
    servers = dict(zip(lab.nodes, serve(*lab.nodes), strict=True))
    checks = [
        the_type_of_service_is_on_the_wire,
        a_standby_binds_the_vip_before_it_has_it,
        links_end_with_their_address,
        two_ends_agree_on_the_smaller_mtu,
    ]
    run_checks(checks, lab, servers)


def marked(watcher, caller, name):
    """Whether the large packets of an echo arrive at `watcher` with the mark. All do, or none."""
    rules = [f"meta length gt 900 {ip} dscp {TOS >> 2} counter accept" for ip in ("ip", "ip6")]
    with firewall(watcher, *rules, "meta length gt 900 counter"):
        caller.expect(True, "echo", name, 20_000)
        *marks, others = map(
            int, re.findall(r"packets (\d+)", watcher.run("nft list table inet roce"))
        )
    assert bool(sum(marks)) != bool(others), (marks, others)
    return not others


def the_type_of_service_is_on_the_wire(lab, puppets):
    client, server = lab.client, lab.oss1
    caller, service = puppets[client], puppets[server]
    for port, address, *option in (
        (PORT + 1, server.address, socket.IPPROTO_IP, socket.IP_TOS, TOS),
        (PORT + 2, server.address6, socket.IPPROTO_IPV6, socket.IPV6_TCLASS, TOS),
    ):
        caller.expect(None, "set", "early", address, *option)
        caller.reach(server, "early", address)
        assert marked(server, caller, "early")

        service.expect(None, "serve", server.name, port, address)
        service.expect(None, "set", f"listener {port}", address, *option)
        caller.reach(server, "replies", address, port)
        assert marked(client, caller, "replies") and not marked(server, caller, "replies")

        # As the manual says, a link keeps its path, and the next one has the mark.
        caller.reach(server, "late", address)
        caller.expect(None, "set", "late", address, *option)
        assert not marked(server, caller, "late")
        client.run(f"rdmasock peer abort {address} && rdmasock peer resume {address}")
        caller.expect("ECONNABORTED", "read", "late")
        caller.reach(server, "late", address)
        assert marked(server, caller, "late")
        caller.close("early", "replies", "late")


def a_standby_binds_the_vip_before_it_has_it(lab, puppets):
    caller, standby, port = puppets[lab.client], puppets[lab.oss1], PORT + 3
    puppets[lab.oss2].expect(None, "serve", lab.oss2.name, port, lab.vip)
    standby.expect("EADDRNOTAVAIL", "serve", lab.oss1.name, port, lab.vip)
    standby.expect(None, "set", f"listener {port}", lab.vip, socket.IPPROTO_IP, IP_FREEBIND, 1)
    standby.expect(None, "serve", lab.oss1.name, port, lab.vip)
    caller.reach(lab.oss2, "vip", lab.vip, port)
    for holder in lab.oss1, lab.oss2, lab.oss1:
        lab.move_vip(holder)
        assert caller.read("vip") in ("ECONNRESET", "ETIMEDOUT")
        caller.reach(holder, "vip", lab.vip, port)
        caller.expect(True, "echo", "vip", 20_000)
    caller.close("vip")

    # An IPv6 address is tentative at first.
    address, port = "2001:db8::100", port + 1
    lab.oss1.run("sysctl net.ipv6.ip_nonlocal_bind=1")
    standby.expect(None, "serve", lab.oss1.name, port, address)
    lab.oss1.run(f"sysctl net.ipv6.conf.{lab.oss1.interface}.accept_dad=1")
    lab.oss1.run(f"ip address add {address}/64 dev {lab.oss1.interface}")
    wait_until(lambda: caller.connect("vip", address, port) == lab.oss1.name, "the listener")
    caller.close("vip")


def links_end_with_their_address(lab, puppets):
    """Nothing else would end them: neither end sends a heartbeat."""
    client, server, caller, address = lab.client, lab.oss2, puppets[lab.client], "192.0.2.77"
    client.run(f"rdmasock peer add quiet {address} --heartbeat off")
    server.run(f"ip address add {address}/24 dev {server.interface}")
    await_path(client, address)
    caller.reach(server, "gone", address)
    caller.reach(server, "kept", server.address)
    server.run(f"ip address del {address}/24 dev {server.interface}")
    wait_until(lambda: not established(server, local_address=address), "the link's end", 10)
    caller.expect(True, "echo", "kept")
    caller.close("gone", "kept")


def two_ends_agree_on_the_smaller_mtu(lab, puppets):
    large, small = lab.client, lab.oss1
    small.run(f"ip link set {small.interface} mtu 1500")
    for near, far in (large, small), (small, large):
        puppets[near].reach(far, "mtu", far.address)
        for size in SIZES:
            puppets[near].expect(True, "echo", "mtu", size)
    has(peer(large, small.address), losses=0)

    serve_tcp(small)
    add_rule(large, small)
    (plain := tcp_puppet(large)).reach(small, "carried", small.address)
    await_carried(large, small)
    for size in SIZES:
        plain.expect(True, "echo", "carried", size)
    assert all(it["transport"] == "rdma" for it in query(large, "sockets") if "rule" in it)
    delete_rule(large, small)
