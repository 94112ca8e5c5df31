# SPDX-License-Identifier: GPL-2.0
"""However the VIP moves, its old links fail and a connect reaches its new holder."""

import time

from helpers.administration import await_path, await_peer, firewall, has, peer
from helpers.common import PORT, wait_until
from helpers.links import established, load
from helpers.puppets import Puppet, serve

HOUR = 3600
ROUTED_VIP = "198.51.100.100"
LISTENER_DELAY = 10
MOVES = 10
# What an announced move gives. iWARP has no event 7, so the module watches the neighbour itself.
MOVED = {"rxe": "ETIMEDOUT", "siw": "ECONNRESET"}
MOVED_CAUSE = {"rxe": {"cause": "cm-event", "cm_event": 7}, "siw": {"cause": "neighbour"}}


def scenario(lab):
    """Each check goes on from where the last one left the VIP and the servers."""
    caller = Puppet(lab.client)
    serve(lab.oss1, lab.oss2)
    no_link_stays_with_a_live_server_that_lost_the_vip(lab, caller)
    a_vip_that_keeps_moving_between_live_servers_is_followed(lab, caller)
    an_announcement_fails_the_links_to_a_dead_server(lab, caller)
    revive(lab.oss1)
    the_heartbeat_notices_a_death_behind_a_router(lab, caller)
    revive(lab.oss2)
    lab.move_vip(lab.oss2)
    an_unannounced_move_is_found(lab, caller)
    a_vip_that_is_up_before_its_listener_is_waited_for(lab, caller)
    a_link_to_a_vip_that_has_come_to_its_own_node_lasts(lab, caller)


def revive(server):
    server.power_on()
    serve(server)


def claim(node, address, prefix):
    """The command that adds an address and announces it."""
    add = f"ip address add {address}/{prefix} dev {node.interface}"
    return f"{add}; arping -U -c 1 -I {node.interface} {address}"


def no_link_stays_with_a_live_server_that_lost_the_vip(lab, caller):
    old, new, names = lab.oss2, lab.oss1, ["first", "second", "third"]
    caller.expect([old.name] * 3, "connect_all", names, lab.vip, PORT)
    assert len(established(old)) == 3
    # As in a split brain, the old holder keeps the address too, and would answer every heartbeat.
    old.run(f"sysctl net.ipv4.conf.{old.interface}.arp_ignore=8")
    new.run(claim(new, lab.vip, 24))
    caller.expect([MOVED[lab.driver]] * 3, "read_all", names)
    failed = time.monotonic()
    caller.expect([new.name] * 3, "connect_all", names, lab.vip, PORT)
    wait_until(lambda: not established(old), "the old holder to drop its ends")
    print(f"split brain: the old holder dropped its ends {time.monotonic() - failed:.1f} s later")
    caller.close(*names)
    lab.move_vip(new)
    old.run(f"sysctl net.ipv4.conf.{old.interface}.arp_ignore=0")


