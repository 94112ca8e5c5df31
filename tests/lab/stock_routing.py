# SPDX-License-Identifier: GPL-2.0
"""Routing rules for a user, and VRFs, hold as on TCP."""

import re
import socket

from helpers.administration import NOBODY, firewall, run_checks
from helpers.carrying import serve_tcp, tcp_puppet
from helpers.common import PORT
from helpers.puppets import Puppet, serve


def prepare(puppet, node, device, source):
    name = f"{device} {source}"
    puppet.expect(None, "set", name, "", socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, 1500)
    puppet.expect(None, "set", name, "", socket.SOL_SOCKET, socket.SO_BINDTODEVICE, device)
    return name, puppet.bind(name, node.address) if source else None


def scenario(lab):
    serve(lab.oss1)
    serve_tcp(lab.oss1)
    run_checks([a_users_routing_rules_hold, a_request_leaves_by_its_vrf], lab, Puppet(lab.client))


def a_users_routing_rules_hold(lab, root):
    client, server, user = lab.client, lab.oss1, Puppet(lab.client, NOBODY)
    for family, address, source in (
        ("-4", server.address, client.address),
        ("-6", server.address6, client.address6),
    ):
        rule = f"uidrange 65534-65534 to {address} prohibit"
        client.run(f"ip {family} rule add {rule}")
        user.expect(None, "bind", "bound", source)
        for name in "unbound", "bound":
            user.expect("EACCES", "connect", name, address, PORT)
        root.reach(server, f"routed{family}", address)
        client.run(f"ip {family} rule del {rule}")
        user.reach(server, "bound", address)
        user.close("unbound", "bound")
        root.close(f"routed{family}")
    user.exit()


def a_request_leaves_by_its_vrf(lab, ours):
    """Soft-RoCE receives nothing there, so a connect can do no better than time out."""
    client, server = lab.client, lab.oss1
    tcp = tcp_puppet(client)
    client.delete_device()
    client.run(f"""set -e
        ip link add red up type vrf table 10
        ip link set {client.interface} master red""")
    client.add_device()

    for puppet in tcp, ours:
        assert prepare(puppet, client, "", True)[1] == "EADDRNOTAVAIL"
        puppet.expect("ENETUNREACH", "connect", "outside", server.address, PORT)
    for device in "red", client.interface:
        for source in False, True:
            for puppet in tcp, ours:
                name, bound = prepare(puppet, client, device, source)
                assert bound is None, (name, bound)
            tcp.reach(server, name, server.address)
            with firewall(server, f"ip saddr {client.address} udp dport 4791 counter"):
                answer = ours.connect(name, server.address, PORT)
                requests = int(re.search(r"packets (\d+)", server.run("nft list ruleset"))[1])
            assert answer in (server.name, "ETIMEDOUT") and requests, (name, answer, requests)
