# SPDX-License-Identifier: GPL-2.0
"""A thousand sockets lose one server, and make no storm."""

import signal
from collections import defaultdict
from itertools import accumulate, pairwise
from statistics import quantiles

from helpers.administration import await_events, await_peer, has, peer
from helpers.common import PORT, monitor, program, wait_until
from helpers.links import established, queue_pairs, resources
from helpers.tracing import attempts, start_trace, stop_trace

SOCKETS = 1000
# Each connect takes a quarter of a second there. `make test-full` runs this on both kernels.
DEBUG_SOCKETS = 200
MOST_IN_FLIGHT = 16
# The spread is 2 ms for each socket that still waits for the peer, on any port, up to the longest
# backoff. So SOCKETS get the longest spread, and DEBUG_SOCKETS less than half of it.
SPREAD_PER_WAITER, LONGEST_SPREAD = 0.002, 1.0
# Emulated guests connect more slowly than the jitter lets waiters go, so a crowd's pace is that
# of MOST_IN_FLIGHT. The jitter shows on ports that have fewer waiters, and come back one by one.
SMALL_PORTS = range(PORT + 1, PORT + 7)
PATIENCE = 600


def scenario(lab):
    client, sockets = lab.client, DEBUG_SOCKETS if lab.debug else SOCKETS
    groups = dict.fromkeys(SMALL_PORTS, MOST_IN_FLIGHT)
    groups[PORT] = sockets - sum(groups.values())
    standby, active = (
        node.start("exec " + program("crowd", "serve", *groups)) for node in (lab.oss1, lab.oss2)
    )
    active.wait_for("ready")
    for _ in groups:
        proceed(active, "listening")
    arguments = (f"{port}:{count}" for port, count in groups.items())
    crowd = client.start("exec " + program("crowd", "call", lab.vip, *arguments))
    crowd.wait_for("connected", PATIENCE)
    has(peer(client, lab.vip), links=sockets, losses=0)
    ports = {it["id"]: it["remote_port"] for it in established(client)}

    client.run("dmesg --clear")
    watch = monitor(client)
    cut = lab.oss2.power_off()
    print(f"{sockets} links had failed {crowd.wait_for('failed').time - cut:.2f} s after the cut")
    down, torn_down = await_events(watch, lab.vip, ["down", "torn-down"])
    took = (torn_down["time_ns"] - down["time_ns"]) / 1e9
    print(f"they were freed {took:.1f} s after the server was given up")
    assert not queue_pairs(client)
    # Disconnect requests that wait for the dead neighbour would hold the rest up for 46 s.
    assert lab.debug or took < 20

    start_trace(client)
    before = peer(client, lab.vip)["attempts"]
    proceed(crowd, "connecting")
    wait_until(lambda: peer(client, lab.vip)["attempts"] >= before + 4, "four probes")
    has(peer(client, lab.vip), state="down", waiters=sockets)
    lab.move_vip(lab.oss1)
    standby.wait_for("ready")
    for links in accumulate(groups[port] for port in SMALL_PORTS):
        proceed(standby, "listening")
        await_peer(client, lab.vip, links=links)
    proceed(standby, "listening")
    crowd.wait_for("connected", PATIENCE)
    made = attempts(stop_trace(client))

    by_port = defaultdict(list)
    for attempt in made:
        by_port[ports[attempt.socket]].append(attempt)
    probes_take_turns(by_port)
    the_reconnects_spread_as_the_jitter_says(lab, by_port, sockets)
    the_crowd_comes_a_few_at_a_time(by_port[PORT])
    the_outage_is_two_log_lines(lab)
    assert proceed(standby, "accepted").text == f"accepted {sockets}"
    crowd.kill()
    wait_until(lambda: not resources(client), "the links to be freed", PATIENCE)


def proceed(job, until):
    job.kill(signal.SIGUSR1)
    return job.wait_for(until, PATIENCE)


def split(made):
    """A port's attempts up to its first link, and those that came after."""
    count = 1 + next(index for index, it in enumerate(made) if it.connected)
    return made[:count], made[count:]


def probes_take_turns(by_port):
    probes = [probe for made in by_port.values() for probe in split(made)[0]]
    probes.sort(key=lambda it: it.start)
    for probe, following in pairwise(probes):
        assert probe.end <= following.start, (probe, following)
    print(f"{len(probes)} probes in {probes[-1].end - probes[0].start:.1f} s, one at a time")


def the_reconnects_spread_as_the_jitter_says(lab, by_port, waiters):
    delays, shares = [], []
    for port in SMALL_PORTS:
        probes, followers = split(by_port[port])
        starts = {it.socket: it.start for it in reversed(followers)}
        late = [start - probes[-1].end for start in starts.values()]
        delays += late
        # The probe has its link by then, and so have all the sockets of the earlier ports.
        spread = min(SPREAD_PER_WAITER * (waiters - 1), LONGEST_SPREAD)
        shares += [it / spread for it in late]
        waiters -= MOST_IN_FLIGHT
    delays.sort()
    assert len(delays) == len(SMALL_PORTS) * (MOST_IN_FLIGHT - 1), delays
    quartiles = ", ".join(f"{it:.2f}" for it in quantiles(delays))
    print(f"{len(delays)} reconnects began after {delays[0]:.2f} to {delays[-1]:.2f} s", end=", ")
    print(f"with quartiles {quartiles}")

    # Kolmogorov and Smirnov's test against an even spread. Chance fails it once in 100,000 runs.
    errors = [it - (index + 0.5) / len(shares) for index, it in enumerate(sorted(shares))]
    assert min(errors) > -0.25, delays
    # A slow guest can only make them later, so this side has room for a quarter of the spread.
    # On the debug kernel a single connect takes most of the spread, so a late start proves
    # nothing. rust/proto/tests/rules/peer bounds a small crowd's spread in simulated time.
    assert lab.debug or max(errors) < 0.5, delays


def the_crowd_comes_a_few_at_a_time(made):
    probes, followers = split(made)
    changes = sorted([(it.start, 1) for it in followers] + [(it.end, -1) for it in followers])
    most = max(accumulate(change for _, change in changes))
    took = changes[-1][0] - probes[-1].end
    links = sum(it.connected for it in followers)
    print(f"{links} more took {len(followers)} attempts and {took:.1f} s, {most} at once")
    assert most <= MOST_IN_FLIGHT


def the_outage_is_two_log_lines(lab):
    log = lab.client.run("dmesg --notime").splitlines()
    down, back = (line for line in log if "rdmasock" in line)
    assert "is down" in down and "is back" in back, log
