# SPDX-License-Identifier: GPL-2.0
"""The rdmasock command tells the truth about the running module."""

import json
import re

from helpers.administration import await_path, firewall, has, peer, problems, refused, run_checks
from helpers.common import PORT, query, wait_until
from helpers.puppets import Puppet, serve

PEERS = """\
[[peer]]
name = "meta"
addresses = ["192.0.2.50"]
dialect = "auto"

[[peer]]
name = "oss"
addresses = ["192.0.2.100", "192.0.2.11"]
tos = 96
"""


def shows(node, command, *patterns):
    """Each pattern is a whole line of the output, with runs of spaces made one."""
    text = node.run(f"rdmasock {command}")
    lines = [" ".join(line.split()) for line in text.splitlines()]
    for pattern in patterns:
        assert any(re.fullmatch(pattern, line) for line in lines), f"no {pattern!r} in\n{text}"
    print(f"$ rdmasock {command}\n{text}", end="")


def the_views_follow_a_failover(lab, caller):
    client, vip, fallback = lab.client, lab.vip, lab.oss1.address
    shows(client, "", r"No peers\..*")
    watch = client.start("rdmasock monitor")
    watch.wait_for("listening for events")
    client.run(f"rdmasock peer add oss {vip} {fallback} --death-timeout 2.5s")
    caller.reach(lab.oss2, "link", vip)
    shows(client, "", f"oss up {vip} 1 0 0 -")
    client.run("rdmasock peer failover oss")
    caller.expect("ECONNRESET", "read", "link")
    cause = "failover ordered by an operator"
    shows(client, "", rf"oss down {fallback} \(fallback\) 0 0 1 \S+ so far: {cause}")
    caller.reach(lab.oss1, "link", vip)
    caller.expect(True, "echo", "link", 1000)
    shows(
        client,
        "peer show",
        "oss: state up links 1 waiters 0 losses 1 attempts [2-9]",
        f"address {vip} state unknown links 0 losses 1",
        f"address {fallback} current state up links 1 losses 0",
        "heartbeat 500ms death-timeout (2.5s|2500ms) connect-timeout 30s",
        rf"outage last \S+: {cause}",
    )
    ends = rf"{client.address}:\d+ {fallback}:{PORT}"
    owner = r"python3,pid=\d+,uid=0"
    shows(
        client,
        "sockets",
        rf"established 0 \d+ {ends} oss {client.device} native \d+/\d+ \d+ 1005 {owner} rdma -",
    )
    shows(lab.oss1, "sockets", rf"listening 0 0 \[::\]:{PORT} .* {owner} rdma -")
    for line in f"oss down at {vip}: {cause}", "oss torn-down", f"oss up at {fallback} after ":
        watch.wait_for(line)
    client.run("rdmasock peer abort oss")
    shows(client, "", rf"oss aborted .* 1 last \S+: {cause}")
    client.run("rdmasock peer resume oss")
    caller.expect("ECONNABORTED", "read", "link")
    caller.reach(lab.oss1, "link", vip)
    caller.expect(True, "echo", "link", 1000)
    watch.kill()


def mistakes_are_explained(lab, _):
    for command, words in {
        "peer add oss 192.0.2.60": "a peer has this name already (attribute name)",
        f"peer add twin {lab.vip}": "another peer has this first address (attribute address)",
        "peer set oss --backoff-min 5s": "must not exceed the greatest (attribute backoff-min-ms)",
        "peer set oss --buffer-size 2MiB": "(attribute buffer-size)",
        "peer del absent": 'no peer is named "absent"',
        "ping 203.0.113.1": "there is no route",
    }.items():
        said = refused(lab.client, f"rdmasock {command}")
        assert words in said, said


def metrics_satisfy_promtool(lab, _):
    lab.client.run("rdmasock metrics >/run/metrics && promtool check metrics </run/metrics")
    lines = lab.client.read("/run/metrics").splitlines()
    for sample in [
        'peer_state{peer="oss",state="up"} 1',
        'peer_state{peer="oss",state="down"} 0',
        'peer_address_index{peer="oss"} 1',
        'peer_losses_total{peer="oss"} 1',
        'sockets{state="established"} 1',
        'peer_links{peer="oss"} 1',
        "sockets_received_bytes 1005",
    ]:
        assert f"rdmasock_{sample}" in lines, (sample, lines)


