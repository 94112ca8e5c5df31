# SPDX-License-Identifier: GPL-2.0
"""An operator's orders and settings take effect on a running system."""

import errno
import json
import re

from helpers.administration import (
    NOBODY,
    await_events,
    await_path,
    await_peer,
    firewall,
    has,
    peer,
    refused,
    run_checks,
)
from helpers.common import PORT, events, monitor, query, reload, wait_until
from helpers.puppets import Puppet, serve


def abort_frees_callers_until_resume(lab, caller, watch):
    """With these settings nothing else would free them for ten minutes."""
    client, address = lab.client, lab.oss1.address
    client.run(f"rdmasock peer add hung {address} --death-timeout 10min --connect-timeout 1h")
    caller.reach(lab.oss1, "reader", address)
    with firewall(lab.oss1, "drop"):
        reader = caller.begin("read", "reader")
        waiter = caller.begin("connect", "waiter", address, PORT)
        await_peer(client, "hung", links=1, waiters=1)
        client.run("rdmasock peer abort hung")
        assert (reader(), waiter()) == ("ECONNABORTED", "ECONNABORTED")
    caller.expect("ECONNABORTED", "connect", "reader", address, PORT)
    has(peer(client, "hung"), state="aborted", links=0, waiters=0)
    assert "resume it first" in refused(client, "rdmasock peer failover hung")

    client.run("rdmasock peer resume hung")
    caller.reach(lab.oss1, "reader", address)
    caller.reach(lab.oss1, "waiter", address)
    aborted = await_events(watch, "hung", ["up", "aborted", "torn-down", "resumed", "up"])[1]
    has(aborted, cause="abort", errno=errno.ECONNABORTED)
    caller.close("reader", "waiter")
    client.run("rdmasock peer del hung")


def changes_drop_no_link(lab, caller, watch):
    client, vip, other = lab.client, lab.vip, lab.oss1.address
    table = '[[peer]]\nname = "{}"\naddresses = ["{}"]\n'
    client.write("/run/one.toml", table.format("a", vip) + table.format("b", other))
    client.write("/run/swapped.toml", table.format("a", other) + table.format("b", vip))
    client.write("/run/none.toml", "peer = []\n")
    caller.reach(lab.oss2, "kept", vip)
    await_events(watch, vip, ["up"])
    start = len(events(watch))
    for change, holder in [
        (f"peer add oss {vip} {other}", "oss"),
        ("peer set oss --heartbeat 100ms --death-timeout 10s --tos 32 --failback 1s", "oss"),
        (f"peer set oss --heartbeat off --source {client.address}", "oss"),
        ("peer del oss", vip),
        ("apply /run/one.toml", "a"),
        ("apply /run/swapped.toml", None),
        ("apply /run/none.toml", None),
    ]:
        peers = json.loads(client.run(f"rdmasock {change} && rdmasock --json"))
        caller.expect(True, "echo", "kept")
        (linked,) = (it for it in peers if it["links"])
        has(linked, links=1, losses=0, name=holder or linked["name"])
    assert events(watch)[start:] == []
    assert watch.running, watch.stderr
    caller.close("kept")


def source_and_tos_are_on_the_wire(lab, caller, _):
    client, server, source = lab.client, lab.oss1, "192.0.2.20"
    client.run(f"ip address add {source}/24 dev {client.interface}")
    await_path(client, source)
    client.run(f"""set -e
        rdmasock peer add marked4 {server.address} --source {source} --tos 96
        rdmasock peer add marked6 {server.address6} --source {source} --tos 160""")
    # The queue pairs' sends have opcodes 0 to 4; the connection manager's have 100.
    data = "@th,64,8 <= 4"
    rules = [
        f"{data} ip saddr {source} ip dscp 24 counter",
        f"{data} ip6 saddr {client.address6} ip6 dscp 40 counter",
        f"{data} counter",
    ]
    with firewall(server, *(f"{rule} accept" for rule in rules)):
        for name, address in ("marked4", server.address), ("marked6", server.address6):
            caller.reach(server, name, address)
            caller.expect(True, "echo", name, 50_000)
        listing = server.run("nft list table inet roce")
    v4, v6, unmarked = map(int, re.findall(r"bytes (\d+)", listing))
    assert v4 > 50_000 and v6 > 50_000 and unmarked == 0, listing
    caller.close("marked4", "marked6")


