# SPDX-License-Identifier: GPL-2.0
"""The operator chooses which nodes may connect and which users may make sockets."""

import json

from helpers.administration import NOBODY, has, refused, run_checks
from helpers.carrying import add_rule, await_ends, delete_rule, serve_tcp, tcp_puppet
from helpers.common import PORT, query
from helpers.puppets import Puppet, serve

GROUP = 4242
MEMBER = f"setpriv --reuid 65533 --regid 65533 --groups {GROUP}"


def scenario(lab):
    serve(lab.oss1)
    checks = [
        only_listed_networks_reach_a_listener,
        only_the_group_makes_sockets,
        no_user_takes_the_port_for_carrying,
        a_process_is_named_only_to_its_own_user,
        a_file_sets_access_and_limits,
    ]
    run_checks(checks, lab, Puppet(lab.client))


def only_listed_networks_reach_a_listener(lab, stranger):
    client, server, friend = lab.client, lab.oss1, Puppet(lab.oss2)
    stranger.reach(server, "old", server.address)
    server.run(f"rdmasock access set --allow {lab.oss2.address},{lab.oss2.address6}/128")
    for address in server.address, server.address6:
        friend.reach(server, address, address)
        stranger.expect("ECONNREFUSED", "connect", address, address, PORT)
    stranger.expect(True, "echo", "old")
    assert f"port {PORT} rejected {client.address}: it is outside" in server.run("dmesg")
    rejected = query(server, "access")["rejected_requests"]
    assert rejected >= 2
    assert f'rdmasock_refusals_total{{by="allow"}} {rejected}\n' in server.run("rdmasock metrics")

    # TCP has the firewall to judge it, so a connection that may not have a link stays there.
    serve_tcp(server)
    add_rule(client, server)
    (plain := tcp_puppet(client)).reach(server, "carried", server.address)
    plain.expect(True, "echo", "carried", 100_000)
    await_ends(client, 1, transport="tcp")
    assert query(server, "access")["rejected_requests"] > rejected
    plain.exit()
    delete_rule(client, server)

    server.run("rdmasock access set")
    stranger.reach(server, server.address, server.address)


def only_the_group_makes_sockets(lab, root):
    client, server = lab.client, lab.oss1
    outsider, member = Puppet(client, NOBODY), Puppet(client, MEMBER)
    for command in "access set", "limits set --user-memory 1GiB":
        assert "CAP_NET_ADMIN" in refused(client, f"{NOBODY} rdmasock {command}")
    client.run(f"rdmasock access set --group {GROUP}")
    outsider.expect("EACCES", "open", "denied")
    assert "group" in client.run(f"! {NOBODY} rdmasock run -- true 2>&1")
    for puppet in member, root:
        puppet.reach(server, "allowed", server.address)
    has(query(client, "access"), group=GROUP, denied_users=2)
    assert "refused user 65534" in client.run("dmesg")
    client.run("rdmasock access set")
    outsider.reach(server, "denied", server.address)
    for puppet in outsider, member:
        puppet.exit()


def no_user_takes_the_port_for_carrying(lab, _):
    client, user = lab.client, Puppet(lab.client, NOBODY)
    client.run("sysctl net.ipv4.ip_unprivileged_port_start=0")
    user.expect(None, "bind", "low", client.address, 258)
    user.expect("EACCES", "bind", "carrying", client.address, 259)
    user.exit()


def a_process_is_named_only_to_its_own_user(lab, _):
    client, user = lab.client, Puppet(lab.client, NOBODY)
    user.open("own")
    for prefix, visible in ("", {0, 65534}), (NOBODY, {65534}), (MEMBER, set()):
        sockets = json.loads(client.run(f"{prefix} rdmasock sockets --json"))
        assert {it["uid"] for it in sockets} >= {0, 65534}
        named = {it["uid"] for it in sockets if it.get("pid") or it.get("command")}
        assert named - {65533} == visible, (prefix, sockets)


def a_file_sets_access_and_limits(lab, caller):
    server, path = lab.oss1, "/run/shared.toml"
    server.write(
        path, '[access]\r\nallow = "198.51.100.0/24"\r\n[limits]\r\nuser-memory = "8MiB"\r\n'
    )
    server.run(f"rdmasock apply {path}")
    caller.expect("ECONNREFUSED", "connect", "file", server.address, PORT)
    assert server.run(f"rdmasock apply --json {path}").strip() == "[]"
    server.write(path, "peer = []\n")
    server.run(f"rdmasock apply {path}")
    caller.reach(server, "file", server.address)
    has(query(server, "limits"), user_memory_mb=8)
