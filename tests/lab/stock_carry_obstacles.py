# SPDX-License-Identifier: GPL-2.0
"""What is signed, under IPsec, translated or tunnelled stays on TCP. Conntrack and kTLS are no bar.

The debug kernel has none of these features, so this runs on Debian's.
"""

import signal

from helpers.administration import firewall, run_checks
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
from helpers.common import PORT, program, python, wait_until

SIGNED_PORT, PUBLIC_PORT, STRICT_PORT = PORT + 1, PORT + 2, PORT + 3


class Pair:
    def __init__(self, lab):
        self.client, self.server = self.nodes = lab.client, lab.oss1
        self.caller = tcp_puppet(self.client)
        self.callee = serve_tcp(self.server, PORT)
        add_rule(*self.nodes, rule=f"echo --port {PORT}-{PUBLIC_PORT}")

    def stays_on_tcp(self, name, reason, at_server=None):
        await_ends(self.client, 1, transport="tcp", reason=reason)
        echoes(self.client, self.caller, name, "tcp")
        await_ends(self.server, 1, transport="tcp", reason=at_server or reason)
        self.close(name)

    def close(self, name):
        self.caller.close(name)
        for node in self.nodes:
            await_ends(node, 0)


def a_signed_connection(pair):
    pair.callee.serve(pair.server.name, SIGNED_PORT, "0.0.0.0")
    pair.callee.expect(None, "sign", f"listener {SIGNED_PORT}", pair.client.address)
    pair.caller.open("signed")
    pair.caller.expect(None, "sign", "signed", pair.server.address)
    pair.caller.reach(pair.server, "signed", pair.server.address, SIGNED_PORT)
    pair.stays_on_tcp("signed", "signed")


def a_connection_with_ip_options(pair):
    pair.caller.open("labelled")
    pair.caller.expect(None, "label", "labelled")
    pair.caller.reach(pair.server, "labelled", pair.server.address)
    pair.stays_on_tcp("labelled", "ip-options", at_server="unclaimed")


def a_connection_that_gets_an_ipsec_policy(pair):
    pair.caller.reach(pair.server, "secret", pair.server.address)
    await_carried(*pair.nodes)
    for node, other in pair.nodes, reversed(pair.nodes):
        for source, destination, direction in (node, other, "out"), (other, node, "in"):
            flow = f"src {source.address} dst {destination.address}"
            node.run(f"ip xfrm state add {flow} proto esp spi 1 enc cipher_null '' auth sha256 key")
            node.run(f"ip xfrm policy add {flow} proto tcp dir {direction} tmpl proto esp")
    pair.caller.expect(True, "echo", "secret")
    pair.stays_on_tcp("secret", "ipsec")
    for node in pair.nodes:
        node.run("ip xfrm policy flush && ip xfrm state flush")


def a_translated_connection(pair):
    redirect = f"tcp dport {PUBLIC_PORT} dnat to {pair.server.address}:{PORT}"
    for node, hook, reasons in (
        (pair.client, "output", ("translated", "unclaimed")),
        (pair.server, "prerouting", ("unmatched", "translated")),
    ):
        node.run(
            f"nft 'table ip n {{ chain c {{ type nat hook {hook} priority -100; {redirect}; }}; }}'"
        )
        pair.caller.reach(pair.server, "nat", pair.server.address, PUBLIC_PORT)
        pair.stays_on_tcp("nat", *reasons)
        node.run("nft delete table ip n")


def a_tunnelled_connection(pair):
    for number, (node, other) in enumerate((pair.nodes, reversed(pair.nodes)), 1):
        node.run(
            f"ip link add tunnel up type vxlan id 1 remote {other.address} dstport 4789"
            f" && ip address add 198.51.100.{number}/24 dev tunnel"
        )
    pair.caller.reach(pair.server, "tunnelled", "198.51.100.2")
    pair.stays_on_tcp("tunnelled", "tunnelled")


def a_stateful_firewall_follows_both_switches(pair):
    chain = "type filter hook input priority 0; ct state invalid counter drop"
    for node in pair.nodes:
        node.run(f"nft 'table inet state {{ chain c {{ {chain}; }}; }}'")
    pair.caller.reach(pair.server, "tracked", pair.server.address)
    await_carried(*pair.nodes)
    echoes(pair.client, pair.caller, "tracked", "rdma", 4 * MIB)
    delete_rule(pair.client)
    echoes(pair.client, pair.caller, "tracked", "tcp")
    for node in pair.nodes:
        assert "packets 0 " in node.run("nft list table inet state; nft delete table inet state")
    add_rule(pair.client)
    pair.close("tracked")