def a_vip_that_keeps_moving_between_live_servers_is_followed(lab, caller):
    client = lab.client
    *servers, last = [lab.oss2, lab.oss1] * (MOVES // 2)
    caller.reach(lab.oss1, "busy", lab.vip)
    before, start = peer(client, lab.vip), time.monotonic()
    for server in servers:
        # The old holder is in mid-send as its address goes.
        streaming = load(client, caller, "busy")
        lab.move_vip(server)
        assert streaming() in ("ETIMEDOUT", "ECONNRESET")
        caller.reach(server, "busy", lab.vip)
    caller.close("busy")

    # The last move finds a request on its way to the old holder.
    with firewall(servers[-1], "drop"):
        connect = caller.begin("connect", "busy", lab.vip, PORT)
        await_peer(client, lab.vip, waiters=1)
        moved = lab.move_vip(last)
        assert connect() == last.name
        print(f"moved in mid-connect: connected {time.monotonic() - moved:.2f} s after the move")
    caller.expect(True, "echo", "busy", 100_000)
    caller.close("busy")

    attempts = peer(client, lab.vip)["attempts"] - before["attempts"]
    elapsed = time.monotonic() - start
    print(f"{MOVES} moves in {elapsed:.1f} s took {attempts} attempts")
    # A move may overtake one attempt, and a slow guest lets others time out.
    assert attempts <= 2 * MOVES + elapsed * 1000 / before["death_timeout_ms"]


def an_announcement_fails_the_links_to_a_dead_server(lab, caller):
    client, names = lab.client, ["busy", "idle"]
    # Neither the heartbeat nor the queue pair's retries can come first.
    client.run(f"rdmasock peer add patient {lab.vip} --death-timeout 10min")
    caller.expect([lab.oss1.name] * 2, "connect_all", names, lab.vip, PORT)
    streaming = load(client, caller, "busy")
    lab.oss1.power_off()
    moved = lab.move_vip(lab.oss2)
    assert streaming() == MOVED[lab.driver]
    print(f"announced: the error came {time.monotonic() - moved:.2f} s after the announcement")
    caller.expect(MOVED[lab.driver], "read", "idle")
    has(peer(client, "patient"), state="down", **MOVED_CAUSE[lab.driver])
    caller.reach(lab.oss2, "busy", lab.vip)
    caller.expect(True, "echo", "busy", 100_000)
    caller.close(*names)
    client.run("rdmasock peer del patient")


def the_heartbeat_notices_a_death_behind_a_router(lab, caller):
    """The standby is the router too, so the client's next hop is the same throughout."""
    client, active, router = lab.client, lab.oss2, lab.oss1
    router.run(f"""set -e
        sysctl net.ipv4.ip_forward=1 net.ipv4.conf.{{all,{router.interface}}}.send_redirects=0
        ip route add {ROUTED_VIP} dev {router.interface}""")
    active.run(f"ip address add {ROUTED_VIP}/32 dev {active.interface}")
    client.run(f"ip route add {ROUTED_VIP} via {router.address}")
    await_path(client, ROUTED_VIP)
    caller.reach(active, "routed", ROUTED_VIP)
    streaming = load(client, caller, "routed")
    assert not client.run(f"ip neighbour show {ROUTED_VIP}")

    cut = active.power_off()
    if lab.driver == "siw":
        # The standby's TCP would reset the link before the heartbeat's verdict.
        await_peer(client, ROUTED_VIP, state="down")
    router.start(claim(router, ROUTED_VIP, 32))
    assert streaming() == "ETIMEDOUT"
    noticed = time.monotonic() - cut
    has(peer(client, ROUTED_VIP), state="down", cause="heartbeat")
    caller.reach(router, "routed", ROUTED_VIP)
    print(
        f"routed: noticed {noticed:.2f} s, reconnected {time.monotonic() - cut:.2f} s after the cut"
    )
    caller.expect(True, "echo", "routed", 100_000)
    caller.close("routed")


def an_unannounced_move_is_found(lab, caller):
    client = lab.client
    # Soft devices send through the IP stack, which would otherwise doubt the entry by itself.
    client.run(f"sysctl net.ipv4.neigh.{client.interface}.base_reachable_time_ms={HOUR * 1000}")
    client.run(f"sysctl net.ipv4.neigh.{client.interface}.delay_first_probe_time={HOUR}")
    client.run(f"ip neighbour flush {lab.vip}")
    caller.reach(lab.oss2, "link", lab.vip)
    assert f"{lab.oss2.mac} REACHABLE" in client.run(f"ip neighbour show {lab.vip}")

    streaming = load(client, caller, "link")
    cut = lab.oss2.power_off()
    lab.move_vip(lab.oss1, announce=False)
    assert streaming() == "ETIMEDOUT"
    caller.reach(lab.oss1, "link", lab.vip)
    print(f"unannounced: reconnected {time.monotonic() - cut:.2f} s after the cut")
    caller.expect(True, "echo", "link")


def a_vip_that_is_up_before_its_listener_is_waited_for(lab, caller):
    client = lab.client
    lab.oss2.power_on()
    late = Puppet(lab.oss2)
    lab.oss1.power_off()
    moved = lab.move_vip(lab.oss2)
    assert caller.read("link") in ("ETIMEDOUT", MOVED[lab.driver])
    client.run(f"rdmasock peer add oss {lab.vip} --connect-timeout 5min")

    before = peer(client, "oss")["attempts"]
    connect = caller.begin("connect", "link", lab.vip, PORT)
    wait_until(lambda: peer(client, "oss")["attempts"] >= before + 8, "eight refusals")
    asked = time.monotonic()
    caller.expect("ECONNREFUSED", "connect", "stranger", lab.vip, PORT + 1)
    print(f"late listener: another port was refused in {time.monotonic() - asked:.2f} s")
    time.sleep(max(0, moved + LISTENER_DELAY - time.monotonic()))
    waiting = peer(client, "oss")
    has(waiting, waiters=1)
    # After the first eight pauses, each is at least half a second.
    assert waiting["attempts"] - before <= 10 + 2 * (time.monotonic() - moved), waiting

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
