# SPDX-License-Identifier: GPL-2.0
"""A rule with `--dialect beegfs` relays a TCP client to a server that has only BeeGFS's RDMA."""

import time

from helpers.administration import await_path, firewall, has, run_checks
from helpers.carrying import (
    MIB,
    add_rule,
    await_ends,
    counter,
    delete_rule,
    ends,
    request_puppet,
    travels,
)
from helpers.common import PORT, query, wait_until
from helpers.wire_peer import reports, says, start_standby

BOTH, TCP_ONLY, TALKATIVE, INDEPENDENT = range(PORT, PORT + 4)
RULE = f"bee --port {BOTH}-{INDEPENDENT} --dialect beegfs"
# Around a header, a segment, a message, and all the messages that may be unread.
SIZES = [4, 5, 4148, 4149, 8191, 8192, 8193, 65536, 69 * 8192, 69 * 8192 + 1, 2 * MIB]


class Cluster:
    def __init__(self, lab):
        self.lab, self.client, self.server = lab, lab.client, lab.oss1
        self.caller, self.service = request_puppet(self.client), request_puppet(self.server)
        self.service.expect(None, "answer", BOTH, ["rdma", "tcp"])
        self.service.expect(None, "answer", TALKATIVE, ["rdma", "tcp"], "on TCP")
        for port in TCP_ONLY, INDEPENDENT:
            self.service.expect(None, "answer", port, ["tcp"])
        add_rule(self.client, rule=RULE)

    def dial(self, port=BOTH, address=None, receive_buffer=None):
        self.caller.expect(
            None, "dial", "call", address or self.server.address, port, receive_buffer
        )

    def ask(self, sizes, transport="rdma", pause=0):
        with travels(self.client, transport, 2 * sum(sizes)):
            self.caller.expect(True, "ask", "call", sizes, pause)

    def hang_up(self, **wanted):
        """Checks that both of the server's connections end, and what each transport brought it."""
        self.caller.close("call")
        await_ends(self.client, 0)
        wait_until(
            lambda: not any(it["open"] for it in self.service.connections()), "the server's closes"
        )
        served = self.service.connections()
        self.service.forget()
        for transport in "rdma", "tcp":
            brought = sum(it["bytes"] for it in served if it["transport"] == transport)
            assert brought == wanted.get(transport, 0), served


def checked(check):
    """A check that has failed leaves the next nothing of its own."""

    def run(cluster):
        try:
            check(cluster)
        finally:
            cluster.caller.close("call")
            cluster.service.stall(False)
            cluster.client.run(f"rdmasock carry set {RULE} || rdmasock carry add {RULE}")

    run.__name__ = check.__name__
    return run


def requests_of_every_size_go_by_rdma_alone(cluster):
    for address in cluster.server.address, cluster.server.address6:
        cluster.dial(address=address)
        cluster.ask(SIZES)
        has(ends(cluster.client)[0], transport="rdma", dialect="beegfs")
        cluster.hang_up(rdma=sum(SIZES))
    assert counter(cluster.client, "resets") == 0


def a_request_that_is_made_before_the_link_waits_for_it(cluster):
    cluster.caller.expect(True, "dial_and_ask", "call", cluster.server.address, BOTH, MIB)
    cluster.hang_up(rdma=MIB)
    cluster.caller.expect(True, "dial_and_ask", "call", cluster.server.address, TCP_ONLY, MIB)
    cluster.hang_up(tcp=MIB)


def the_independent_peer_takes_them(cluster):
    peer = start_standby(cluster.server, INDEPENDENT, f"echo={len(SIZES)},end")
    cluster.dial(INDEPENDENT)
    cluster.ask(SIZES)
    cluster.hang_up()
    wait_until(lambda: any(says(it, {"stopped": ""}) for it in reports(peer)), "its report")
    peer.kill()
    peer.wait(check=False)


def a_slow_reader_and_a_slow_server_lose_nothing(cluster):
    cluster.dial(receive_buffer=16 << 10)
    cluster.ask([MIB], pause=2)
    cluster.service.stall(True)
    asking = cluster.caller.begin("ask", "call", [4 * MIB])
    wait_until(lambda: "snd_wnd" not in cluster.client.run("ss -tni"), "the window to close")
    time.sleep(2)
    cluster.service.stall(False)
    assert asking(120) is True
    cluster.hang_up(rdma=5 * MIB)


def segments_that_a_firewall_loses_are_sent_again(cluster):
    cluster.dial()
    cluster.caller.expect(True, "ask", "call", [4])
    for hook in "input", "output":
        with firewall(
            cluster.client, "meta l4proto tcp meta random & 7 == 0 counter drop", hook=hook
        ):
            assert cluster.caller.begin("ask", "call", [100, MIB] * 3)(120) is True
            assert "packets 0 " not in cluster.client.run("nft list ruleset")
    cluster.hang_up(rdma=4 + 6 * (100 + MIB))


def a_firewall_that_blocks_it_resets_it(cluster):
    cluster.dial()
    cluster.caller.expect(True, "ask", "call", [4])
    with firewall(cluster.client, f"tcp dport {BOTH} tcp flags & rst == 0 drop", hook="output"):
        cluster.caller.expect("ECONNRESET", "ask", "call", [100])
    cluster.hang_up(rdma=4)


def what_was_written_before_a_close_arrives(cluster):
    cluster.dial()
    cluster.caller.expect(None, "ask_and_close", "call", MIB)
    cluster.hang_up(rdma=MIB)