def segments_of_more_than_64_kib_are_carried(pair):
    """Only the loopback interface takes such segments here."""
    server = pair.server
    server.run("ip link set lo mtu 4200 gso_max_size 185000 gso_ipv4_max_size 185000")
    caller = tcp_puppet(server)
    for address in server.address, server.address6:
        caller.reach(server, address, address)
        await_carried(server, count=2)
        caller.expect(True, "echo", address, 8 * MIB)
        assert min(end["bytes_received"] for end in ends(server, transport="rdma")) > 8 * MIB
        caller.close(address)
        await_ends(server, 0)


def kernel_tls_is_carried(pair):
    pair.client.run("modprobe tls")
    add_rule(pair.client, rule=f"local --net {pair.client.address} --require")
    addresses = pair.client.address, pair.client.address6
    print(pair.client.run(program("carried_calls", *addresses, "kernel_tls_begun_after_data")))


def fast_open_sends_nothing_that_requires_a_link(pair):
    client, server = pair.nodes
    for node in pair.nodes:
        # Both roles, with no cookie and no socket option.
        node.run("sysctl net.ipv4.tcp_fastopen=0x607")
    serving = server.start(
        python(f"""
        import signal, socket
        from puppet import outcome
        listener = socket.create_server(("", {STRICT_PORT}))
        rsock.say("listening")
        for turn in "first", "second", "third":
            sock = listener.accept()[0]
            sock.send(b"answer")
            rsock.say(turn, outcome(lambda: sock.recv(9).decode()))
        signal.pause()
    """)
    )
    serving.wait_for("listening")
    call = python(f"""
        import socket
        from puppet import outcome
        sock = socket.socket()
        sock.sendto(b"request", socket.MSG_FASTOPEN, ("{server.address}", {STRICT_PORT}))
        print(outcome(lambda: sock.recv(9).decode()))
    """)
    strict = f"strict --port {STRICT_PORT} --require"

    assert client.run(call).strip() == "answer"
    assert serving.wait_for("first").text == "first request"

    add_rule(client, rule=strict)
    assert client.run(call).strip() == "ECONNRESET"
    assert serving.wait_for("second").text == "second ECONNRESET"
    delete_rule(client, name="strict")

    # The server answers while its handshake still waits for the last acknowledgement.
    add_rule(server, rule=strict)
    first_ack = f"tcp dport {STRICT_PORT} tcp flags == ack limit rate 1/hour burst 1 packets"
    with firewall(server, f"{first_ack} drop"):
        assert client.run(call).strip() == "ECONNRESET"
    delete_rule(server, name="strict")


def a_server_that_defers_its_accept_gets_a_required_link(pair):
    port = STRICT_PORT + 2
    add_rule(*pair.nodes, rule=f"strict --port {port} --require")
    pair.server.start(
        python(f"""
        import socket
        listener = socket.create_server(("", {port}))
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_DEFER_ACCEPT, 30)
        rsock.say("listening")
        sock = listener.accept()[0]
        sock.sendall(sock.recv(9).upper())
    """)
    ).wait_for("listening")
    call = python(f"""
        import socket
        from puppet import outcome
        sock = socket.create_connection(("{pair.server.address}", {port}))
        sock.sendall(b"request")
        print(outcome(lambda: sock.recv(9).decode()))
    """)
    assert pair.client.run(call).strip() == "REQUEST"
    delete_rule(*pair.nodes, name="strict")


def a_socket_that_stays_locked_holds_up_no_work(pair):
    client, server = pair.nodes
    add_rule(client, rule=f"strict --port {STRICT_PORT + 1} --require")
    pair.callee.serve(server.name, STRICT_PORT + 1)
    resets = counter(client, "resets")
    caller = client.start(program("stuck_write", server.address, STRICT_PORT + 1))
    caller.wait_for("stuck")
    wait_until(lambda: counter(client, "resets") > resets, "the connection to be given up")
    assert "lock_sock" not in client.run("cat /proc/[0-9]*/stack 2>/dev/null || true")
    caller.kill(signal.SIGUSR1)
    assert caller.wait().split()[-1] == "ECONNRESET"
    delete_rule(client, name="strict")


CHECKS = (
    a_signed_connection,
    a_connection_with_ip_options,
    a_connection_that_gets_an_ipsec_policy,
    a_translated_connection,
    a_tunnelled_connection,
    a_stateful_firewall_follows_both_switches,
    segments_of_more_than_64_kib_are_carried,
    fast_open_sends_nothing_that_requires_a_link,
    a_server_that_defers_its_accept_gets_a_required_link,
    a_socket_that_stays_locked_holds_up_no_work,
    kernel_tls_is_carried,
)


def scenario(lab):
    run_checks(CHECKS, Pair(lab))
