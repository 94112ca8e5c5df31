# SPDX-License-Identifier: GPL-2.0
"""TCP connections move to RDMA when both ends have a rule, are plain TCP otherwise, and go back."""

import time

from helpers import regions
from helpers.administration import has, run_checks
from helpers.carrying import (
    MIB,
    add_rule,
    await_carried,
    await_ends,
    counter,
    delete_rule,
    echoes,
    ends,
    serve_tcp,
    tcp_puppet,
)
from helpers.common import PORT, RoceMeter, events, monitor, query, wait_until
from helpers.links import queue_pairs

OTHER_PORT = PORT + 1
LOAD = "insmod /opt/rdmasock/rdmasock.ko"
CLOSES = "sock.sendall(b'last')\nsock.close()"
READS = "assert sock.recv(9) == b'last' and sock.recv(9) == b''"
# For longer than either end waits for a link.
OUTLIVES = f"{READS}\ntime.sleep(7)\nsock.shutdown(1)"
WRITES_LATE = f"{READS}\ntime.sleep(2)\nsock.send(b'late')"


class Pair:
    def __init__(self, lab):
        self.lab, self.client, self.server = lab, lab.client, lab.oss1
        self.nodes = self.client, self.server
        self.caller = tcp_puppet(self.client)
        self.callee = serve_tcp(self.server, PORT, OTHER_PORT)

    def connect(self, name, port=PORT):
        self.caller.reach(self.server, name, self.server.address, port)

    def close(self, *names):
        self.caller.close(*names)
        for node in self.nodes:
            await_ends(node, 0)


def a_rule_takes_up_open_connections_of_both_families(pair):
    client, server, caller = pair.client, pair.server, pair.caller
    pair.connect("v4")
    pair.connect("other", OTHER_PORT)
    caller.reach(server, "v6", server.address6)
    add_rule(server)
    adding = client.start(f"rdmasock carry add echo --port {PORT}")
    adding.wait()
    assert "slower than TCP" in adding.stderr, adding.stderr
    await_carried(*pair.nodes, count=2)
    for name, transport in ("v4", "rdma"), ("v6", "rdma"), ("other", "tcp"):
        echoes(client, caller, name, transport)
    has(query(client, "carry show")[0], name="echo", ports=[str(PORT)], rdma=2, tcp=0)
    (end,) = ends(client, remote_address=server.address)
    has(end, rule="echo", device=client.device, local_port=caller.port("v4"), remote_port=PORT)
    assert counter(client, "carried") == counter(server, "carried") == 2
    pair.close("v4", "v6", "other")


def a_new_connection_is_carried_and_its_link_goes_with_it(pair):
    pair.connect("new")
    await_carried(*pair.nodes)
    has(ends(pair.client)[0], command="python3", uid=0, kernel=False)
    echoes(pair.client, pair.caller, "new", "rdma", 4 * MIB)
    pair.close("new")
    wait_until(lambda: not any(map(queue_pairs, pair.nodes)), "the link to be destroyed")
    assert counter(pair.client, "fallbacks") == counter(pair.client, "resets") == 0


def loopback_stays_on_tcp_and_says_so(pair):
    caller = tcp_puppet(pair.server)
    caller.reach(pair.server, "loopback", "127.0.0.1")
    await_ends(pair.server, 2, transport="tcp", reason="local")
    caller.expect(True, "echo", "loopback", MIB)
    caller.exit()


def a_server_without_the_module_gets_tcp_until_it_is_upgraded(pair):
    client, server, caller = pair.client, pair.server, pair.caller
    delete_rule(server)
    server.run("rmmod rdmasock")
    watcher, before = monitor(client), counter(client, "fallbacks")
    for name in "abc":
        pair.connect(name)
    await_ends(client, 3, transport="tcp", reason="refused")
    echoes(client, caller, "a", "tcp")
    assert counter(client, "fallbacks") == before + 3
    (event,) = events(watcher)
    has(event, event="on-tcp", address=server.address, reason="refused")
    assert client.console.read().count(f"connections to {server.address} are on TCP") == 1

    server.run(LOAD)
    add_rule(server)
    await_carried(client, server, count=3)
    echoes(client, caller, "b", "rdma")
    assert [event["event"] for event in events(watcher)] == ["on-tcp", "carried"]
    watcher.kill()
    pair.close(*"abc")


def a_server_with_a_rule_for_another_port_carries_only_that(pair):
    add_rule(pair.client, rule=f"other --port {OTHER_PORT}")
    pair.connect("ours")
    pair.connect("other", OTHER_PORT)
    await_ends(pair.client, 1, remote_port=OTHER_PORT, reason="refused")
    await_ends(pair.client, 1, remote_port=PORT, transport="rdma")
    echoes(pair.client, pair.caller, "other", "tcp")
    delete_rule(pair.client, name="other")
    pair.close("ours", "other")


def a_server_without_rdma_gets_tcp_and_is_not_called_down(pair):
    client, server = pair.client, pair.lab.oss2
    server.delete_device()
    callee = serve_tcp(server)
    pair.caller.reach(server, "plain", server.address)
    await_ends(client, 1, reason="unreachable")
    echoes(client, pair.caller, "plain", "tcp")
    assert server.address not in [peer["name"] for peer in query(client, "peer show")]
    pair.close("plain")
    callee.exit()


