# SPDX-License-Identifier: GPL-2.0
"""The faults of the soak. Each ends with the VIP on a server that listens and can be reached.

Only oss2 loses its power, so that the client and oss1 keep whatever they leak until the end.
No port goes down and no queue discipline is replaced, since both break soft-RoCE itself.
"""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import fallback

from helpers.administration import NOBODY
from helpers.common import PORT, program, reload
from helpers.ordeal import short_of_memory

PEER = "oss"
PEERS = PEER, fallback.PEER
# A packet that the queue refused would fail its queue pair, so there is room for all.
NETEM = "root netem limit 100000"
STUCK_PORT, STUCK_PORTS = 8000, 8


class Site:
    """The lab, its traffic, and which server has the VIP."""

    def __init__(self, lab, traffic, fallback_traffic):
        self.lab, self.traffic, self.fallback_traffic = lab, traffic, fallback_traffic
        self.client, self.holder = lab.client, lab.oss2
        self._background = ThreadPoolExecutor(1)
        self._boot = None
        self._deposed = set()
        self.repairs = 0

    def set_up(self, node):
        node.run(f"""set -e
            tc qdisc add dev {node.interface} {NETEM}
            sysctl --ignore kernel.sched_autogroup_enabled=0
            rdmasock limits set --user-memory 2MiB""")
        if node is not self.client:
            self.serve(node)

    def serve(self, server):
        self.traffic.serve(server)
        self.fallback_traffic.serve(server)

    def kill_programs(self, node):
        self.traffic.kill(node)
        self.fallback_traffic.kill(node)

    def running_servers(self):
        booting = self._boot and not self._boot.done()
        return [self.lab.oss1] if booting else [self.lab.oss1, self.lab.oss2]

    def await_boot(self):
        if self._boot:
            self._boot.result()

    def cut_power(self):
        """oss2 starts again at once, while the soak goes on."""

        def boot():
            self.lab.oss2.power_on()
            self.set_up(self.lab.oss2)

        self.lab.oss2.power_off()
        self._boot = self._background.submit(boot)

    def give_vip(self, server, announce=True):
        if server is self.lab.oss2:
            self.await_boot()
        if server in self._deposed:
            self._deposed.remove(server)
            self._repair(server)
        if self.holder is not server and self.holder.powered:
            self._deposed.add(self.holder)
        self.lab.move_vip(server, announce)
        self.holder = server

    def repair_deposed(self):
        """The second peer needs a server that has lost the VIP, too."""
        for server in self._deposed.intersection(self.running_servers()):
            self._repair(server)

    def _repair(self, server):
        """rxe fails its management queue pair for good if the address of a packet has just gone."""
        if "GSI state ERR" in server.run("rdma resource show qp"):
            self.repairs += 1
            renew_device(server)

    def move_vip(self, announce):
        self.give_vip(self.lab.oss1 if self.holder is self.lab.oss2 else self.lab.oss2, announce)

    def either_end(self, chance):
        return chance.choice([self.client, self.holder])


def impair(nodes, how, seconds):
    """Spoils what the nodes send."""

    def command(node):
        change = f"tc qdisc change dev {node.interface} {NETEM}"
        return f"{change} {how} && sleep {seconds:.2f} && {change}"

    for job in [node.start(command(node)) for node in nodes]:
        job.wait()


def renew_device(node):
    node.delete_device()
    node.add_device()


def power_loss(announce):
    def strike(site, _):
        site.cut_power()
        site.give_vip(site.lab.oss1, announce)

    return strike


def reboot(site, _):
    site.cut_power()
    site.give_vip(site.lab.oss2, announce=False)


def live_move(announce):
    return lambda site, _: site.move_vip(announce)


def short_cut(site, chance):
    impair([site.client, site.holder], "loss 100%", chance.uniform(0.1, 1.2))


def long_cut(site, chance):
    impair([site.client, site.holder], "loss 100%", chance.uniform(2.5, 5))


def one_way_cut(site, chance):
    impair([site.either_end(chance)], "loss 100%", chance.uniform(1, 4.5))


def loss_and_delay(site, chance):
    loss, delay = chance.randint(1, 10), chance.randint(5, 50)
    how = f"loss {loss}% delay {delay}ms reorder 5% duplicate 1%"
    impair([site.either_end(chance)], how, chance.uniform(1, 2))


def kill_server(site, _):
    site.kill_programs(site.holder)
    site.serve(site.holder)


def reload_module(site, _):
    site.kill_programs(site.holder)
    reload(site.holder)
    site.serve(site.holder)


def for_each_peer(order):
    return " && ".join(f"rdmasock peer {order} {name}" for name in PEERS)


def order_failover(site, _):
    site.client.run(for_each_peer("failover"))


