# SPDX-License-Identifier: GPL-2.0
"""A named peer moves between its addresses, and all its sockets share what is learnt."""

import errno
import re
import time

from helpers.administration import (
    await_events,
    await_path,
    await_peer,
    firewall,
    has,
    peer,
    run_checks,
)
from helpers.common import PORT, monitor, query
from helpers.puppets import Puppet, serve
from helpers.tracing import start_trace, stop_trace

FALLBACK = "198.51.100.11"


def an_operator_fails_over(lab, caller, watch, _):
    client, first, second = lab.client, lab.oss1.address, lab.oss2.address
    client.run(f"rdmasock peer add manual {first} {second}")
    caller.reach(lab.oss1, "manual", first)
    reader = caller.begin("read", "manual")
    client.run("rdmasock peer failover manual")
    assert reader() == "ECONNRESET"
    caller.reach(lab.oss2, "manual", first)
    _, down, _, up = await_events(watch, "manual", ["up", "down", "torn-down", "up"])
    has(down, address=first, cause="failover", errno=errno.ECONNRESET)
    has(up, address=second)

    client.run("rdmasock peer failover manual")
    caller.expect("ECONNRESET", "read", "manual")
    caller.reach(lab.oss1, "manual", first)
    caller.close("manual")
    client.run("rdmasock peer del manual")


def each_peer_has_its_own_death_timeout(lab, caller, watch, _):
    client, server = lab.client, lab.oss2
    client.run(f"""set -e
        rdmasock peer add patient {server.address6} --death-timeout 2min
        rdmasock peer add usual {lab.vip}
        rdmasock peer add hasty {server.address} --heartbeat 50ms""")
    caller.reach(server, "patient", server.address6)
    caller.reach(server, "usual", lab.vip)
    caller.reach(server, "hasty", server.address)
    client.run("rdmasock peer set hasty --death-timeout 300ms")
    clock = client.clock()
    with firewall(server, "drop"):
        cut = time.monotonic()
        caller.expect(["ETIMEDOUT"] * 2, "read_all", ["hasty", "usual"])
    hasty, usual = (await_events(watch, name, ["up", "down"])[1] for name in ("hasty", "usual"))
    has(hasty, cause="heartbeat", errno=errno.ETIMEDOUT)
    assert hasty["time_ns"] < usual["time_ns"], (hasty, usual)
    for event in hasty, usual:
        delay = clock.from_monotonic(event["time_ns"] / 1e9) - cut
        print(f"{event['peer']} was down about {delay:.2f} s after the cut")
    has(peer(client, "patient"), state="up", links=1, losses=0)
    caller.close("patient", "usual", "hasty")
    client.run("for name in patient usual hasty; do rdmasock peer del $name || exit; done")


def requests_given_up(client):
    """Ends the trace. If the reply to one of these was on its way, the server has accepted it."""
    return stop_trace(client).count("CONNECTING -> TEARING_DOWN")


def many_sockets_share_one_fate(lab, caller, watch, server):
    client, address = lab.client, lab.oss1.address
    names = [f"shared{number}" for number in range(50)]
    client.run(f"dmesg --clear; rdmasock peer add shared {address} --connect-timeout 2min")
    accepted = server.accepted()
    start_trace(client)
    caller.expect(["oss1"] * len(names), "connect_all", names, address, PORT)
    given_up = requests_given_up(client)

    with firewall(lab.oss1, "drop"):
        caller.expect(["ETIMEDOUT"] * len(names), "read_all", names)
        before, start = peer(client, "shared"), time.monotonic()
        has(before, state="down", links=0, losses=1)
        connects = caller.begin("connect_all", names, address, PORT)
        await_peer(client, "shared", waiters=len(names))
        # siw's connect blocks until TCP gives up, so its first attempt is its only one.
        enough = 1 if lab.driver == "siw" else 2
        while (attempts := peer(client, "shared")["attempts"] - before["attempts"]) < enough:
            assert time.monotonic() < start + 60, "the server is not being sought"
        # An attempt that gets no answer lasts for the death timeout, so these were in turn.
        # The neighbour's reply may cut one short.
        elapsed = time.monotonic() - start
        assert attempts <= 2 + elapsed * 1000 / before["death_timeout_ms"], (attempts, elapsed)
        print(f"{len(names)} waiters made {attempts} attempts in {elapsed:.1f} s")
        start_trace(client)
    assert connects() == ["oss1"] * len(names)
    given_up += requests_given_up(client)

    extra = server.accepted() - accepted - 2 * len(names)
    assert 0 <= extra <= given_up, f"{extra} extra connections, of {given_up} requests given up"
    up = await_events(watch, "shared", ["up", "down", "torn-down", "up"])[-1]
    log = client.run("dmesg --notime").splitlines()
    assert [line for line in log if "rdmasock" in line] == [
        f"rdmasock: peer shared ({address}) is down: no answer to a heartbeat",
        f"rdmasock: peer shared ({address}) is back after {up['outage_ms']} ms",
    ], log
    caller.close(*names)
    client.run("rdmasock peer del shared")


