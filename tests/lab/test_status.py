# SPDX-License-Identifier: GPL-2.0
"""Status, events, the log and the metrics say where the traffic is, on clients and on servers."""

import json
import re
import time
from pathlib import Path

from helpers.administration import NOBODY, await_events, await_peer, has, peer, refused, run_checks
from helpers.carrying import add_rule, await_carried, delete_rule, serve_tcp, tcp_puppet
from helpers.common import PORT, monitor, query, wait_until
from helpers.puppets import Puppet, serve

MONITORING = Path(__file__).parents[2] / "system/monitoring"
SIZE = 100_000


def scenario(lab):
    servers = dict(zip(lab.nodes, serve(*lab.nodes), strict=True))
    checks = [
        counters_outlive_their_sockets,
        a_server_says_why_it_rejected_a_client,
        sockets_are_filtered_and_killed,
        doctor_waits_for_all_silent_peers_at_once,
        a_fallback_that_takes_over_is_reported,
        the_alerts_and_the_dashboard_name_real_metrics,
    ]
    run_checks(checks, lab, servers)


def metric(node, series):
    return float(
        re.search(rf"^rdmasock_{re.escape(series)} (.*)", node.run("rdmasock metrics"), re.M)[1]
    )


def client_at(server, client):
    (found,) = (it for it in query(server, "clients") if it["address"] == client.address)
    return found


def counters_outlive_their_sockets(lab, puppets):
    client, server, caller = lab.client, lab.oss1, puppets[lab.client]
    caller.reach(server, "counted", server.address)
    caller.expect(True, "echo", "counted", SIZE)
    has(client_at(server, client), state="up", links=1)
    caller.close("counted")
    caller.expect("ECONNREFUSED", "connect", "closed", server.address, PORT + 9)
    caller.close("closed")
    wait_until(lambda: client_at(server, client)["links"] == 0, "the close")
    # The server greets with its name, on a line.
    replies = SIZE + len(server.name) + 1
    has(
        peer(client, server.address),
        bytes_sent=SIZE,
        bytes_received=replies,
        link_errors=0,
        connect_errors=1,
    )
    has(client_at(server, client), state="unknown", accepted=1, losses=0, bytes_received=SIZE)
    assert metric(client, f'peer_sent_bytes_total{{peer="{server.address}"}}') == SIZE
    assert metric(server, "received_bytes_total") == SIZE


def a_server_says_why_it_rejected_a_client(lab, puppets):
    client, server, caller = lab.client, lab.oss1, puppets[lab.client]
    client.run(f"rdmasock peer add picky {server.address} --connect-timeout 1s")
    for order, undo, rejection in (
        ("access set --allow 198.51.100.0/24", "access set", "forbidden"),
        ("limits set --listener-memory 1MiB", "limits set --listener-memory auto", "memory"),
    ):
        server.run(f"rdmasock {order}")
        names = []
        while caller.connect(name := f"picky{len(names)}", server.address, PORT) == server.name:
            names.append(name)
            assert len(names) < 100, "nothing was rejected"
        has(client_at(server, client), rejection=rejection)
        caller.close(name, *names)
        server.run(f"rdmasock {undo}")
    client.run("rdmasock peer set picky --dialect beegfs")
    caller.expect("EPROTONOSUPPORT", "connect", "picky", server.address, PORT)
    caller.close("picky")
    client.run("rdmasock peer del picky")
    has(
        client_at(server, client),
        rejection="dialect",
        rejected=metric(server, "requests_rejected_total"),
    )
    assert "no listener" in refused(client, f"rdmasock ping {server.address} --port {PORT + 9}")


