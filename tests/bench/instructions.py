# SPDX-License-Identifier: GPL-2.0
"""What each subject takes to move the same bytes, in instructions. A ratio is one of speeds."""

import re
import statistics
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from counting import PATIENCE, CountingGuest, counting_guest
from helpers.carrying import counter
from rdmalab import Lab
from results import REPEATS, Results, divide
from settings import LATENCY, OURS, THROUGHPUT
from subjects import MIB, SMC_SETUP, Perftest, Smc, Sockets, Subject, Unaccounted

CARRIED, FLOOR, CM_ALONE = "rdmasock, carried", "the floor", "rdma_cm alone"
RAW_VERBS, SOCKETS = "ib_send_bw", ("rsockets", "SMC-R")
NO_DELAY = "-o TCP_NODELAY=1"
PACKET = 4096
CONNECTS = 100
FEW_LINKS, MANY_LINKS, IDLE_SECONDS = 30, 3000, 60
RECEIVED_PACKETS = "cat /sys/class/infiniband/*/ports/1/hw_counters/rcvd_pkts"

# SMC-R's server gives its packets a MAC of zeros, and soft-RoCE loops back only those that have its
# own. So SMC-R gets a device on lo, which has that MAC. The way back into soft-RoCE is the same.
SMC_ADDRESS = "198.51.100.1"
SMC_DEVICE = f"""
set -e; ip address add {SMC_ADDRESS}/32 dev lo
rdma link add rxe_lo type rxe netdev lo; {SMC_SETUP} pair lo rxe_lo
"""


def address_for(subject: Sockets) -> str | None:
    return SMC_ADDRESS if isinstance(subject, Smc) else None


@dataclass(frozen=True)
class Case:
    unit: str
    size: int
    count: int
    """The units of all its streams together."""
    streams: int = 1
    options: str = ""

    @property
    def echo(self) -> bool:
        return self.size < MIB


WRITES = Case("MiB written", MIB, 64)
MANY_WRITES = replace(WRITES, unit="MiB written by 8 streams", count=128, streams=8)
SENDFILE = replace(WRITES, unit="MiB of sendfile", options="-f")
ECHOES = Case("64 B round trip", 64, 400), Case("4 KiB round trip", 4096, 400)