def an_unprivileged_user_only_reads(lab, *_):
    client = lab.client
    client.run("rdmasock peer add guarded 192.0.2.50")
    client.write("/run/none.toml", "peer = []\n")
    before = peer(client, "guarded")
    orders = [f"peer {verb} guarded" for verb in ("del", "failover", "abort", "resume")]
    orders += ["peer add new 192.0.2.51", "peer set guarded --tos 4", "apply /run/none.toml"]
    for order in orders:
        assert "need CAP_NET_ADMIN" in refused(client, f"{NOBODY} rdmasock {order}")
    # Root of a user namespace has power over its own network namespace alone.
    own_users = f"{NOBODY} unshare --map-root-user"
    assert "need CAP_NET_ADMIN" in refused(client, f"{own_users} rdmasock peer del guarded")
    client.run(f"{own_users} --net rdmasock peer add guarded 192.0.2.52")

    assert json.loads(client.run(f"{NOBODY} rdmasock peer show guarded --json")) == [before]
    client.run(f"{NOBODY} rdmasock sockets")
    ping = f"rdmasock ping {lab.oss1.address}"
    assert "need CAP_NET_ADMIN" in refused(client, f"{own_users} --net {ping}")
    assert "was not tested" in client.run(f"{NOBODY} rdmasock doctor {lab.oss1.address}")
    watch = client.start(f"{NOBODY} rdmasock monitor")
    watch.wait_for("listening for events")
    client.run("rdmasock peer abort guarded")
    watch.wait_for("guarded aborted")
    watch.kill()


def implicit_peers_are_bounded(lab, caller, _):
    client = lab.client
    caller.exit()
    reload(client, "max_implicit_peers=2")
    caller = Puppet(client)
    one, two, three = lab.oss1.address, lab.oss1.address6, lab.oss2.address
    caller.reach(lab.oss1, "one", one)
    caller.reach(lab.oss1, "two", two)
    has(peer(client, two), implicit=True, addresses=[two], state="up", links=1)
    caller.expect("ENOBUFS", "connect", "three", three, PORT)

    caller.close("one")
    wait_until(lambda: caller.connect("three", three, PORT) == "oss2", "room for a peer")
    client.run(f"rdmasock peer add named {lab.vip}")
    caller.reach(lab.oss2, "named", lab.vip)
    assert {it["name"] for it in query(client, "peer show")} == {two, three, "named"}
    caller.exit()


def only_unused_implicit_peers_expire(lab, *_):
    client = lab.client
    reload(client, "implicit_expiry_ms=1000")
    caller = Puppet(client)
    client.run(f"rdmasock peer add named {lab.vip}")
    used, aborted, unused = lab.oss1.address, lab.oss1.address6, lab.oss2.address
    for server, address in (lab.oss1, used), (lab.oss1, aborted), (lab.oss2, unused):
        caller.reach(server, address, address)
    client.run(f"rdmasock peer abort {aborted}")
    caller.close(aborted, unused)

    def names():
        return {it["name"] for it in query(client, "peer show")}

    wait_until(lambda: unused not in names(), "the unused peer to expire")
    assert names() == {"named", used, aborted}


def scenario(lab):
    caller = Puppet(lab.client)
    serve(lab.oss1, lab.oss2)
    checks = [
        abort_frees_callers_until_resume,
        changes_drop_no_link,
        source_and_tos_are_on_the_wire,
        an_unprivileged_user_only_reads,
        implicit_peers_are_bounded,
        only_unused_implicit_peers_expire,
    ]
    run_checks(checks, lab, caller, monitor(lab.client))