def abort_and_resume(site, chance):
    pause = chance.uniform(0, 0.5)
    site.client.run(f"{for_each_peer('abort')} && sleep {pause:.2f}")
    site.client.run(for_each_peer("resume"))


def freeze_client(site, chance):
    site.client.freeze()
    time.sleep(chance.uniform(0.5, 5))
    site.client.thaw()


def spin(node, chance):
    """For longer than the death timeout."""
    spinner = f"timeout {chance.uniform(2.5, 4):.2f} bash -c 'while :; do :; done'"
    node.run(f"for _ in $(seq 8); do {spinner} & done; wait")


def starve_caller(site, chance):
    node = site.either_end(chance)
    caller = "$(pgrep --full 'checked_(client|server)[.]py')"
    lower = chance.choice(["renice 19", "chrt --idle --pid 0"])
    node.run(f"{lower} {caller}")
    spin(node, chance)
    node.run(f"renice 0 {caller} && chrt --other --pid 0 {caller}")


def press_memory(then):
    def strike(site, chance):
        node = site.either_end(chance)
        with short_of_memory(node):
            # It must also fill what the links give back when they fail.
            reader = node.start("dd if=$(findmnt -no SOURCE /) of=/dev/null bs=1M count=400")
            then(site, chance)
            reader.wait()

    return strike


def second_user(site, _):
    stuck = site.holder.start(f"exec {NOBODY} {program('stuck_listener', STUCK_PORT, STUCK_PORTS)}")
    stuck.wait_for("listening")
    greedy = program("greedy_user", site.lab.vip, PORT, STUCK_PORT, STUCK_PORTS)
    user = site.client.start(f"exec {NOBODY} {greedy}")
    user.wait_for("full", 120)
    site.traffic.close_some(site.client)
    time.sleep(1)
    for job in user, stuck:
        job.kill()
        job.wait(check=False)


class Kind(NamedTuple):
    name: str
    strike: Callable
    weight: int
    breaks_all: bool = False
    """No link can survive it."""
    closes: bool = False
    """The server closes sockets, so the client may read an end of file."""
    harmless: bool = False
    """It must cost no link, and the server must not be blamed."""
    moves: bool = False
    cuts_power: bool = False
    fails_over: bool = False


FAILBACK = Kind("live move, announced", live_move(True), 2, moves=True)
POWER = {"breaks_all": True, "cuts_power": True}
FAILOVER = {"breaks_all": True, "fails_over": True}
KINDS = [
    Kind("power loss, announced move", power_loss(True), 2, moves=True, **POWER),
    Kind("power loss, silent move", power_loss(False), 1, moves=True, **POWER),
    Kind("reboot with the VIP", reboot, 1, **POWER),
    FAILBACK,
    Kind("live move, silent", live_move(False), 2, moves=True),
    Kind("short cut", short_cut, 3),
    Kind("long cut", long_cut, 2),
    Kind("one-way cut", one_way_cut, 2),
    Kind("loss, delay and reordering", loss_and_delay, 3),
    Kind("server killed", kill_server, 2, breaks_all=True, closes=True),
    Kind("server's module reloaded", reload_module, 2, breaks_all=True, closes=True),
    Kind("server's device deleted", lambda site, _: renew_device(site.holder), 2, breaks_all=True),
    Kind("client's device deleted", lambda site, _: renew_device(site.client), 2, breaks_all=True),
    Kind("peer failover", order_failover, 3, **FAILOVER),
    Kind("peer abort and resume", abort_and_resume, 3, breaks_all=True),
    Kind("client frozen", freeze_client, 2),
    Kind("client closes abruptly", lambda site, _: site.traffic.close_some(site.client), 3),
    Kind("server closes abruptly", lambda s, _: s.traffic.close_some(s.holder), 3, closes=True),
    Kind("load on the client", lambda site, chance: spin(site.client, chance), 1, harmless=True),
    Kind("load on the server", lambda site, chance: spin(site.holder, chance), 1, harmless=True),
    Kind("low-priority caller", starve_caller, 2, harmless=True),
    Kind("memory pressure", press_memory(lambda *_: None), 1, harmless=True),
    Kind("failover, short of memory", press_memory(order_failover), 1, **FAILOVER),
    Kind("second user", second_user, 2, harmless=True),
]


def plan(chance):
    """Kinds without end, in random order: each of them once, and then by weight."""
    deck, on_oss2 = list(KINDS), True
    while True:
        chance.shuffle(deck)
        for kind in deck:
            if kind.cuts_power and not on_oss2:
                yield FAILBACK
                on_oss2 = True
            yield kind
            on_oss2 ^= kind.moves
        deck = [kind for kind in KINDS for _ in range(kind.weight)]