class Contest:
    def __init__(self, guest: CountingGuest, results: Results) -> None:
        self.guest, self.node, self.results = guest, guest.node, results
        self.samples: dict[tuple[str, str], list[float]] = {}

    def record(
        self, unit: str, name: str, units: int, sample: Callable[[], float], repeats: int = REPEATS
    ) -> None:
        self.samples[unit, name] = values = [sample() for _ in range(repeats)]
        self.results.figure(f"Instructions per {unit}", name, values, "")
        if name != RAW_VERBS:
            self.results.note(f"For each {unit}, {name}:\n\n```\n{self.guest.profile(units)}\n```")

    def run(self, case: Case, name: str, sample: Callable[[Case], float]) -> None:
        """A sample counts only if the device has sent its payload."""

        def checked() -> float:
            before = self.packets()
            instructions = sample(case)
            packets = self.packets() - before
            if packets < case.count * max(1, case.size // PACKET):
                raise Unaccounted(f"soft-RoCE got only {packets} packets for {name}")
            return instructions

        self.record(case.unit, name, case.count, checked)

    def packets(self) -> int:
        return sum(map(int, self.node.run(RECEIVED_PACKETS).split()))

    def sockets(self, subject: Sockets, case: Case) -> float:
        each = case.count // case.streams
        options = f"-p {subject.protocol} -s {case.size} -w {each // 2} -n {each} -c {case.streams}"
        options += f" {'-e' * case.echo} {case.options} {subject.options}"
        return self.guest.traffic(options, address_for(subject)) / (1 if case.echo else case.count)

    def perftest(self, subject: Perftest, case: Case) -> float:
        address, port = self.guest.place().split()
        command = f"stdbuf -oL {subject.name} -R -F -N -p {port} -s {case.size}"
        command += f" -n {case.count} {subject.options}"
        # It says that it waits before it listens.
        client = f"grep -qm1 Waiting; sleep 1; {command} {address}; cat >/dev/null"
        report = self.node.run(f"{command} | {{ {client}; }}", timeout=PATIENCE)
        (mib_per_second,) = re.findall(rf"^ *{case.size} +\S+ +\S+ +(\S+)", report, re.MULTILINE)
        return 1e9 / float(mib_per_second)

    def floor(self, kind: str, size: int, count: int) -> float:
        order = f"{kind} {self.guest.place()} {size} {count}"
        return self.guest.metered(f"echo {order} >/sys/module/test_floor/parameters/run")[0] / count

    def links(self, subject: Sockets, order: str, units: int) -> float:
        place = self.guest.place(address_for(subject))
        command = f"{self.guest.program('links')} {subject.protocol} {place} {order}"
        return self.guest.metered(f"ulimit -n {3 * MANY_LINKS}; {command}")[0] / units

    def measure(self, case: Case, subjects: list[Subject]) -> None:
        for subject in subjects:
            subject.prepare(self.guest.bed)
            if isinstance(subject, Sockets):
                self.run(case, subject.name, partial(self.sockets, subject))
            elif isinstance(subject, Perftest):
                self.run(case, subject.name, partial(self.perftest, subject))

    def measure_carried(self, case: Case) -> None:
        self.node.run(f"rdmasock carry add bench --net {self.node.address} --require")
        carried = Sockets(CARRIED, protocol=6, options=NO_DELAY)
        self.run(case, CARRIED, partial(self.sockets, carried))
        self.node.run("rdmasock carry del bench")

    def measure_tcp(self, case: Case) -> None:
        """TCP on lo, which is what a carried connection pays besides its link."""
        sample = partial(self.sockets, Sockets("TCP", protocol=6, options=NO_DELAY), case)
        self.record(case.unit, "TCP", case.count, sample)

    def speed(self, unit: str, ours: str, peer: str) -> list[float]:
        return divide(self.samples[unit, peer], self.samples[unit, ours])

    def compare(self, unit: str, peer: str, target: float | None) -> None:
        for ours in OURS, CARRIED:
            if (unit, ours) in self.samples:
                measure = f"Speed in instructions, for each {unit}{ours.removeprefix(OURS)}"
                self.results.ratio(measure, peer, self.speed(unit, ours, peer), at_least=target)


def named(subjects: list[Subject], *names: str) -> list[Subject]:
    return [subject for subject in subjects if subject.name in names]


def bulk(contest: Contest) -> None:
    contest.measure(WRITES, named(THROUGHPUT, RAW_VERBS))
    # With 8 queue pairs it does not end in this guest, and it has no sendfile.
    for case in MANY_WRITES, SENDFILE:
        contest.samples[case.unit, RAW_VERBS] = contest.samples[WRITES.unit, RAW_VERBS]
    for case in WRITES, MANY_WRITES:
        contest.measure(case, named(THROUGHPUT, OURS, *SOCKETS))
        contest.measure_carried(case)
        contest.compare(case.unit, RAW_VERBS, 0.91)
        for peer in SOCKETS:
            contest.compare(case.unit, peer, 1.1)
    contest.run(WRITES, FLOOR, lambda case: contest.floor("stream", case.size, case.count))
    contest.compare(WRITES.unit, FLOOR, None)
    for case in WRITES, SENDFILE:
        contest.measure_tcp(case)
    contest.measure(SENDFILE, named(THROUGHPUT, OURS))
    contest.measure_carried(SENDFILE)
    contest.compare(SENDFILE.unit, RAW_VERBS, 0.95)


def round_trips(contest: Contest) -> None:
    for case in ECHOES:
        contest.measure(case, named(LATENCY, OURS, *SOCKETS))
        contest.measure_carried(case)
        contest.measure_tcp(case)
        contest.run(case, FLOOR, lambda case: contest.floor("echo", case.size, case.count))
        cost = {
            name: statistics.median(contest.samples[case.unit, name]) for name in (FLOOR, *SOCKETS)
        }
        better = min(SOCKETS, key=cost.__getitem__)
        within_reach = 0.97 * cost[better] / cost[FLOOR]
        contest.compare(case.unit, better, round(min(1.1, within_reach), 3))
        contest.compare(case.unit, FLOOR, None)


def connects(contest: Contest) -> None:
    unit = "connect and close"
    for subject in named(LATENCY, OURS, "SMC-R"):
        assert isinstance(subject, Sockets)
        subject.prepare(contest.guest.bed)
        churn = partial(contest.links, subject, f"churn {CONNECTS}", CONNECTS)
        before = contest.packets()
        contest.record(unit, subject.name, CONNECTS, churn)
        if contest.packets() - before < CONNECTS * REPEATS:
            raise Unaccounted(f"the connections of {subject.name} did not use soft-RoCE")
    contest.record(unit, CM_ALONE, CONNECTS, partial(contest.floor, "connect", 0, CONNECTS))
    contest.compare(unit, "SMC-R", 1)
    contest.compare(unit, CM_ALONE, 0.9)


def idle_links(contest: Contest) -> None:
    unit = "second"
    # Both ends of a carried link count towards it.
    contest.node.run("rdmasock limits set --listener-memory 2GiB")
    for ours, protocol in (OURS, 259), (CARRIED, 6):
        if ours == CARRIED:
            # With --require, those that wait 3 s for their turn would be reset.
            contest.node.run(f"rdmasock carry add bench --net {contest.node.address}")
        few, many = (f"{count} idle links of {ours}" for count in (FEW_LINKS, MANY_LINKS))
        for name, count in (few, FEW_LINKS), (many, MANY_LINKS):
            hold = partial(
                contest.links,
                Sockets(ours, protocol=protocol),
                f"hold {count} {IDLE_SECONDS}",
                IDLE_SECONDS,
            )
            before = counter(contest.node, "carried")
            contest.record(unit, name, IDLE_SECONDS, hold, repeats=1)
            if ours == CARRIED and counter(contest.node, "carried") - before < 2 * count:
                raise Unaccounted(f"not all of the {name} had a link")
        growth = contest.speed(unit, few, many)
        contest.results.ratio(f"Instructions per second, {many}", few, growth, at_most=3)
    contest.node.run("rdmasock carry del bench")


def prepare(guest: CountingGuest) -> None:
    guest.bed.install("links")
    for node in guest.bed.nodes:
        node.run("modprobe smc")
    guest.node.run(SMC_DEVICE)
    guest.node.run("insmod /opt/rdmasock/test_floor.ko")


def measure(lab: Lab, results: Results) -> None:
    with counting_guest(lab) as guest:
        prepare(guest)
        contest = Contest(guest, results)
        # SMC-R keeps the large buffers of the bulk, which would make its connects dearer.
        for section in connects, round_trips, bulk, idle_links:
            section(contest)
