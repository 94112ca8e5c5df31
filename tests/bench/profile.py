# SPDX-License-Identifier: GPL-2.0
"""Where both nodes spend their time, under rdmasock and under each RDMA peer."""

import re
import signal
from collections import Counter
from contextlib import ExitStack

from contest import SECONDS, Contest
from hosts import Hosts
from rdmalab import Lab
from results import Results
from settings import LATENCY, THROUGHPUT
from subjects import Load, Subject
from testbed import Testbed, started, tool

# The command prints once perf is recording.
RECORD = (
    "exec perf record -qN -a -e cpu-clock -F 997 --timestamp-boundary -o {}"
    " -- sh -c 'echo recording; sleep 600'"
)
# The window leaves out the programs' start and end.
REPORT = "perf report -qi {} --stdio --time 40%-85% -F sample,comm,dso,sym -t @"
SHOWN = {"Task": 5, "Module": 6, "Symbol": 20}


def shares(report: str) -> str:
    totals: dict[str, Counter[str]] = {kind: Counter() for kind in SHOWN}
    for line in filter(str.strip, report.splitlines()):
        samples, task, module, symbol = (cell.strip() for cell in line.split("@", 3))
        totals["Task"][re.sub(r"^kworker/[^-+]*", "kworker", task)] += int(samples)
        totals["Module"][module] += int(samples)
        # Without a symbol, perf gives each address a line.
        name = module if symbol[4:].startswith("0x") else symbol[4:]
        totals["Symbol"][re.sub(r"\[[0-9a-f]+\]", "", name)] += int(samples)
    lines = [f"{totals['Task'].total()} samples"]
    for kind, counts in totals.items():
        lines.append(kind)
        for name, count in counts.most_common(SHOWN[kind]):
            lines.append(f"{count / counts.total():7.1%}  {name}")
    return "\n".join(lines)


def record(bed: Testbed, subject: Subject, load: Load, results: Results) -> None:
    with ExitStack() as stack:
        recorders = [
            stack.enter_context(started(node, RECORD.format(bed.path(node, "perf.data"))))
            for node in bed.nodes
        ]
        for recorder in recorders:
            recorder.wait_for("recording")
        figure = subject.sample(bed, load)
        for recorder in recorders:
            recorder.kill(signal.SIGINT)
        for recorder in recorders:
            recorder.wait(check=False)
    reports = [node.start(REPORT.format(bed.path(node, "perf.data"))) for node in bed.nodes]
    for role, report in zip(("client", "server"), reports, strict=True):
        # perf does not know the mangling of the kernel's Rust.
        text = shares(tool(bed.in_lab, "c++filt", text=report.wait(300)))
        title = f"{load.title}, {subject.name} at {figure:.1f} {'µs' if load.echo else 'MiB/s'}"
        results.note(f"{title}, on the {role}:\n\n```\n{text}\n```")


def measure(lab: Lab | Hosts, results: Results) -> None:
    for subjects, loads in (THROUGHPUT, Contest.bulk_loads), (LATENCY, Contest.echo_loads):
        with Testbed(lab) as bed:
            chosen = [it for it in subjects if it.rdma]
            contest = Contest(bed, chosen, results)
            for load in loads(contest, 3 * SECONDS):
                for subject in contest.subjects:
                    record(bed, subject, load, results)
