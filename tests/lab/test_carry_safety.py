# SPDX-License-Identifier: GPL-2.0
"""Only the two ends can claim a connection, and no byte of it gets round the firewall."""

import time

from helpers.administration import NOBODY, firewall, run_checks
from helpers.carrying import (
    MIB,
    add_rule,
    await_carried,
    await_ends,
    delete_rule,
    echoes,
    serve_tcp,
    tcp_puppet,
)
from helpers.common import PORT, program

CLAIMED_PORT = PORT + 1
SWEEP_SECONDS = 10


def claims_are_checked(lab, _):
    server = lab.oss1
    add_rule(server, rule=f"claimed --port {CLAIMED_PORT}")
    server.start(program("claims", "echo_without_greeting", CLAIMED_PORT)).wait_for("listening")
    for check in (
        "only_the_ends_can_claim",
        "a_link_reaches_only_its_own_connection",
        "bad_frames_end_only_the_link",
    ):
        lab.client.run(program("claims", check, server.address, CLAIMED_PORT), timeout=200)
    lab.client.run(f"{NOBODY} {program('claims', 'no_user_can_listen_for_claims')}")
    delete_rule(server, name="claimed")


def a_client_sends_nothing_to_a_server_that_lacks_the_secret(lab, caller):
    server = lab.oss2
    serve_tcp(server)
    impostor = server.start(program("claims", "impostor"))
    impostor.wait_for("listening")
    caller.reach(server, "wary", server.address)
    streaming = caller.begin("stream", "wary")
    assert impostor.wait_for("was sent").text == "was sent 0 bytes"
    await_ends(lab.client, 1, reason="unmatched")
    caller.stop()
    assert streaming() is True
    caller.close("wary")


def a_firewall_judges_the_handshake(lab, caller):
    with firewall(lab.oss1, f"tcp dport {PORT} drop"):
        connecting = caller.begin("connect", "late", lab.oss1.address, PORT)
        time.sleep(2)
        await_ends(lab.client, 1, reason="connecting")
        await_ends(lab.oss1, 0)
    assert connecting() == lab.oss1.name
    caller.close("late")


def a_later_rule_lets_no_byte_pass_and_ends_the_connection(lab, caller):
    client, server = lab.client, lab.oss1
    for node, hook, rule in (
        (server, "input", f"tcp dport {PORT} drop"),
        (client, "output", f"tcp dport {PORT} drop"),
        (server, "output", f"tcp sport {PORT} drop"),
    ):
        caller.reach(server, "blocked", server.address)
        await_carried(client, server)
        echoes(client, caller, "blocked", "rdma", MIB // 2)
        with firewall(node, rule, hook=hook):
            started = time.monotonic()
            caller.send("blocked", 1)
            caller.expect("ECONNRESET", "read", "blocked")
            print(f"  {node.name} {hook}: ended after {time.monotonic() - started:.1f} s")
            await_ends(server, 0)
        caller.close("blocked")


def a_later_rule_ends_a_connection_that_has_long_been_idle(lab, caller):
    """Its link has no timer by then, and never hears of the segment that is dropped."""
    client, server = lab.client, lab.oss1
    caller.reach(server, "idle", server.address)
    await_carried(client, server)
    time.sleep(SWEEP_SECONDS + 3)
    with firewall(client, f"tcp dport {PORT} drop", hook="output"):
        caller.send("idle", 1)
        caller.expect("ECONNRESET", "read", "idle")
    await_ends(server, 0)
    caller.close("idle")


CHECKS = (
    claims_are_checked,
    a_client_sends_nothing_to_a_server_that_lacks_the_secret,
    a_firewall_judges_the_handshake,
    a_later_rule_lets_no_byte_pass_and_ends_the_connection,
    a_later_rule_ends_a_connection_that_has_long_been_idle,
)


def scenario(lab):
    add_rule(lab.client, lab.oss1)
    serve_tcp(lab.oss1)
    run_checks(CHECKS, lab, tcp_puppet(lab.client))
