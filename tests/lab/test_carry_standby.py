# SPDX-License-Identifier: GPL-2.0
"""With `--await-standby`, a client that sleeps between its tries meets one error and no sleep."""

import time

from helpers.administration import run_checks
from helpers.carrying import MIB, add_rule, await_ends, request_puppet, travels
from helpers.common import PORT

NATIVE, RELAYED = f"oss --port {PORT} --await-standby", f"oss --port {PORT} --dialect beegfs"
# Each is longer than the client waits for a connect.
NO_VIP = NO_SERVICE = 5.5
# Far less than the client's sleep. It leaves room for a slow emulator.
RESUMED_WITHIN = 3


class Cluster:
    def __init__(self, lab):
        self.lab, self.client = lab, lab.client
        self.holder, self.standby = lab.oss2, lab.oss1
        self.caller, self.clock = request_puppet(self.client), self.client.clock()
        self.service = None

    def serve(self, node, service, rule):
        if rule == NATIVE:
            add_rule(node, rule=rule)
        transports = ["tcp"] if rule == NATIVE else ["rdma", "tcp"]
        outcome, when = service.timed("answer", PORT, transports)
        assert outcome is None, outcome
        return node.clock().from_monotonic(when)

    def lose_server(self, rule, names):
        """Leaves these connections waiting for a standby."""
        for node in self.holder, self.standby:
            if not node.powered:
                node.power_on()
        self.lab.move_vip(self.holder)
        self.serve(self.holder, request_puppet(self.holder), rule)
        self.service = request_puppet(self.standby)
        self.client.run(f"rdmasock carry del oss; rdmasock carry add {rule}")
        for name in names:
            self.caller.expect(None, "dial", name, self.lab.vip, PORT)
        await_ends(self.client, len(names), transport="rdma")
        self.holder.power_off()
        await_ends(self.client, len(names), reason="resetting")


def fail_over(cluster, rule, announce):
    caller = cluster.caller
    cluster.lose_server(rule, ["busy", "idle"])
    asking = caller.begin("timed", "persist", "busy", 100)
    time.sleep(NO_VIP)
    cluster.lab.move_vip(cluster.standby, announce)
    time.sleep(NO_SERVICE)
    serving = cluster.serve(cluster.standby, cluster.service, rule)
    errors, when = asking()
    stall = cluster.clock.from_monotonic(when) - serving
    print(f"  had its reply {stall:.2f} s after the standby served")
    assert errors == ["ECONNRESET"] and stall < RESUMED_WITHIN, errors
    caller.expect("ECONNRESET", "read", "idle")
    await_ends(cluster.client, 1, transport="rdma")
    with travels(cluster.client, "rdma", 2 * MIB):
        caller.expect(True, "ask", "busy", [MIB])
    caller.close("busy", "idle")
    await_ends(cluster.client, 0)
    cluster.standby.power_off()


def a_carried_connection_waits_for_the_standby(cluster):
    fail_over(cluster, NATIVE, announce=False)


def a_relayed_connection_waits_for_the_standby(cluster):
    fail_over(cluster, RELAYED, announce=True)


def the_wait_ends_with_its_rule(cluster):
    cluster.lose_server(NATIVE, ["call"])
    started = time.monotonic()
    cluster.client.run("rdmasock carry del oss")
    cluster.caller.expect("ECONNRESET", "read", "call")
    assert time.monotonic() - started < 20, "it waited for connect_ms"
    cluster.caller.close("call")


def the_wait_ends_though_no_standby_comes(cluster):
    cluster.client.run("rmmod rdmasock && modprobe rdmasock connect_ms=4000")
    cluster.lose_server(RELAYED, ["call"])
    cluster.caller.expect("ECONNRESET", "read", "call")
    cluster.caller.close("call")
    assert not cluster.client.run(f"ss -Htn dst {cluster.lab.vip}"), "a probe is left"


CHECKS = (
    a_carried_connection_waits_for_the_standby,
    a_relayed_connection_waits_for_the_standby,
    the_wait_ends_with_its_rule,
    the_wait_ends_though_no_standby_comes,
)


def scenario(lab):
    run_checks(CHECKS, Cluster(lab))
