# SPDX-License-Identifier: GPL-2.0
"""A bad network causes no failover, and a broken one no hang and no wrong byte."""

import contextlib
import re
import time

from helpers.administration import firewall, has, peer, run_checks
from helpers.common import PORT, python, rdma_counters
from helpers.links import await_data, load
from helpers.puppets import Puppet, serve

MIB = 1 << 20
SHORT_CUT_MS = 1500
NETEM = "root netem limit 100000"


def scenario(lab):
    caller = Puppet(lab.client)
    serve(lab.oss1, lab.oss2)
    checks = [
        loss_reordering_and_delay_cause_no_failover,
        a_cut_shorter_than_the_death_timeout_causes_no_failover,
        both_ends_notice_a_cut_in_either_direction,
    ]
    run_checks(checks, lab, caller)


@contextlib.contextmanager
def netem(nodes, faults):
    for node in nodes:
        node.run(f"tc qdisc change dev {node.interface} {NETEM} {faults}")
    try:
        yield
    finally:
        for node in nodes:
            node.run(f"tc qdisc change dev {node.interface} {NETEM}")


def loss_reordering_and_delay_cause_no_failover(lab, caller):
    ends = client, server = lab.client, lab.oss1

    def disorder():
        return [rdma_counters(node, "out_of_seq_request")[0] for node in ends]

    # rxe fails a queue pair that sends while a discipline is added or deleted, so this one stays.
    for node in ends:
        node.run(f"tc qdisc add dev {node.interface} {NETEM}")
    caller.reach(server, "lossy", server.address)
    # With no loss, only reordering can put a packet out of sequence.
    for faults in "delay 50ms reorder 1%", "loss 1% delay 50ms reorder 1%":
        before, start, size = disorder(), time.monotonic(), 0
        with netem(ends, faults):
            while any(now < then + 3 for now, then in zip(disorder(), before, strict=True)):
                caller.expect(True, "echo", "lossy", MIB // 2)
                size += MIB // 2
                assert size < 20 * MIB, "no packet is out of sequence"
        print(f"{faults}: {size >> 10} KiB echoed in {time.monotonic() - start:.1f} s")
    has(peer(client, server.address), links=1, losses=0)
    caller.close("lossy")


def cut_briefly(*nodes):
    """The kernel ends the cut, so a slow guest cannot lengthen it."""
    protocols = f"type inet_proto; flags timeout; elements = {{ udp timeout {SHORT_CUT_MS}ms }}"
    chain = "type filter hook input priority 0; meta l4proto @lost counter drop"
    command = f"""set -e
        nft 'table inet cut {{ set lost {{ {protocols}; }}; chain input {{ {chain}; }}; }}'
        sleep {SHORT_CUT_MS / 1000}
        nft list table inet cut
        nft delete table inet cut"""
    for job in [node.start(command) for node in nodes]:
        assert re.search(r"packets [1-9]", job.wait()), job.stdout


def a_cut_shorter_than_the_death_timeout_causes_no_failover(lab, caller):
    client, servers = lab.client, {"busy": lab.oss1, "idle": lab.oss2}
    for name, server in servers.items():
        caller.reach(server, name, server.address)
    streaming = load(client, caller, "busy")
    for deaf in [client], servers.values():
        cut_briefly(*deaf)
        # An answer ends this silence, which would otherwise add to the next.
        caller.expect(True, "echo", "idle")
        await_data(client)
    caller.stop()
    assert streaming() is True
    for server in servers.values():
        has(peer(client, server.address), links=1, losses=0)
    caller.close(*servers)


def both_ends_notice_a_cut_in_either_direction(lab, caller):
    client, deaf, unheard = lab.client, lab.oss1, lab.oss2
    servers = {node: node.start(watch_one_link(node)) for node in (deaf, unheard)}
    for node, server in servers.items():
        server.wait_for("listening")
        caller.reach(node, node.name, node.address, PORT + 1)
    with firewall(deaf, "drop"), firewall(client, f"ip saddr {unheard.address} drop"):
        cut = time.monotonic()
        caller.expect(["ETIMEDOUT"] * 2, "read_all", [node.name for node in servers])
        print(f"the client noticed both cuts in {time.monotonic() - cut:.1f} s")
        # The client's disconnect gets through to one server, and races its unanswered sends.
        for node, errors in (unheard, ("ECONNRESET", "ETIMEDOUT")), (deaf, ("ETIMEDOUT",)):
            line = servers[node].wait_for("ended")
            print(f"{node.name} {line.text} after {line.time - cut:.1f} s")
            assert line.text.endswith(errors), line
    for node in servers:
        caller.reach(node, node.name, node.address)
        caller.close(node.name)


def watch_one_link(node):
    return python(f"""
        from puppet import outcome
        listener = rsock.listen(port={PORT + 1})
        rsock.say("listening")
        sock = listener.accept()[0]
        sock.sendall(b"{node.name}")
        rsock.say("ended with", outcome(sock.recv, 1))
    """)
