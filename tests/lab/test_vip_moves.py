# SPDX-License-Identifier: GPL-2.0
"""A connect reaches the standby when the VIP moves often, unannounced, or ahead of its listener."""

import time

from administration import await_peer, peer
from common import PORT, wait_until
from puppets import Puppet, serve

NEIGHBOURS = "net.ipv4.neigh.eth0"
HOUR = 3600


def scenario(lab):
    caller = Puppet(lab.client)
    serve(lab.oss1, lab.oss2)
    a_vip_that_keeps_moving_between_live_servers_is_followed(lab, caller)
    an_unannounced_move_is_found(lab, caller)
    a_vip_that_is_up_before_its_listener_is_waited_for(lab, caller)
    a_link_to_a_vip_that_has_come_to_its_own_node_lasts(lab, caller)


def a_vip_that_keeps_moving_between_live_servers_is_followed(lab, caller):
    caller.reach(lab.oss2, "busy", lab.vip)
    for server in [lab.oss1, lab.oss2] * 5:
        caller.expect(True, "echo", "busy", 30_000)
        # The old holder is in mid-send as its address goes.
        streaming = caller.begin("stream", "busy")
        lab.move_vip(server)
        assert streaming() in ("ETIMEDOUT", "ECONNRESET")
        caller.reach(server, "busy", lab.vip)
    caller.close("busy")


def an_unannounced_move_is_found(lab, caller):
    client = lab.client
    # rxe sends through the IP stack, which would otherwise doubt the entry by itself.
    client.run(f"sysctl {NEIGHBOURS}.base_reachable_time_ms={HOUR * 1000}")
    client.run(f"sysctl {NEIGHBOURS}.delay_first_probe_time={HOUR}")
    client.run(f"ip neighbour flush {lab.vip}")
    caller.reach(lab.oss2, "link", lab.vip)
    assert f"{lab.oss2.mac} REACHABLE" in client.run(f"ip neighbour show {lab.vip}")

    cut = lab.oss2.power_off()
    lab.move_vip(lab.oss1, announce=False)
    caller.expect("ETIMEDOUT", "read", "link")
    caller.reach(lab.oss1, "link", lab.vip)
    print(f"unannounced: reconnected {time.monotonic() - cut:.2f} s after the cut")
    caller.expect(True, "echo", "link")


def a_vip_that_is_up_before_its_listener_is_waited_for(lab, caller):
    client = lab.client
    lab.oss2.power_on()
    late = Puppet(lab.oss2)
    lab.oss1.power_off()
    lab.move_vip(lab.oss2)
    caller.expect("ETIMEDOUT", "read", "link")
    client.run(f"rdmasock peer add oss {lab.vip} --connect-timeout 5min")

    before = peer(client, "oss")["attempts"]
    connect = caller.begin("connect", "link", lab.vip, PORT)
    wait_until(lambda: peer(client, "oss")["attempts"] >= before + 8, "eight refusals")
    caller.expect("ECONNREFUSED", "connect", "stranger", lab.vip, PORT + 1)
    await_peer(client, "oss", waiters=1)

    late.expect(None, "serve", lab.oss2.name, PORT)
    listening = time.monotonic()
    assert connect() == lab.oss2.name
    print(f"late listener: reconnected {time.monotonic() - listening:.2f} s after it listened")
    caller.expect(True, "echo", "link")
    late.expect(1, "accepted")


def a_link_to_a_vip_that_has_come_to_its_own_node_lasts(lab, caller):
    caller.expect(None, "serve", lab.client.name, PORT)
    lab.oss2.power_off()
    caller.expect("ETIMEDOUT", "read", "link")
    lab.move_vip(lab.client)
    caller.reach(lab.client, "link", lab.vip)
    # The VIP's old neighbour entry is still there. This outlasts a use of it and its failure.
    time.sleep(15)
    caller.expect(True, "echo", "link")
