# SPDX-License-Identifier: GPL-2.0
"""A node or a server's process ends and comes back, and no stream goes on across that."""

import contextlib
import re
import time

from helpers.administration import firewall, has, peer
from helpers.common import PORT, program, wait_until
from helpers.links import established, queue_pairs
from helpers.puppets import Puppet, serve
from helpers.tracing import TRACING, attempts, start_trace, stop_trace
from rdmalab import NodeDown

STALE_CONNECTION = "REJECTED (8) status=10"
OLD_BYTES = 1000


def scenario(lab):
    client, steady, rebooting = lab.client, lab.oss1, lab.oss2
    caller = Puppet(client)
    serve(steady, rebooting)
    # These are each node's first queue pairs, so a reboot brings their numbers back.
    for server in steady, rebooting:
        # The links must outlive a reboot, however slow. Their other ends take this over.
        client.run(f"rdmasock peer add {server.name} {server.address} --death-timeout 2min")
        caller.reach(server, server.name, server.address)
    a_connect_gets_past_a_rebooted_servers_old_link(lab, caller, rebooting)
    a_rebooted_client_gets_past_its_old_link(lab, caller, steady)
    a_killed_server_ends_its_streams_as_on_tcp(lab, steady)


def a_connect_gets_past_a_rebooted_servers_old_link(lab, caller, server):
    client = lab.client
    (old,) = queue_pairs(server)
    server.power_off()
    caller.expect(None, "send", server.name, OLD_BYTES)
    server.power_on()
    (listener,) = serve(server)
    assert established(client, peer=server.name, send_queue=OLD_BYTES)

    first, _ = reach_at_the_second_attempt(client, caller, server)
    # The client's own connection manager rejects the reply, and tells nobody.
    assert first.answer is None, first
    assert [it["lqpn"] for it in queue_pairs(server)] == [old["lqpn"] + 1], old
    caller.expect("ECONNRESET", "read", server.name)
    listener.expect(1, "accepted")


def a_rebooted_client_gets_past_its_old_link(lab, caller, server):
    client = lab.client
    (old,) = queue_pairs(server)
    # The rule goes with the power, so there is nothing to clean up.
    with contextlib.suppress(NodeDown), firewall(client, "drop"):
        caller.expect(None, "send", server.name, OLD_BYTES)
        wait_until(lambda: established(server, send_queue=OLD_BYTES), "an echo in flight")
        client.power_off()
    client.power_on()
    caller = Puppet(client)
    assert established(server, send_queue=OLD_BYTES)

    client.run(f"echo 1 >{TRACING}/events/rdma_cma/cm_qp_create/enable")
    first, trace = reach_at_the_second_attempt(client, caller, server)
    # A connection manager that is built in has its old ids too, so the request looks like a repeat.
    assert first.answer == STALE_CONNECTION or (lab.debug and first.answer is None), first
    # While an attempt is unanswered, probes take the numbers that follow its own.
    stale, new = map(int, re.findall(rf"cm_qp_create: .* dst=\S+:{PORT} .* qp_num=(\d+)", trace))
    assert stale == old["rqpn"], old
    assert [it["lqpn"] for it in queue_pairs(client)] == [new]
    wait_until(lambda: len(established(server)) == 1, "the server to drop the old link")


def reach_at_the_second_attempt(client, caller, server):
    """Returns the first attempt, and the trace."""
    start_trace(client)
    caller.reach(server, "new", server.address)
    # An old byte would come ahead of the greeting, or of this echo.
    caller.expect(True, "echo", "new", 100_000)
    trace = stop_trace(client)
    first, second = attempts(trace)
    assert first.requested and second.connected, (first, second)
    took = second.end - first.start
    print(
        f"{server.name} reached in {took:.2f} s; the first attempt got {first.answer or 'silence'}"
    )
    return first, trace


def a_killed_server_ends_its_streams_as_on_tcp(lab, server):
    losses = peer(lab.client, server.address)["losses"]
    victim = server.start("exec " + program("killed_server", "serve", server.address, PORT + 1))
    victim.wait_for("listening")
    callers = lab.client.start(program("killed_server", "call", server.address, PORT + 1))
    victim.wait_for("ready")
    callers.wait_for("ready")
    killed = time.monotonic()
    victim.kill()
    woken = callers.wait_for("woken")
    print(f"a killed server's blocked writers woke after {woken.time - killed:.2f} s")
    callers.wait()
    has(peer(lab.client, server.address), state="up", losses=losses)
