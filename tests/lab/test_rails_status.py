# SPDX-License-Identifier: GPL-2.0
"""The command sets a peer's rails, and shows each path and its health."""

import json
import re

from helpers.administration import has, peer, problems, run_checks
from helpers.common import events, monitor, query, wait_until
from helpers.links import established
from helpers.puppets import Puppet, serve
from helpers.rails import await_spread

RAILS = 2
STREAMS = [f"stream{number}" for number in range(4)]


def scenario(lab):
    serve(lab.oss1, lab.oss2)
    checks = [
        the_setting_is_read_back,
        doctor_names_a_listed_interface_that_is_no_rail,
        each_path_is_shown_with_its_links,
        a_cut_cable_is_reported_until_it_is_mended,
        doctor_names_a_path_that_the_server_refuses,
        doctor_only_warns_if_the_routes_rail_is_cut,
    ]
    run_checks(checks, lab, Puppet(lab.client))


def await_paths(node, name, *states):
    """The peer's paths, in the order of their rails, once they have these states."""

    def settled():
        paths = sorted(peer(node, name)["paths"], key=lambda path: path["interface"])
        return tuple(path["state"] for path in paths) == states and paths

    return wait_until(settled, f"the paths of {name} to be {states}", timeout=20)


def samples(node, name):
    """A metric's values for the peer oss, in the order of their labels."""
    pattern = rf'^rdmasock_{name}{{peer="oss"(.*)}} (\d+)$'
    found = re.findall(pattern, node.run("rdmasock metrics"), re.M)
    return [int(value) for _, value in sorted(found)]


def the_setting_is_read_back(lab, _):
    client, apply = lab.client, "rdmasock apply /run/peers.toml"
    client.run("rdmasock peer add spare 192.0.2.50 --rails eth1,eth0")
    client.run("rdmasock peer set spare --tos 8")
    has(peer(client, "spare"), rails=["eth1", "eth0"], paths=[], resumptions=0, path_losses=0)
    for mode in "auto", "off":
        client.run(f"rdmasock peer set spare --rails {mode}")
        has(peer(client, "spare"), rails=mode)
    for wrong, words in ("eth0,eth0", "listed twice"), ("a" * 16, "up to 15 bytes"):
        assert words in client.run(f"rdmasock peer set spare --rails {wrong} 2>&1; test $? = 2")

    table = '[[peer]]\nname = "spare"\naddresses = ["192.0.2.50"]\ntos = 8\n'
    for line, rails in ('rails = ["eth1"]', ["eth1"]), ("", "auto"):
        client.write("/run/peers.toml", table + line)
        assert query(client, "apply /run/peers.toml")[0]["rails"] == rails
        has(peer(client, "spare"), rails=rails)
        assert client.run(f"{apply} --dry-run") == ""
    client.run("rdmasock peer del spare")


def doctor_names_a_listed_interface_that_is_no_rail(lab, _):
    client = lab.client
    client.run(f"rdmasock peer add listed {lab.oss1.address} --rails eth0,eth1")
    assert "rail" not in problems(client, "listed", "warning")
    for name, words in ("eth7", "does not exist"), ("lo", "has no RDMA device"):
        client.run(f"rdmasock peer set listed --rails eth0,{name}")
        assert f"{name}, which {words}" in problems(client, "listed", "warning")["rail"]
    client.run("rdmasock peer del listed")


def each_path_is_shown_with_its_links(lab, caller):
    client, server = lab.client, lab.oss1
    client.run(f"rdmasock peer add oss {server.address}")
    caller.reach(server, STREAMS[0], server.address)
    await_paths(client, "oss", "up", "up")
    for name in STREAMS[1:]:
        caller.reach(server, name, server.address)
    # New streams start on one path and move soon after, which would come between two listings.
    await_spread(client, len(STREAMS))
    paths, table = await_paths(client, "oss", "up", "up"), client.run("rdmasock peer show oss")
    for rail, (local, remote) in enumerate(zip(client.addresses, server.addresses, strict=True)):
        links = established(client, path_local=local, path_remote=remote)
        has(paths[rail], address=server.address, interface=f"eth{rail}", local=local, remote=remote)
        has(paths[rail], links=len(links), losses=0)
        has(links[0], device=f"{lab.driver}{rail}", remote_address=server.address)
        assert re.search(rf"eth{rail} +{local} +{remote} +up +{len(links)} ", table), table
        assert f"{lab.driver}{rail},{local}>{remote}" in client.run("rdmasock sockets")
    assert samples(client, "path_links") == [path["links"] for path in paths]
    client.run("rdmasock metrics | promtool check metrics")
    findings = json.loads(client.run("rdmasock doctor oss --json"))
    assert [it["status"] for it in findings if it["check"] == "path"] == ["ok", "ok"], findings


def a_cut_cable_is_reported_until_it_is_mended(lab, caller):
    client, server, watch = lab.client, lab.oss1, monitor(lab.client)
    local, remote = client.addresses[1], server.addresses[1]
    moving = len(established(client, path_local=local))
    has(peer(client, "oss"), path_losses=0, resumptions=0)
    server.cut(1)
    try:
        _, lost = await_paths(client, "oss", "up", "down")
        for name in STREAMS:
            caller.expect(True, "echo", name)
        has(peer(client, "oss"), state="up", losses=0, path_losses=1, resumptions=moving)
        assert "up,path-down" in client.run("rdmasock")
        assert samples(client, "path_down") == samples(client, "path_losses") == [0, 1]
        assert samples(client, "path_links") == [len(STREAMS), 0]
        assert f"on eth1 to {remote} is down: " in problems(client, "oss", "warning")["path"]
        print(client.run("rdmasock; rdmasock peer show; rdmasock sockets; rdmasock doctor"))
    finally:
        server.mend(1)

    await_paths(client, "oss", "up", "up")
    wait_until(lambda: len(events(watch)) >= 2, "the events")
    down, up = events(watch)
    ends = {"peer": "oss", "address": server.address, "path_local": local, "path_remote": remote}
    has(down, event="path-down", **ends)
    has(up, event="path-up", **ends)
    assert down["cause"] and lost["cause"], (down, lost)
    assert samples(client, "path_up") == [1, 1]
    assert samples(client, "peer_path_losses_total") == [1]
    assert samples(client, "peer_resumptions_total") == [moving]
    assert "path" not in problems(client, "oss", "warning")


def doctor_names_a_path_that_the_server_refuses(lab, caller):
    client, server = lab.client, lab.oss2
    server.run(f"rdmasock access set --allow {client.address}")
    client.run(f"rdmasock peer add strict {server.address}")
    caller.reach(server, "strict", server.address)
    said = wait_until(lambda: problems(client, "strict", "warning").get("path"), "a refusal", 20)
    assert f"on eth1 to {server.addresses[1]} is refused by the server" in said, said
    has(await_paths(client, "strict", "up", "unknown")[1], cause="refused", links=0)


def doctor_only_warns_if_the_routes_rail_is_cut(lab, _):
    lab.oss1.cut(0)
    await_paths(lab.client, "oss", "down", "up")
    assert problems(lab.client, "oss") == {}
    assert problems(lab.client, "oss", "warning").keys() == {"path", "route"}
