# SPDX-License-Identifier: GPL-2.0
"""Random faults under checked traffic give no wrong byte, no hang, no false status and no leak.

`make soak` runs it. SOAK_FAULTS is the number of faults. SOAK_SEED repeats those of an earlier run,
though not its timing.
"""

import itertools
import os
import random
import statistics
import sys
import time
from collections import Counter
from pathlib import Path

sys.path.append(str(Path(__file__).parent.parent / "lab"))
import fallback
import faults
import holdings
import status

from helpers.administration import await_peer, peer
from helpers.checked_traffic import Traffic
from helpers.common import PORT, query

FAULTS = int(os.environ.get("SOAK_FAULTS") or 500)
SEED = int(os.environ.get("SOAK_SEED") or random.randrange(1 << 32))
DIALECTS = {"native": 75, "beegfs": 25}
SOCKETS = sum(DIALECTS.values())
# The share of faults after which the next one waits no more than a second for the recovery.
HASTY = 0.35
HANG = 120
TIMEOUT = 900 + 60 * FAULTS

# Both ends are sound, so nothing may blame the protocol, and nothing may run out.
LINK_ENDINGS = {"ECONNRESET", "ETIMEDOUT", "EPIPE", "ENETDOWN", "ENETRESET", "ECONNABORTED", "EOF"}
CONNECT_ERRORS = LINK_ENDINGS - {"EOF"} | {"ECONNREFUSED", "ENODEV"}

# A management queue pair that is not in RTS is a fault of soft-RoCE, and ends all connects.
POST_MORTEM = """
rdmasock peer; rdmasock sockets | awk '{ print $1, $8 }' | sort | uniq -c
rdma resource show qp | grep GSI; ip -4 neighbour
cd /sys/class/infiniband/*/ports/1 && grep -v '^0$' cm_*/* hw_counters/* | xargs
"""


class Soak:
    def __init__(self, lab):
        self.lab = lab
        self.traffic = Traffic(lab, SEED)
        self.fallback_traffic = fallback.FallbackTraffic(lab, SEED + 1)
        self.site = faults.Site(lab, self.traffic, self.fallback_traffic)
        self.status = status.StatusCheck(lab.client)
        self.totals = self.fallback_totals = None
        self.struck = Counter()
        self.early = self.losses = 0
        self.recoveries = []

    def start_client(self):
        self.traffic.call(**DIALECTS)
        self.traffic.call_roll()
        self.totals = self.await_all()
        self.losses = peer(self.lab.client, faults.PEER)["losses"]
        spoken = Counter(it.get("dialect") for it in query(self.lab.client, "sockets"))
        assert spoken >= Counter(DIALECTS), spoken
        self.fallback_traffic.call()
        self.compare_status()

    def stop_client(self, idle):
        self.site.await_boot()
        self.site.kill_programs(self.lab.client)
        holdings.on_each(self.lab.nodes, lambda node: holdings.await_objects(node, idle[node]))
        self.traffic.check()
        self.fallback_traffic.check()

    def await_all(self):
        try:
            return self.traffic.await_all(self.site.holder, SOCKETS, HANG)
        except AssertionError:
            for node in self.lab.client, self.site.holder:
                print(f"{node}:\n{node.run(POST_MORTEM, check=False)}")
            raise

    def callers(self):
        lab = self.lab
        self.fallback_totals = self.fallback_traffic.await_any_servers(HANG)
        pair = {server.address: server for server in (lab.oss2, lab.oss1)}
        return {
            faults.PEER: status.Callers(PORT, {lab.vip: self.site.holder}, self.totals.answered_by),
            fallback.PEER: status.Callers(fallback.PORT, pair, self.fallback_totals.answered_by),
        }

    def compare_status(self, lost=()):
        self.site.repair_deposed()
        self.status.compare(self.callers, self.site.running_servers(), lost)

    def lost_addresses(self, burst):
        """Those that must be reported lost. Of several faults, one can hide another."""
        if len(burst) > 1:
            return set()
        (kind,) = burst
        lost = {self.lab.vip} if kind.moves or kind.cuts_power or kind.fails_over else set()
        first, current = self.lab.oss2.address, self.status.views[fallback.PEER].shown["current"]
        # If the fallback was current, a failback may have come before the order to fail over.
        if kind.cuts_power or (kind.fails_over and current == first):
            lost.add(first)
        return lost

    def reconnect_some(self):
        """That tests where new connects go. After a failback it also spreads the links."""
        before = self.status.views[fallback.PEER]
        self.fallback_traffic.close_some(self.lab.client)
        self.compare_status()
        self.status.check_new_links(fallback.PEER, before)

    def spread_links(self):
        """Has even a short run begin with links at both addresses of the second peer."""
        client, first = self.lab.client, self.lab.oss2.address
        await_peer(client, fallback.PEER, current=first)
        client.run(f"rdmasock peer failover {fallback.PEER}")
        self.compare_status({first})
        await_peer(client, fallback.PEER, current=first)
        self.reconnect_some()
        links = self.status.views[fallback.PEER].links
        assert all(links.values()), f"the links are not at both addresses: {links}"

    def warm_up(self):
        """Makes both lasting nodes load and allocate what they will keep once they have used it."""
        self.start_client()
        self.site.move_vip(announce=True)
        self.traffic.call_roll()
        self.await_all()

    def strike_all(self):
        chance, began, burst = random.Random(SEED), time.monotonic(), []
        for number, kind in enumerate(itertools.islice(faults.plan(chance), FAULTS), 1):
            print(
                f"{number:4} {time.monotonic() - began:6.1f} s  {kind.name:28}", end="", flush=True
            )
            self.struck[kind.name] += 1
            self.early += bool(burst)
            burst.append(kind)
            kind.strike(self.site, chance)
            ended = time.monotonic()
            self.traffic.call_roll()
            hasty, pause = chance.random() < HASTY, chance.random()
            hasty &= number < FAULTS and not kind.harmless
            if hasty and not self.traffic.answer(pause):
                print("not recovered when the next one strikes", flush=True)
                continue
            self.judge(burst, self.await_all(), ended)
            self.compare_status(self.lost_addresses(burst))
            self.reconnect_some()
            burst.clear()

    def judge(self, burst, totals, ended):
        before, self.totals = self.totals, totals
        lost_before, losses = self.losses, peer(self.lab.client, faults.PEER)["losses"]
        self.losses = losses
        errors = totals.link_errors - before.link_errors
        reconnects = totals.connections - before.connections
        self.recoveries.append((totals.time - ended, burst[-1].name))
        print(f"recovered in {totals.time - ended:5.2f} s, {reconnects:3} reconnects", end="  ")
        print(listed(errors), flush=True)
        if any(kind.breaks_all for kind in burst):
            assert reconnects >= SOCKETS, "a link outlived a fault that must end it"
        if all(kind.harmless for kind in burst):
            assert not errors and losses == lost_before, "a node that ran lost a link or was blamed"
        if not any(kind.closes for kind in burst):
            assert not errors["EOF"], "a dead link read as an end of file"

    def summarize(self, seconds):
        totals, (longest, after) = self.totals, max(self.recoveries)
        median = statistics.median(seconds for seconds, _ in self.recoveries)
        print(f"\nSeed {SEED}: {FAULTS} faults in {seconds:.0f} s on {listed(DIALECTS)} sockets")
        for kind in faults.KINDS:
            print(f"  {self.struck[kind.name]:4}  {kind.name}")
        print(f"Devices added again after the loss of the VIP broke soft-RoCE: {self.site.repairs}")
        print(f"Struck during a recovery: {self.early}")
        print(f"Verified: {totals.verified >> 20} MiB in {totals.exchanges} requests and replies")
        print(f"Reconnects: {totals.connections - SOCKETS}")
        print(f"Errors on links: {listed(totals.link_errors)}")
        print(f"Errors from connect: {listed(totals.connect_errors)}")
        print(f"Endings on the servers: {', '.join(sorted(self.traffic.servers_endings()))}")
        print(f"Until all sockets had a reply, from a fault's end: median {median:.2f} s", end=", ")
        print(f"longest {longest:.2f} s ({after})")
        print(f"Status: {listed(self.status.seen)}", end="; ")
        print(f"the longest wait for agreement was {self.status.longest_wait:.2f} s")
        for name, view in self.status.views.items():
            replay = view.replay
            print(f"  {name}: {replay.switches} switches, {replay.downs} outages", end=", ")
            print(f"losses: {listed(replay.losses)}")

    def unexpected_errors(self):
        endings = self.traffic.servers_endings() | self.fallback_traffic.servers_endings()
        connect_errors = set()
        for totals in self.totals, self.fallback_totals:
            endings.update(totals.link_errors)
            connect_errors.update(totals.connect_errors)
        return (endings - LINK_ENDINGS) | (connect_errors - CONNECT_ERRORS)


