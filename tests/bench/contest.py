# SPDX-License-Identifier: GPL-2.0
"""Gives several subjects the same loads in turn, and compares them repeat by repeat."""

import os
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from rdmalab import LabError
from results import REPEATS, Results, divide
from settings import OURS
from subjects import MIB, Load, Subject, Unaccounted
from testbed import Testbed

SECONDS = float(os.environ.get("BENCH_SECONDS", "2"))
STREAMS = [int(word) for word in os.environ.get("BENCH_STREAMS", "1,4,8").split(",") if word]
SIZES = [int(word) for word in os.environ.get("BENCH_SIZES", "64,4096").split(",") if word]
PEERS = os.environ.get("BENCH_PEERS")
# perftest takes no fewer.
FEWEST = 5


@dataclass
class Standings:
    """The samples of one load."""

    load: Load
    samples: dict[str, list[float]]
    results: Results

    def compare(
        self,
        *peers: str,
        ours: str = OURS,
        at_least: float | None = None,
        at_most: float | None = None,
    ) -> None:
        """Records the ratio to the peer with the best median, of those that ran."""
        ran = [peer for peer in peers if peer in self.samples]
        if not ran or ours not in self.samples:
            return
        sign = -1 if self.load.echo else 1
        best = max(ran, key=lambda peer: sign * statistics.median(self.samples[peer]))
        measure = self.load.title + ours.removeprefix(OURS)
        peer = best + "".join(f", which beat {other}" for other in ran if other != best)
        ratios = divide(self.samples[ours], self.samples[best])
        self.results.ratio(measure, peer, ratios, at_least, at_most)


class Contest:
    def __init__(self, bed: Testbed, subjects: Sequence[Subject], results: Results) -> None:
        self._bed, self._results = bed, results
        self.subjects = []
        bed.install("traffic")
        for subject in subjects:
            if PEERS is not None and subject.name not in [OURS, *PEERS.split(",")]:
                continue
            for node in bed.nodes:
                if not node.run(f"{subject.present} && echo present", check=False):
                    self._exclude(subject, f"`{subject.present}` fails on {node}")
                    break
            else:
                subject.prepare(bed)
                self.subjects.append(subject)

    def bulk_loads(self, seconds: float) -> list[Load]:
        if not STREAMS:
            return []
        count = self._count_for(seconds, lambda count: Load(MIB, count))
        return [Load(MIB, max(FEWEST, round(count / it)), it) for it in STREAMS]

    def echo_loads(self, seconds: float) -> list[Load]:
        if not SIZES:
            return []
        count = self._count_for(seconds, lambda count: Load(min(SIZES), count, echo=True))
        return [Load(size, count, echo=True) for size in SIZES]

    def run(self, load: Load, without: Sequence[Subject] = ()) -> Standings:
        order = [subject for subject in self.subjects if subject not in without]
        samples: dict[str, list[float]] = {subject.name: [] for subject in order}
        for _ in range(REPEATS):
            for subject in list(order):
                try:
                    samples[subject.name].append(subject.sample(self._bed, load))
                except Unaccounted as error:
                    self._exclude(subject, str(error))
                    self.subjects.remove(subject)
                    order.remove(subject)
                    del samples[subject.name]
            # No subject always follows the same one.
            order.reverse()
        for name, values in samples.items():
            self._results.figure(load.title, name, values, "µs" if load.echo else "MiB/s")
        return Standings(load, samples, self._results)

    def note_settings(self, title: str) -> None:
        rows = "".join(f"\n| {subject.name} | {subject} |" for subject in self.subjects)
        self._results.note(f"| {title} | Settings |\n| --- | --- |{rows}")

    def _count_for(self, seconds: float, make_load: Callable[[int], Load]) -> int:
        """As many blocks as rdmasock carries in that time."""
        (ours,) = (subject for subject in self.subjects if subject.name == OURS)
        count = 16
        while True:
            load = make_load(count)
            figure = ours.sample(self._bed, load)
            each = figure / 1e6 if load.echo else 1 / figure
            if count * each >= seconds / 8:
                return max(FEWEST, round(seconds / each))
            count = round(seconds / 4 / each)

    def _exclude(self, subject: Subject, reason: str) -> None:
        # The lab has every peer, and a row that it loses is a fault.
        if subject.name == OURS or self._bed.in_lab:
            raise LabError(f"{subject.name} cannot be measured: {reason}")
        self._results.note(f"{subject.name} is absent: {reason}.")
