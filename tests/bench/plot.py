# SPDX-License-Identifier: GPL-2.0
"""A gnuplot script that draws each judged row by its distance from its target."""

from collections.abc import Sequence

from results import Ratio, spread

# It has a background of its own, since a page may be light or dark.
SCRIPT = """
set encoding utf8
set terminal svg size {width},{height} font "sans-serif,12" noenhanced background "white"
set title "rdmasock beside each target: the median, and the range of the repeats"
set xlabel "Times better than the target, cut off at {farthest}"
set logscale x 2
set xrange [{low}:{high}]
set xtics ({ticks}) scale 0
set yrange [{rows} - 0.4:-0.6]
set ytics scale 0
set y2range [{rows} - 0.4:-0.6]
set y2tics scale 0
set border 0
set grid xtics ytics linetype 1 linecolor "#e4e4e4"
set arrow from 1, graph 0 to 1, graph 1 nohead linecolor "#333333"
unset key
$rows <<END
{data}
END
plot $rows using 2:0:($3 - $2):(0):5 with vectors nohead linewidth 2 linecolor rgb variable, \\
    $rows using 1:0:4:5:ytic(6):y2tic(7) with points pointtype variable linecolor rgb variable
"""
# A point type and a colour each.
MET, MISSED = f"7 {0x1F6FB5}", f"13 {0xC8500A}"
FARTHEST = 4


def _margin(row: Ratio, value: float) -> float:
    assert row.target is not None
    if row.target:
        margin = min(max(value / row.target, 1 / FARTHEST), FARTHEST)
    else:
        margin = FARTHEST if value > 0 else 1
    return 1 / margin if row.at_least is None else margin


def script(rows: Sequence[Ratio]) -> str:
    data, every = [], [1.0]
    for row in rows:
        margins = [_margin(row, value) for value in row.values]
        every += margins
        verdict = f"{spread([row.median], '×')} for {row.bound}{'' if row.met else ', missed'}"
        data.append(
            f"{_margin(row, row.median)} {min(margins)} {max(margins)} {MET if row.met else MISSED}"
            f' "{row.measure}: {row.peer.partition(",")[0]}" "{verdict}"'
        )
    longest = max(len(line.split('"')[1]) for line in data)
    return SCRIPT.format(
        width=560 + 8 * longest,
        height=110 + 22 * len(rows),
        low=min(every) / 1.15,
        high=max(every) * 1.15,
        ticks=", ".join(f'"{it:g}" {it}' for it in (0.25, 0.35, 0.5, 0.7, 1, 1.4, 2, 2.8, 4)),
        rows=len(rows),
        farthest=FARTHEST,
        data="\n".join(data),
    )