def listed(counts):
    return ", ".join(f"{count} {name}" for name, count in Counter(counts).most_common())


def leaks(starts):
    """Prints the kernels' memory beside its start, and returns what is beyond the tolerance."""
    ends = holdings.on_each(starts, lambda node: holdings.final_memory(node, starts[node]))
    print(f"Kernel memory in KiB, which may grow by {listed(holdings.TOLERANCE_KIB)}:")
    for node, end in ends.items():
        start = starts[node]
        sizes = (f"{name} {start.sizes[name]} to {size}" for name, size in end.sizes.items())
        print(f"  {node}: {', '.join(sizes)}\n    most grown: {listed(end.grown_caches(start))}")
    return {node: excess for node, end in ends.items() if (excess := end.excess_over(starts[node]))}


def scenario(lab):
    print(f"SOAK_SEED={SEED} SOAK_FAULTS={FAULTS}", flush=True)
    soak = Soak(lab)
    holdings.on_each(lab.nodes, soak.site.set_up)
    lab.client.run(f"rdmasock peer add {faults.PEER} {lab.vip}")
    soak.fallback_traffic.add_peer()
    idle = holdings.on_each(lab.nodes, holdings.objects)
    soak.warm_up()
    soak.stop_client(idle)
    # KASAN holds freed memory back and lockdep keeps what it learns; kmemleak is the judge there.
    lasting = [] if lab.debug else [lab.client, lab.oss1]
    starts = holdings.on_each(lasting, holdings.settled_memory)

    soak.site.give_vip(lab.oss2)
    soak.start_client()
    soak.spread_links()
    began = time.monotonic()
    soak.strike_all()
    soak.summarize(time.monotonic() - began)

    soak.stop_client(idle)
    for node, counts in idle.items():
        print(f"On {node}, as at the start: {', '.join(f'{n} {it}' for it, n in counts.items())}")
    leaked = leaks(starts) if starts else None
    assert not leaked, f"KiB not given back: {leaked}"
    assert not soak.unexpected_errors(), f"no fault explains {soak.unexpected_errors()}"