def tracepoints_tell_a_links_story(lab, caller, *_):
    client, address = lab.client, lab.oss1.address6
    client.run(f"rdmasock peer add traced {address} --heartbeat off --death-timeout 1s")
    start_trace(client)
    caller.reach(lab.oss1, "traced", address)
    (number,) = (it["id"] for it in query(client, "sockets") if it.get("peer") == "traced")
    if lab.driver == "rxe":
        with firewall(lab.oss1, "drop"):
            caller.expect("ETIMEDOUT", "echo", "traced")
        fault = [r"completion_error: .* status=RETRY_EXC_ERR \(12\)"]
    else:
        # iWARP leaves retries to TCP, which goes on for minutes.
        client.run("rdmasock peer failover traced")
        caller.expect("ECONNRESET", "read", "traced")
        fault = []
    trace = stop_trace(client)
    story = "\n".join(line for line in trace.splitlines() if f" socket={number} " in line)
    steps = [
        "transition: .* RESOLVING_ADDR -> RESOLVING_ROUTE",
        r"cm_event: .* event=ESTABLISHED \(9\) status=0",
        "transition: .* CONNECTING -> ESTABLISHED",
        *fault,
        "transition: .* ESTABLISHED -> TEARING_DOWN",
    ]
    assert re.search("(?s:.*)".join(f"rdmasock_{step}" for step in steps), story), trace
    caller.close("traced")


def a_power_loss_leads_to_the_fallback(lab, caller, watch, _):
    """No address moves: the fallbacks are on another subnet, and in another family."""
    client, preferred = lab.client, lab.oss2
    firsts = {"v4": preferred.address, "v6": "192.0.2.112"}
    fallbacks = {"v4": FALLBACK, "v6": lab.oss1.address6}
    client.run(f"ip address add 198.51.100.10/24 dev {client.interface}")
    lab.oss1.run(f"ip address add {FALLBACK}/24 dev {lab.oss1.interface}")
    preferred.run(f"ip address add {firsts['v6']}/24 dev {preferred.interface}")
    await_path(client, FALLBACK)
    await_path(client, firsts["v6"])
    for name, first in firsts.items():
        client.run(f"rdmasock peer add {name} {first} {fallbacks[name]}")
        caller.reach(preferred, name, first)
    preferred.power_off()
    for name, first in firsts.items():
        caller.expect("ETIMEDOUT", "read", name)
        caller.reach(lab.oss1, name, first)
        caller.expect(True, "echo", name, 100_000)
        _, down, _, up = await_events(watch, name, ["up", "down", "torn-down", "up"])
        has(down, address=first, cause="heartbeat")
        has(up, address=fallbacks[name])
        has(peer(client, name), state="up", current=fallbacks[name], outage_ms=up["outage_ms"])


def failback_moves_only_new_connects(lab, caller, watch, _):
    """Goes on from the power loss. Only one of the two peers is told to fail back."""
    client, preferred = lab.client, lab.oss2
    client.run("rdmasock peer set v4 --failback 1s")
    preferred.power_on()
    preferred.run(f"ip address add 192.0.2.112/24 dev {preferred.interface}")
    server = Puppet(preferred)
    server.expect(0, "accepted")
    await_path(client, preferred.address)
    time.sleep(2)
    has(peer(client, "v4"), current=FALLBACK)

    clock, listening = client.clock(), time.monotonic()
    server.serve(preferred.name, PORT)
    back = await_events(watch, "v4", ["up", "down", "torn-down", "up", "failback"])[-1]
    has(back, address=preferred.address)
    assert clock.from_monotonic(back["time_ns"] / 1e9) + clock.error >= listening + 1, back
    server.expect(0, "accepted")
    caller.reach(preferred, "returned", preferred.address)
    caller.expect(True, "echo", "v4")
    caller.reach(lab.oss1, "stayed", "192.0.2.112")


def scenario(lab):
    caller = Puppet(lab.client)
    server, _ = serve(lab.oss1, lab.oss2)
    checks = [
        an_operator_fails_over,
        each_peer_has_its_own_death_timeout,
        many_sockets_share_one_fate,
        tracepoints_tell_a_links_story,
        a_power_loss_leads_to_the_fallback,
        failback_moves_only_new_connects,
    ]
    run_checks(checks, lab, caller, monitor(lab.client), server)
