# SPDX-License-Identifier: GPL-2.0
"""A carried connection goes on over TCP when only RDMA falls silent, and is carried again later."""

import time

from helpers.administration import firewall, run_checks
from helpers.carrying import add_rule, await_carried, await_ends, counter, echoes
from helpers.common import PORT, program
from helpers.puppets import Puppet

SOURCE = PORT + 1
RULE = f"echo --port {PORT} --port {SOURCE}"
# RoCE's port, and the one that carrying has on iWARP.
SILENCE = ("udp dport 4791 drop", "tcp dport 259 drop", "tcp sport 259 drop")
# More than the heartbeat takes to end a link, and less than a send's retries do.
STALL = 3.5
# A client that still hears its server may have to wait for those retries.
STALL_WHILE_HEARD = 6
# Long enough for the client to ask by the wire, and less than the death timeout.
PAUSE = 1.5


class Pair:
    def __init__(self, lab):
        self.lab, self.client, self.server = lab, lab.client, lab.oss2
        self.caller = Puppet(self.client, command=program("flow_puppet"))
        service = Puppet(self.server, command=program("flow_puppet"))
        add_rule(self.client, self.server, rule=RULE)
        service.expect(None, "serve", self.server.name, PORT)
        service.expect(None, "source", SOURCE)

    def connect(self, *names):
        for name in names:
            self.caller.reach(self.server, name, self.lab.vip)

    def start(self, **orders):
        self.caller.resume()
        return {name: self.caller.begin(order, name) for name, order in orders.items()}

    def stop(self, flows, limit):
        self.caller.stop()
        stalls = {name: answer() for name, answer in flows.items()}
        assert all(isinstance(stall, float) for stall in stalls.values()), stalls
        print("  stalls:", ", ".join(f"{name} {stall:.2f} s" for name, stall in stalls.items()))
        assert max(stalls.values()) < limit

    def close(self, *names):
        self.caller.close(*names)
        for node in self.client, self.server:
            await_ends(node, 0)

    def change_rule(self, node, options):
        node.run(f"rdmasock carry del echo && rdmasock carry add {RULE} {options}")


def survive_silence(pair, deaf, limit):
    client, server, caller = pair.client, pair.server, pair.caller
    pair.connect("busy", "idle")
    caller.expect(None, "subscribe", "feed", pair.lab.vip, SOURCE)
    flows = pair.start(busy="converse", feed="download")
    await_carried(client, server, count=3)
    with firewall(deaf, *SILENCE):
        time.sleep(STALL)
        pair.stop(flows, limit)
        for node, first in (client, "unreachable"), (server, "released"):
            # The second is for an end that the other's disconnect has reached.
            reasons = [end.get("reason") for end in await_ends(node, 3, transport="tcp")]
            assert set(reasons) <= {first, "link-failed"}, reasons
        caller.expect(True, "echo", "idle")
        flows = pair.start(busy="converse", feed="download")
    mended = time.monotonic()
    await_carried(client, server, count=3)
    print(f"  carried again {time.monotonic() - mended:.1f} s after the mend")
    pair.stop(flows, STALL)
    caller.close("feed")
    echoes(client, caller, "idle", "rdma")
    assert counter(client, "resets") == 0
    pair.close("busy", "idle")


def tcp_goes_on_when_the_server_hears_no_rdma(pair):
    survive_silence(pair, pair.server, STALL_WHILE_HEARD)


def tcp_goes_on_when_the_client_hears_no_rdma(pair):
    survive_silence(pair, pair.client, STALL)


def tcp_goes_on_when_one_link_stalls_and_another_answers(pair):
    if pair.lab.driver != "rxe":
        return
    pair.connect("busy", "idle")
    await_carried(pair.client, pair.server, count=2)
    with firewall(pair.server, "udp dport 4791 meta length > 1000 drop"):
        started = time.monotonic()
        pair.caller.expect(True, "echo", "busy", 8192)
        print(f"  stall: {(stall := time.monotonic() - started):.2f} s")
        assert stall < STALL_WHILE_HEARD
    pair.close("busy", "idle")


def a_pause_of_the_server_is_no_loss(pair):
    pair.connect("idle")
    await_carried(pair.client, pair.server)
    links = counter(pair.client, "carried")
    pair.server.freeze()
    time.sleep(PAUSE)
    pair.server.thaw()
    await_carried(pair.client, pair.server)
    time.sleep(1)
    echoes(pair.client, pair.caller, "idle", "rdma")
    print(f"  new links: {counter(pair.client, 'carried') - links}")
    pair.close("idle")


def a_reset_by_the_wire_does_not_end_the_wait_for_a_standby(pair):
    pair.change_rule(pair.client, "--await-standby")
    pair.connect("call")
    await_carried(pair.client, pair.server)
    with firewall(pair.server, *SILENCE, f"tcp dport {PORT} reject with tcp reset"):
        await_ends(pair.client, 1, reason="resetting")
    pair.caller.expect("ECONNRESET", "read", "call")
    pair.close("call")


def a_connection_that_requires_rdma_is_reset(pair):
    pair.change_rule(pair.client, "")
    pair.change_rule(pair.server, "--require")
    pair.connect("call")
    await_carried(pair.client, pair.server)
    with firewall(pair.server, *SILENCE):
        started = time.monotonic()
        pair.caller.expect("ECONNRESET", "read", "call")
        print(f"  reset after {(waited := time.monotonic() - started):.2f} s")
        assert waited < STALL


CHECKS = (
    tcp_goes_on_when_the_server_hears_no_rdma,
    tcp_goes_on_when_the_client_hears_no_rdma,
    tcp_goes_on_when_one_link_stalls_and_another_answers,
    a_pause_of_the_server_is_no_loss,
    a_reset_by_the_wire_does_not_end_the_wait_for_a_standby,
    a_connection_that_requires_rdma_is_reset,
)


def scenario(lab):
    run_checks(CHECKS, Pair(lab))
