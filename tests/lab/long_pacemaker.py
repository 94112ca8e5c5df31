# SPDX-License-Identifier: GPL-2.0
"""Traffic follows a VIP that Pacemaker moves off a crashed server, and back after a drain."""

import time
from contextlib import suppress

from helpers.checked_traffic import Traffic
from helpers.cluster import (
    CONFIGURATION,
    await_members,
    configure_corosync,
    install_agent,
    told_of_drain,
)
from helpers.common import events, monitor, wait_until
from rdmalab import NodeDown

SOCKETS = 8
PATIENCE = 600
# Corosync's default, and one that a slow kernel's pauses do not outlast.
TOKEN_MS, DEBUG_TOKEN_MS = 3000, 15000


class Member:
    """A server's cluster daemons, from one power-on."""

    def __init__(self, lab, node):
        self.node = node
        install_agent(node)
        configure_corosync(node, DEBUG_TOKEN_MS if lab.debug else TOKEN_MS)
        self.addresses = node.start("ip -oneline -4 monitor address")
        self.corosync = node.start("mkdir -p /run/resource-agents && exec corosync -f")
        self.corosync.wait_for("ready to provide service", PATIENCE)
        self.pacemaker = node.start("exec pacemakerd")

    def load_cib(self):
        cib = (CONFIGURATION / "cib.xml").read_text()
        self.node.write("/run/cib.xml", cib.replace("@INTERFACE@", self.node.interface))
        await_members(self.node, PATIENCE)
        self.node.run("cibadmin --replace --scope configuration --xml-file /run/cib.xml", PATIENCE)

    def await_idle(self):
        """Pacemaker has no action under way, so the whole group has started."""
        self.node.run(f"crm_resource --wait --timeout {PATIENCE}s", PATIENCE)

    def print_log(self):
        if self.node.powered:
            log = self.node.run("tail -n 60 /var/log/pacemaker/pacemaker.log", check=False)
            print(f"--- {self.node}\n{self.corosync.stderr}{self.pacemaker.stderr}{log}")


class Client:
    """The traffic, and what its node knows of the VIP."""

    def __init__(self, lab, traffic):
        self.traffic = traffic
        self.monitor = monitor(lab.client)
        self.neighbours = lab.client.start("ip -4 monitor neigh")
        self.clock = lab.client.clock()
        self.vip, self.interface = lab.vip, lab.client.interface
        traffic.call(SOCKETS)
        traffic.call_roll()
        self.totals = traffic.await_all(lab.oss2, SOCKETS, PATIENCE)

    def follow(self, member, lost, moments):
        """Every socket must fail, and then be answered by the member, which is to get the VIP."""
        server, before = member.node, self.totals
        self.traffic.call_roll()
        added = member.addresses.wait_for(f"inet {self.vip}/", PATIENCE).time
        self.totals = self.traffic.await_all(server, SOCKETS, PATIENCE)
        errors = self.totals.link_errors - before.link_errors
        assert errors.total() >= SOCKETS, f"a socket changed servers with no error: {errors}"
        assert errors.keys() <= {"ETIMEDOUT", "ECONNRESET"}, errors

        down, cause = self.event("down", lost)
        up, _ = self.event("up", down)
        learnt = self.neighbours.wait_for(
            f"{self.vip} dev {self.interface} lladdr {server.mac}"
        ).time
        moments = moments() | {
            f"cluster    IPaddr2 adds the VIP on {server}": added,
            f"network    the client has the hardware address of {server}": learnt,
            f"transport  the peer is down ({cause})": down,
            "transport  the first socket has reconnected": up,
            f"transport  {server} has answered all {SOCKETS} sockets": self.totals.time,
        }
        for what, when in sorted(moments.items(), key=lambda moment: moment[1]):
            print(f"  {when - lost:7.2f} s  {what}")
        print(f"  The cluster took {added - lost:.2f} s", end=", ")
        print(f"and the transport {self.totals.time - added:.2f} s more. Errors: {dict(errors)}")

    def event(self, kind, after):
        """The time and cause of the peer's first such event."""

        def find():
            for event in events(self.monitor):
                when = self.clock.from_monotonic(event["time_ns"] / 1e9)
                if event["event"] == kind and when > after:
                    return when, event.get("reason")
            return None

        return wait_until(find, f"the event {kind!r}")


def a_crash_moves_the_traffic_to_the_standby(lab, client, standby):
    print("Failover")
    crashed = time.monotonic()
    with suppress(NodeDown):
        lab.oss2.run("echo b >/proc/sysrq-trigger")
    assert not lab.oss2.powered

    def moments():
        return {
            "           oss2 crashes": crashed,
            "cluster    Corosync gives oss2 up": standby.corosync.wait_for("Members left").time,
        }

    client.follow(standby, crashed, moments)


def the_traffic_returns_with_the_server(lab, client, standby, returned):
    print("Failback")
    removed = standby.addresses.wait_for("Deleted", PATIENCE).time

    def moments():
        told = told_of_drain(client.monitor, client.clock, since=0)
        assert told < removed, "the drain came too late"
        return {
            "transport  the client is told of the drain": told,
            "cluster    IPaddr2 takes the VIP from oss1": removed,
        }

    client.follow(returned, removed, moments)
    assert lab.vip not in lab.oss1.run(f"ip address show dev {lab.oss1.interface}")


def scenario(lab):
    lab.drop_vip()
    traffic = Traffic(lab)
    traffic.serve(lab.oss1, lab.oss2)
    members = [Member(lab, node) for node in (lab.oss1, lab.oss2)]
    standby, first = members
    try:
        first.load_cib()
        first.addresses.wait_for(f"inet {lab.vip}/", PATIENCE)
        first.await_idle()
        client = Client(lab, traffic)
        a_crash_moves_the_traffic_to_the_standby(lab, client, standby)

        # Were oss2 back before the drain's resource has started, there would be none to stop.
        standby.await_idle()
        lab.oss2.power_on()
        traffic.serve(lab.oss2)
        members[1] = Member(lab, lab.oss2)
        the_traffic_returns_with_the_server(lab, client, *members)
    except Exception:
        for member in members:
            member.print_log()
        raise
    traffic.check()
    print(f"Verified {client.totals.verified >> 20} MiB in {client.totals.exchanges} exchanges")
