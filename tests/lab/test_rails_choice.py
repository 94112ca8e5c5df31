# SPDX-License-Identifier: GPL-2.0
"""Which paths are used: the setting, the allow-list, speeds, and two rails in one subnet."""

from contextlib import contextmanager

from helpers.administration import await_path, peer, run_checks
from helpers.common import PORT, reload, wait_until
from helpers.puppets import Puppet
from helpers.rails import Duplex, await_links, await_spread, endings

RAILS = 2
STREAMS = 4


@contextmanager
def named_peer(lab, options=""):
    lab.client.run(f"rdmasock peer add oss {lab.vip} {options}")
    try:
        yield
    finally:
        lab.client.run("rdmasock peer del oss")


def paths(lab):
    return {(it["local"], it["remote"]): it for it in peer(lab.client, "oss")["paths"]}


def with_rails_off_a_stream_ends_with_its_port(lab):
    with named_peer(lab, "--rails off"), Duplex(lab, STREAMS) as traffic:
        await_links(lab.client, STREAMS, 0)
        lab.client.cut(0, carrier=True)
        wait_until(lambda: len(endings(traffic.client)) == STREAMS, "every stream to end")
        assert {line.text for line in endings(traffic.client)} == {"ended by ENETDOWN"}
    lab.client.mend(0)
    await_path(lab.client, lab.vip)


def a_list_confines_the_links_and_can_change_under_them(lab):
    with named_peer(lab, "--rails eth1"), Duplex(lab, STREAMS) as traffic:
        await_links(lab.client, 0, STREAMS)
        lab.client.run("rdmasock peer set oss --rails eth0")
        await_links(lab.client, STREAMS, 0)
        lab.client.run("rdmasock peer set oss --rails off && rdmasock peer set oss --rails auto")
        await_spread(lab.client, STREAMS)
        traffic.roll_call()


def the_allow_list_applies_on_every_path(lab):
    second = lab.client.addresses[1], lab.oss2.addresses[1]
    lab.oss2.run("rdmasock access set --allow 192.0.2.0/24")
    reload(lab.client)
    with named_peer(lab), Duplex(lab, STREAMS) as traffic:
        wait_until(lambda: paths(lab).get(second, {}).get("cause"), "the path to be refused")
        assert paths(lab)[second]["state"] == "unknown"
        await_links(lab.client, STREAMS, 0)
        lab.oss2.run("rdmasock access set --allow 192.0.2.0/24,203.0.113.0/24")
        await_spread(lab.client, STREAMS)
        traffic.roll_call()


def a_faster_rail_gets_more_links(lab):
    def set_speeds(*speeds):
        for node in lab.client, lab.oss2:
            for rail, speed in enumerate(speeds):
                node.run(f"ethtool -s eth{rail} speed {speed} duplex full autoneg off")
            # A real port changes its speed only with a loss of its carrier.
            reload(node)

    set_speeds(10000, 40000)
    with named_peer(lab), Duplex(lab, 5) as traffic:
        await_links(lab.client, 1, 4)
        assert sorted(path["speed_mbps"] for path in paths(lab).values()) == [10000, 40000]
        traffic.roll_call()
    set_speeds(10000, 10000)


def join_the_subnets(lab):
    """The second rail gets addresses in the first one's subnet. Its hub is still its own."""
    for node in lab.client, lab.oss2:
        host = int(node.address.rpartition(".")[2]) + 10
        node.run(f"ip -4 address flush dev eth1; ip address add 192.0.2.{host}/24 dev eth1")
        reload(node)


def both_rails_may_be_in_one_subnet(lab):
    join_the_subnets(lab)
    with named_peer(lab), Duplex(lab, STREAMS) as traffic:
        for rail, carrier in (0, True), (1, False):
            await_spread(lab.client, STREAMS)
            lab.client.cut(rail, carrier)
            await_links(lab.client, *(STREAMS * (it != rail) for it in range(RAILS)))
            traffic.roll_call()
            lab.client.mend(rail)
        proven = {ends for ends, path in paths(lab).items() if path["state"] != "unknown"}
        assert proven == {("192.0.2.10", lab.vip), ("192.0.2.20", "192.0.2.22")}, paths(lab)
        assert len(paths(lab)) == 4


def beegfs_connections_are_spread_over_the_local_ports(lab):
    # Each rail has its own hub, so both local ports reach only an address that is on both rails.
    lab.oss2.run(f"ip address add {lab.vip}/32 dev eth1")
    await_links(lab.client, 0, 0)
    server, caller = Puppet(lab.oss2), Puppet(lab.client)
    server.choose(f"listener {PORT}", {"dialect": "beegfs"})
    server.expect(None, "serve", "oss2", PORT, "0.0.0.0")
    with named_peer(lab, "--dialect beegfs"):
        names = [f"caller{number}" for number in range(6)]
        caller.expect(["oss2"] * 6, "connect_all", names, lab.vip, PORT)
        await_links(lab.client, 3, 3)
        lab.client.cut(1)
        await_links(lab.client, 3, 0)
        assert peer(lab.client, "oss")["losses"] == 0
        caller.expect(["oss2"] * 2, "connect_all", ["late0", "late1"], lab.vip, PORT)
        await_links(lab.client, 5, 0)
    lab.client.mend(1)


def scenario(lab):
    checks = [
        with_rails_off_a_stream_ends_with_its_port,
        a_list_confines_the_links_and_can_change_under_them,
        the_allow_list_applies_on_every_path,
        a_faster_rail_gets_more_links,
        both_rails_may_be_in_one_subnet,
        beegfs_connections_are_spread_over_the_local_ports,
    ]
    run_checks(checks, lab)
