# SPDX-License-Identifier: GPL-2.0
"""A carried connection is reset when its server dies or moves, and a connect finds the standby."""

import time

from helpers.administration import run_checks
from helpers.carrying import add_rule, await_carried, echoes, serve_tcp, tcp_puppet
from helpers.common import PORT

# TCP's own pauses between two tries of a connect are a second or more. These leave room for a slow
# emulator; `make bench` has the figures.
NOTICED_WITHIN = 10
FOUND_WITHIN = 0.9
# Longer than the three seconds after which TCP gives up an address that nobody has.
OUTAGE = 5.2


class Cluster:
    def __init__(self, lab):
        self.lab, self.client = lab, lab.client
        self.holder, self.standby = lab.oss2, lab.oss1
        self.caller = tcp_puppet(self.client)
        self.servers = {node: serve_tcp(node) for node in (self.holder, self.standby)}
        add_rule(*lab.nodes)
        self.clock = self.client.clock()

    def begin(self, *order):
        """Returns a function that gives the order's outcome, and the host's time of it."""
        answer = self.caller.begin("timed", *order)

        def finish():
            outcome, when = answer()
            return outcome, self.clock.from_monotonic(when)

        return finish

    def connect(self):
        self.caller.reach(self.holder, "call", self.lab.vip)
        await_carried(self.client)

    def reconnect(self):
        self.caller.close("call")
        return self.begin("connect", "call", self.lab.vip, PORT)

    def check_found(self, connecting, serving):
        greeting, when = connecting()
        print(f"  connected {when - serving:.2f} s after the standby served")
        assert greeting == self.standby.name and when - serving < FOUND_WITHIN, greeting
        await_carried(self.client)
        echoes(self.client, self.caller, "call", "rdma")
        self.caller.close("call")
        self.holder, self.standby = self.standby, self.holder

    def kill_holder(self):
        reading = self.begin("read", "call")
        cut = self.holder.power_off()
        outcome, when = reading()
        print(f"  reset {when - cut:.2f} s after the cut")
        assert outcome == "ECONNRESET" and when - cut < NOTICED_WITHIN, outcome

    def revive_standby(self, serving=True):
        self.standby.power_on()
        add_rule(self.standby)
        self.servers[self.standby] = (serve_tcp if serving else tcp_puppet)(self.standby)


def a_closed_port_is_refused_at_once(cluster):
    add_rule(cluster.client, rule=f"closed --port {PORT + 1}")
    cluster.connect()
    started = time.monotonic()
    cluster.caller.expect("ECONNREFUSED", "connect", "closed", cluster.lab.vip, PORT + 1)
    assert time.monotonic() - started < NOTICED_WITHIN
    cluster.caller.close("call", "closed")


def a_move_between_live_servers_resets_at_once(cluster):
    cluster.connect()
    reading = cluster.begin("read", "call")
    moved = cluster.lab.move_vip(cluster.standby)
    outcome, when = reading()
    print(f"  reset {when - moved:.2f} s after the announcement")
    assert outcome == "ECONNRESET" and when - moved < FOUND_WITHIN, outcome
    started = time.monotonic()
    cluster.check_found(cluster.reconnect(), started)


def a_connect_waits_for_an_announced_move(cluster):
    cluster.connect()
    cluster.kill_holder()
    connecting = cluster.reconnect()
    time.sleep(OUTAGE)
    cluster.check_found(connecting, cluster.lab.move_vip(cluster.standby))
    cluster.revive_standby()


def a_connect_finds_a_move_that_is_not_announced(cluster):
    cluster.connect()
    cluster.kill_holder()
    connecting = cluster.reconnect()
    time.sleep(OUTAGE)
    cluster.check_found(connecting, cluster.lab.move_vip(cluster.standby, announce=False))
    cluster.revive_standby(serving=False)


def a_connect_waits_for_a_service_that_starts_after_its_vip(cluster):
    cluster.connect()
    cluster.kill_holder()
    connecting = cluster.reconnect()
    cluster.lab.move_vip(cluster.standby)
    time.sleep(OUTAGE)
    clock = cluster.standby.clock()
    outcome, serving = cluster.servers[cluster.standby].timed("serve", cluster.standby.name, PORT)
    assert outcome is None
    cluster.check_found(connecting, clock.from_monotonic(serving))


CHECKS = (
    a_closed_port_is_refused_at_once,
    a_move_between_live_servers_resets_at_once,
    a_connect_waits_for_an_announced_move,
    a_connect_finds_a_move_that_is_not_announced,
    a_connect_waits_for_a_service_that_starts_after_its_vip,
)


def scenario(lab):
    run_checks(CHECKS, Cluster(lab))
