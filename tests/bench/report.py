# SPDX-License-Identifier: GPL-2.0
"""The results, for programs and for the manual."""

import json
from collections.abc import Iterable, Sequence

from results import Ratio, Results, spread


def verdicts(rows: Iterable[Ratio]) -> str:
    listed = [
        {"measure": it.measure, "peer": it.peer, "ratio": it.median, "target": it.target}
        | {"met": it.met}
        for it in rows
    ]
    return json.dumps(listed, indent=1) + "\n"


def _table(heading: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    lines = [heading, ["---"] * len(heading), *rows] if rows else []
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def _ratio(row: Ratio) -> list[str]:
    cells = [row.measure, row.peer, spread(row.values, "×")]
    if row.target is None:
        return cells
    return [*cells, row.bound, "met" if row.met else "**missed**"]


def markdown(results: Results) -> str:
    heading = ["Measure", "Beside", "Ratio: median (range)"]
    figures = [[it.measure, it.subject, spread(it.values, f" {it.unit}")] for it in results.figures]
    blocks = [
        _table([*heading, "Target", "Verdict"], [_ratio(row) for row in results.judged]),
        _table(heading, [_ratio(row) for row in results.ratios if row.target is None]),
        _table(["Measure", "Subject", "Median (range)"], figures),
        *dict.fromkeys(results.notes),
    ]
    return "\n\n".join(filter(None, blocks)) + "\n"