def apply_makes_the_kernel_match_a_file(lab, _):
    client, apply = lab.client, "rdmasock apply /run/peers.toml"
    client.run("rdmasock peer add old 192.0.2.60")
    before = query(client, "peer show")
    client.write("/run/peers.toml", PEERS + 'death-timeout = "299ms"\n')
    said = refused(client, apply)
    assert re.search(r"/run/peers\.toml:10\b.*300ms", said), said

    client.write("/run/peers.toml", "\ufeff" + PEERS.replace("\n", "\r\n"))
    assert client.run(f"{apply} --dry-run").splitlines() == [
        "peer del old",
        "peer set oss --death-timeout 2s --tos 96",
        "peer add meta 192.0.2.50 --dialect auto",
    ]
    assert query(client, "peer show") == before

    assert client.run(apply) == ""
    assert [it["name"] for it in query(client, "peer show")] == ["meta", "oss"]
    has(peer(client, "meta"), dialect="auto")
    has(peer(client, "oss"), dialect="native", tos=96, death_timeout_ms=2000, links=1)
    assert client.run(f"{apply} --dry-run") == ""
    client.run("rdmasock peer del meta")


def a_peers_dialect_applies_to_its_new_links(lab, caller):
    client, server = lab.client, lab.oss2

    def wires(node):
        keys = "dialect", "buffers", "buffer_size"
        links = [it for it in query(node, "sockets") if it["state"] == "established"]
        return {tuple(it.get(key) for key in keys) for it in links}

    client.run(f"rdmasock peer add bee {server.address}")
    has(peer(client, "bee"), dialect="native", buffers=70, buffer_size=8192)
    caller.reach(server, "before", server.address)
    client.run("rdmasock peer set bee --dialect beegfs --buffers 5 --buffer-size 16KiB")
    has(peer(client, "bee"), dialect="beegfs", buffers=5, buffer_size=16384)
    shows(client, "peer show bee", ".* dialect beegfs", "buffers 5 buffer-size 16384")
    caller.reach(server, "after", server.address)
    assert wires(client) == wires(server) == {("native", None, None), ("beegfs", 5, 16384)}
    shows(client, "sockets", f"established .* bee {client.device} beegfs,5x16384 .*")
    caller.close("before", "after")
    client.run("rdmasock peer del bee")


def ping_reports_the_path(lab, _):
    client, server = lab.client, lab.oss1
    path = f"device {client.device}/1 gid ::ffff:{client.address} source {client.address}"
    listens = f"BeeGFS or rdmasock listens on port {PORT}"
    answer = rf"{server.address} answered in [\d.]+ ms: {path}; {listens}"
    shows(client, f"ping {server.address} --port {PORT} --timeout 5s", answer)
    ping = f"rdmasock ping {server.address6} --port {PORT + 1} --timeout 5s --json"
    closed = json.loads(client.run(f"{ping}; test $? = 1"))
    has(closed, gid=client.address6, source=client.address6, listening=False)


def a_cold_neighbour_is_always_resolved(lab, _):
    """The connection manager misses a neighbour's reply that comes very quickly."""
    lab.client.run(f"""set -e
        for round in {{1..25}}; do
            ip neighbour flush all
            for address in {lab.oss1.address6} {lab.oss2.address6} {lab.vip}; do
                rdmasock ping $address --timeout 5s
            done
        done""")


def doctor_finds_each_fault(lab, caller):
    client, server = lab.client, lab.oss1
    shows(client, "doctor", f"ok port {client.device}/1 is active", f"ok {lab.vip} answered .*")
    with firewall(server, "drop"):
        found = problems(client, server.address)
    assert found.keys() == {"route"} and "does not answer over RDMA" in found["route"], found

    caller.exit()
    watch = client.start("rdmasock monitor")
    watch.wait_for("listening for events")
    wait_until(lambda: client.run("rmmod rdmasock && echo gone", check=False), "the unload")
    watch.wait_for("the rdmasock module was unloaded")
    assert problems(client).keys() == {"module"}
    assert "modprobe rdmasock" in refused(client, "rdmasock")
    client.run("modprobe rdmasock")
    await_path(client, server.address)

    for fault, check in [
        (f"ip address flush dev {client.interface}; ip address add 198.51.100.10/32 dev lo", "gid"),
        (f"ip link set {client.interface} down", "port"),
        (f"rdma link delete {client.device}", "device"),
    ]:
        client.run(fault)
        found = problems(client)
        assert found.keys() == {check}, found
        print(found[check])
    client.run(f"ip link set {client.interface} up")
    client.run(f"ip address add {client.address}/24 dev {client.interface}")
    assert "no RDMA device serves" in problems(client, server.address)["route"]


def scenario(lab):
    caller = Puppet(lab.client)
    for server in serve(lab.oss1, lab.oss2):
        server.expect(None, "choose", f"listener {PORT}", {"dialect": "auto"})
    checks = [
        the_views_follow_a_failover,
        mistakes_are_explained,
        metrics_satisfy_promtool,
        apply_makes_the_kernel_match_a_file,
        a_peers_dialect_applies_to_its_new_links,
        ping_reports_the_path,
        a_cold_neighbour_is_always_resolved,
        doctor_finds_each_fault,
    ]
    run_checks(checks, lab, caller)
