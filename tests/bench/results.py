# SPDX-License-Identifier: GPL-2.0
"""What the parts of the benchmark have measured."""

import json
import os
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

REPEATS = int(os.environ.get("BENCH_REPEATS", "5"))


def spread(values: Sequence[float], unit: str = "") -> str:
    """The median, and the range in brackets."""
    median, low, high = (
        f"{value:.0f}" if abs(value) >= 100 else f"{value:.3g}"
        for value in (statistics.median(values), min(values), max(values))
    )
    return f"{median}{unit}" + (f" ({low} to {high})" if len(values) > 1 else "")


def divide(ours: Iterable[float], theirs: Iterable[float]) -> list[float]:
    """Pairs the samples of each repeat, which ran under the same conditions."""
    return [mine / other for mine, other in zip(ours, theirs, strict=True)]


@dataclass
class Figure:
    measure: str
    subject: str
    values: list[float]
    unit: str

    def __str__(self) -> str:
        return f"{self.measure}, {self.subject}: {spread(self.values, ' ' + self.unit)}"


@dataclass
class Ratio:
    measure: str
    peer: str
    values: list[float]
    at_least: float | None
    at_most: float | None

    @property
    def median(self) -> float:
        return statistics.median(self.values)

    @property
    def target(self) -> float | None:
        return self.at_most if self.at_least is None else self.at_least

    @property
    def bound(self) -> str:
        return f"{'≤' if self.at_least is None else '≥'} {self.target:g}×"

    @property
    def met(self) -> bool:
        if self.at_least is not None:
            return self.median >= self.at_least
        return self.at_most is not None and self.median <= self.at_most

    def __str__(self) -> str:
        text = f"{self.measure}, beside {self.peer}: {spread(self.values, '×')}"
        if self.target is None:
            return text
        return f"{text}; target {self.bound}: {'met' if self.met else 'MISSED'}"


@dataclass
class Results:
    figures: list[Figure] = field(default_factory=list)
    ratios: list[Ratio] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def judged(self) -> list[Ratio]:
        return [row for row in self.ratios if row.target is not None]

    def figure(self, measure: str, subject: str, values: Iterable[float], unit: str) -> None:
        """Records one subject's samples."""
        self.figures.append(Figure(measure, subject, list(values), unit))
        print(self.figures[-1], flush=True)

    def ratio(
        self,
        measure: str,
        peer: str,
        values: Iterable[float],
        at_least: float | None = None,
        at_most: float | None = None,
    ) -> None:
        """Records each repeat's ratio. Their median is judged, if there is a bound."""
        assert at_least is None or at_most is None, "a row has one target"
        self.ratios.append(Ratio(measure, peer, list(values), at_least, at_most))
        print(self.ratios[-1], flush=True)

    def note(self, text: str) -> None:
        """Records what a reader of the figures must know, such as a peer's settings."""
        self.notes.append(text)
        print(text, flush=True)

    def save(self, path: Path) -> None:
        path.write_text(json.dumps(asdict(self), indent=1) + "\n")

    def load(self, path: Path) -> None:
        """Adds what another run has saved."""
        saved = json.loads(path.read_text())
        self.figures += [Figure(**row) for row in saved["figures"]]
        self.ratios += [Ratio(**row) for row in saved["ratios"]]
        self.notes += saved["notes"]