def a_client_without_a_rule_is_served_on_tcp(pair):
    delete_rule(pair.client)
    pair.connect("plain")
    await_ends(pair.server, 1, transport="tcp", reason="unclaimed")
    echoes(pair.client, pair.caller, "plain", "tcp")
    pair.close("plain")
    add_rule(pair.client)


def require_resets_what_cannot_be_carried_and_sends_none_of_it(pair):
    client, server, caller = pair.client, pair.server, pair.caller
    strict = f"rdmasock carry set echo --port {PORT} --require"
    for required, other in pair.nodes, reversed(pair.nodes):
        required.run(strict)
        pair.connect("carried")
        echoes(client, caller, "carried", "rdma")
        pair.close("carried")

        delete_rule(other)
        resets = counter(required, "resets")
        # The server's greeting is its first data.
        caller.expect("ECONNRESET", "connect", "refused", server.address, PORT)
        assert counter(required, "resets") == resets + 1
        pair.close("refused")
        add_rule(other)
        required.run(f"rdmasock carry set echo --port {PORT}")


def require_lets_a_connection_end_after_the_other_end_has_closed(pair):
    """That takes the link away. A FIN then goes by TCP, and data still does not."""
    for node in pair.nodes:
        node.run(f"rdmasock carry set echo --port {PORT}-{PORT + 9} --require")
    resets = [counter(node, "resets") for node in pair.nodes]
    ends_of = [(CLOSES, OUTLIVES), (OUTLIVES, CLOSES), (WRITES_LATE, CLOSES)]
    jobs = []
    for port, (server_code, client_code) in enumerate(ends_of, PORT + 2):
        jobs += regions.pair(pair.lab, server_code, client_code, protocol=6, port=port)
    for job in jobs:
        job.wait()
    for node, expected in zip(pair.nodes, (resets[0], resets[1] + 1), strict=True):
        await_ends(node, 0)
        assert counter(node, "resets") == expected
        node.run(f"rdmasock carry set echo --port {PORT}")


def the_module_is_replaced_under_busy_and_blocked_connections(pair):
    client, caller = pair.client, pair.caller
    for name in "busy", "reading", "writing":
        pair.connect(name)
    await_carried(*pair.nodes, count=3)
    streaming, reading = caller.begin("stream", "busy"), caller.begin("read", "reading")
    # Nothing reads the echo, so this fills every buffer on the way there and back.
    writing = caller.begin("send", "writing", 24 * MIB)
    for node in pair.nodes:
        unloading = node.start("rmmod rdmasock")
        unloading.wait(check=False)
        assert "in use" in unloading.stderr, unloading.stderr
        node.run("rdmasock carry del echo && rmmod rdmasock")
        meter = RoceMeter(client)
        time.sleep(1)
        assert sum(meter.bytes()) < MIB / 10, meter.bytes()
        node.run(LOAD)
        add_rule(node)
        await_carried(*pair.nodes, count=3)
        wait_until(lambda meter=meter: sum(meter.bytes()) > MIB, "the stream to be carried again")
    caller.stop()
    assert streaming() is True
    assert caller.begin("discard", "writing", 24 * MIB)(300) is None and writing() is None
    caller.send("reading", 1)
    assert reading() == "\0"
    pair.close("busy", "reading", "writing")


def a_link_that_fails_leaves_the_connection_on_tcp(pair):
    client, caller = pair.client, pair.caller
    pair.connect("kept")
    await_carried(*pair.nodes)
    caller.resume()
    streaming = caller.begin("stream", "kept")
    client.delete_device()
    await_ends(client, 1, reason="no-device")
    client.add_device()
    await_carried(*pair.nodes)
    caller.stop()
    assert streaming() is True
    echoes(client, caller, "kept", "rdma")
    pair.close("kept")


def the_file_makes_and_deletes_rules(pair):
    client = pair.client
    client.write("/tmp/rules.toml", '[[carry]]\nname = "nfs"\nnets = ["192.0.2.0/24"]\n')
    client.run("rdmasock apply /tmp/rules.toml")
    (rule,) = query(client, "carry show")
    has(rule, name="nfs", ports=["2049"], nets=["192.0.2.0/24"], require=False)
    assert client.run("rdmasock apply --dry-run /tmp/rules.toml") == ""


CHECKS = (
    a_rule_takes_up_open_connections_of_both_families,
    a_new_connection_is_carried_and_its_link_goes_with_it,
    loopback_stays_on_tcp_and_says_so,
    a_server_without_the_module_gets_tcp_until_it_is_upgraded,
    a_server_with_a_rule_for_another_port_carries_only_that,
    a_server_without_rdma_gets_tcp_and_is_not_called_down,
    a_client_without_a_rule_is_served_on_tcp,
    require_resets_what_cannot_be_carried_and_sends_none_of_it,
    require_lets_a_connection_end_after_the_other_end_has_closed,
    the_module_is_replaced_under_busy_and_blocked_connections,
    a_link_that_fails_leaves_the_connection_on_tcp,
    the_file_makes_and_deletes_rules,
)


def scenario(lab):
    run_checks(CHECKS, Pair(lab))