def a_reply_to_a_closed_socket_ends_both_connections(cluster):
    cluster.service.stall(True)
    cluster.dial()
    # It is longer than TCP's first window, so that the server ignores a reset with a wrong number.
    cluster.caller.expect(None, "tell", "call", MIB // 4)
    await_ends(cluster.client, 1, bytes_sent=MIB // 4)
    # The relay would otherwise disconnect before the reply.
    with firewall(cluster.client, "tcp flags & fin == fin drop", hook="output"):
        cluster.caller.close("call")
        cluster.service.stall(False)
        cluster.hang_up(rdma=MIB // 4)


def a_reply_can_be_read_after_the_server_has_gone(cluster):
    peer = start_standby(cluster.server, INDEPENDENT, "echo=1")
    cluster.dial(INDEPENDENT, receive_buffer=16 << 10)
    cluster.ask([MIB // 4], pause=2)
    cluster.caller.expect("ECONNRESET", "read", "call")
    cluster.hang_up()
    peer.kill()
    peer.wait(check=False)


def a_server_on_the_same_node_is_relayed(cluster):
    add_rule(cluster.server, rule=RULE)
    caller = request_puppet(cluster.server)
    caller.expect(True, "dial_and_ask", "call", cluster.server.address, BOTH, MIB)
    caller.exit()
    cluster.hang_up(rdma=MIB)
    delete_rule(cluster.server, name="bee")


def nothing_of_the_servers_tcp_is_mixed_in(cluster):
    cluster.dial(TALKATIVE)
    time.sleep(1)
    cluster.ask([MIB])
    cluster.hang_up(rdma=MIB)


def what_the_dialect_cannot_carry_is_reset(cluster):
    cluster.dial(receive_buffer=16 << 10)
    cluster.caller.expect(None, "tell", "call", MIB)
    wait_until(lambda: ends(cluster.client)[0].get("receive_queue", 0) > MIB / 4, "the reply")
    cluster.caller.expect(None, "tell", "call", 4)
    cluster.caller.expect("ECONNRESET", "discard", "call", MIB)
    cluster.hang_up(rdma=MIB)
    cluster.dial()
    cluster.caller.expect("ECONNRESET", "ask_urgently", "call")
    cluster.hang_up()
    log = cluster.client.run("dmesg")
    assert "cannot carry a write before" in log and "cannot carry urgent data" in log, log


def a_port_with_no_rdma_stays_on_tcp(cluster):
    for _ in range(2):
        cluster.dial(TCP_ONLY)
        cluster.ask([MIB], "tcp")
        has(ends(cluster.client)[0], transport="tcp", reason="no-listener")
        cluster.hang_up(tcp=MIB)
    cluster.client.run(f"rdmasock carry set {RULE} --require")
    cluster.dial(TCP_ONLY)
    cluster.caller.expect("ECONNRESET", "ask", "call", [100])
    cluster.hang_up()


def a_server_that_is_silent_over_rdma_stays_on_tcp(cluster):
    client, server = cluster.client, cluster.lab.oss2
    service = request_puppet(server)
    service.expect(None, "answer", BOTH, ["rdma", "tcp"])
    with firewall(server, "udp dport 4791 drop"):
        cluster.dial(address=server.address)
        cluster.ask([MIB], "tcp")
    has(ends(client)[0], transport="tcp", reason="unreachable")
    assert server.address not in str(query(client, "peer show"))
    cluster.hang_up()


def a_connection_that_is_older_than_the_rule_stays_on_tcp(cluster):
    delete_rule(cluster.client, name="bee")
    cluster.dial()
    add_rule(cluster.client, rule=RULE)
    cluster.ask([MIB], "tcp")
    has(ends(cluster.client)[0], transport="tcp", reason="older")
    cluster.hang_up(tcp=MIB)


def the_rule_is_for_clients_alone(cluster):
    add_rule(cluster.server, rule=RULE)
    cluster.dial()
    cluster.ask([MIB])
    assert not ends(cluster.server)
    delete_rule(cluster.server, name="bee")
    cluster.hang_up(rdma=MIB)


def it_is_reset_where_another_would_return_to_tcp(cluster):
    client = cluster.client

    def unload():
        delete_rule(client, name="bee")
        wait_until(lambda: client.run("rmmod rdmasock && echo gone", check=False), "the unload")
        client.run("modprobe rdmasock")

    def change_dialect():
        client.run(f"rdmasock carry set bee --port {BOTH}")

    def replace_device():
        client.delete_device()
        client.add_device()
        await_path(client, cluster.server.address)

    for disturb in unload, change_dialect, replace_device:
        client.run(f"rdmasock carry del bee; rdmasock carry add {RULE}")
        cluster.dial()
        cluster.caller.expect(True, "ask", "call", [100])
        reading = cluster.caller.begin("read", "call")
        disturb()
        assert reading() == "ECONNRESET", disturb.__name__
        cluster.hang_up(rdma=100)


CHECKS = (
    requests_of_every_size_go_by_rdma_alone,
    a_request_that_is_made_before_the_link_waits_for_it,
    the_independent_peer_takes_them,
    a_slow_reader_and_a_slow_server_lose_nothing,
    segments_that_a_firewall_loses_are_sent_again,
    a_firewall_that_blocks_it_resets_it,
    what_was_written_before_a_close_arrives,
    a_reply_to_a_closed_socket_ends_both_connections,
    a_reply_can_be_read_after_the_server_has_gone,
    a_server_on_the_same_node_is_relayed,
    nothing_of_the_servers_tcp_is_mixed_in,
    what_the_dialect_cannot_carry_is_reset,
    a_port_with_no_rdma_stays_on_tcp,
    a_server_that_is_silent_over_rdma_stays_on_tcp,
    a_connection_that_is_older_than_the_rule_stays_on_tcp,
    the_rule_is_for_clients_alone,
    it_is_reset_where_another_would_return_to_tcp,
)


def scenario(lab):
    run_checks([checked(check) for check in CHECKS], Cluster(lab))