def sockets_are_filtered_and_killed(lab, puppets):
    client, server, caller, user = (
        lab.client,
        lab.oss1,
        puppets[lab.client],
        Puppet(lab.client, NOBODY),
    )
    wait_until(lambda: len(query(client, "sockets")) == 1, "the old links to go")
    caller.reach(server, "root", server.address)
    caller.reach(lab.oss2, "other", lab.oss2.address)
    user.reach(server, "user", server.address)
    for options, count in (
        (f"--peer {server.address}", 2),
        (f"--address {server.address} --address {lab.oss2.address}", 3),
        (f"--port {PORT} --state Listening", 1),
        (f"--user nobody --port {PORT}", 1),
        ("--port 1", 0),
    ):
        assert len(query(client, f"sockets {options}")) == count, options

    client.run("rdmasock sockets --kill; test $? = 2")
    assert "CAP_NET_ADMIN" in refused(client, f"{NOBODY} rdmasock sockets --user 0 --kill")
    client.run("rdmasock sockets --user nobody --kill")
    user.expect("ECONNABORTED", "read", "user")
    caller.expect(True, "echo", "root")

    # A server evicts a client, whichever way it is connected.
    serve_tcp(server)
    add_rule(client, server)
    (plain := tcp_puppet(client)).reach(server, "carried", server.address)
    await_carried(client, server)
    server.run(f"rdmasock sockets --address {client.address} --kill")
    caller.expect("ECONNRESET", "read", "root")
    plain.expect("ECONNRESET", "read", "carried")
    caller.expect(True, "echo", "other")
    has(peer(client, server.address), losses=0)
    caller.close("root", "other")
    for puppet in plain, user:
        puppet.exit()
    delete_rule(client, server)


def doctor_waits_for_all_silent_peers_at_once(lab, _):
    """One after another they would take 64 s, which is past the deadline."""
    each = "for n in $(seq 200 231); do rdmasock peer {}; done"
    lab.client.run(each.format("add dead$n 192.0.2.$n"))
    findings = json.loads(lab.client.run("rdmasock doctor --json", timeout=50, check=False))
    lab.client.run(each.format("del dead$n"))
    assert sum(it["status"] == "failed" for it in findings) == 32, findings


def a_fallback_that_takes_over_is_reported(lab, puppets):
    client, first, second, caller = lab.client, lab.oss2, lab.oss1, puppets[lab.client]
    port, watch, servers_watch = PORT + 1, monitor(client), monitor(second)
    await_peer(client, first.address, links=0)
    for server in first, second:
        puppets[server].expect(None, "serve", server.name, port)
    client.run(f"rdmasock peer add oss {first.address} {second.address}")
    caller.reach(first, "old", first.address, port)
    puppets[first].reach(second, "doomed", second.address)

    first.run(f"rdmasock sockets --port {port} --state listening --kill")
    caller.reach(second, "new", first.address, port)
    has(await_events(watch, "oss", ["switched"])[0], address=second.address, cause="refused")
    caller.reach(second, "later", first.address)
    shown = peer(client, "oss")
    has(shown, state="up", current=second.address, switches=1)
    assert [it["links"] for it in shown["statuses"]] == [1, 2], shown
    assert f"3,1@{first.address}" in client.run("rdmasock")

    first.power_off()
    caller.expect("ETIMEDOUT", "read", "old")
    has(await_events(watch, "oss", ["switched", "address-lost"])[1], address=first.address)
    has(peer(client, "oss"), state="up", links=2, losses=0)
    has(peer(client, "oss")["statuses"][0], state="down", cause="heartbeat")
    log = client.run("dmesg")
    assert f"oss now uses {second.address}" in log and f"lost its links to {first.address}" in log

    # The dead node was also a client of the other.
    await_events(servers_watch, first.address, ["client-lost"])
    has(client_at(second, first), state="down", links=0, losses=1)
    assert f"client {first.address} is lost" in second.run("dmesg")
    assert metric(second, "clients_lost_total") == 1

    # With nothing connecting, the peer is up again once its listener is.
    client.run("rdmasock peer failover oss")
    time.sleep(6)
    has(peer(client, "oss"), state="down", waiters=0)
    first.power_on()
    serve(first)
    await_peer(client, "oss", state="up", current=first.address, links=0)
    assert metric(client, 'peer_outage_duration_seconds_count{peer="oss"}') == 1


def the_alerts_and_the_dashboard_name_real_metrics(lab, _):
    exported = lab.client.run("rdmasock metrics")
    lab.client.run("rdmasock metrics | promtool check metrics")
    real = set(re.findall(r"^rdmasock_\w+", exported, re.M))
    # One rail has no paths. test_rails_status.py sees their samples.
    real |= set(re.findall(r"^# TYPE (rdmasock_path_\w+)", exported, re.M))
    for path in MONITORING.iterdir():
        named = set(re.findall(r"\brdmasock_\w+", path.read_text()))
        assert named and named <= real, path
