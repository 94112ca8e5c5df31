# SPDX-License-Identifier: GPL-2.0
"""A guest that has both ends of each connection, and whose instructions are counted.

Its clock advances a nanosecond for each instruction and skips idle time, so a program that times
itself counts the instructions of both ends and of soft-RoCE. meter.c says where they went.
"""

import bisect
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from rdmalab import Lab
from rdmalab.paths import BUILD, TOP
from testbed import Testbed, build, tool

METER = BUILD / "bench-programs/meter"
READING = BUILD / "bench-programs/reading"
# The default processor has no carry-less multiply, so soft-RoCE's checksum would hide all else.
OPTIONS = (
    *("-icount", "shift=0,sleep=off", "-cpu", "Westmere"),
    *("-plugin", f"{METER.relative_to(TOP)},to={READING.relative_to(TOP)}"),
)
PATIENCE = 1200
SHOWN = {"Module": 6, "Function": 25}


class CountingGuest:
    def __init__(self, bed: Testbed) -> None:
        self.bed, self.node = bed, bed.server
        self.blocks: Counter[int] = Counter()
        """The instructions of the last metered command, by the address of their block."""

    def place(self, address: str | None = None) -> str:
        return f"{address or self.node.address} {next(self.bed.ports)}"

    def program(self, name: str) -> str:
        return self.bed.path(self.node, name)

    def metered(self, command: str) -> tuple[int, str]:
        """The instructions that the command had counted, and its output."""
        READING.unlink(missing_ok=True)
        output = self.node.run(command, timeout=PATIENCE)
        self.blocks = Counter()
        for address, instructions in map(str.split, READING.read_text().splitlines()):
            self.blocks[int(address, 16)] += int(instructions)
        return self.blocks.total(), output

    def traffic(self, options: str, address: str | None = None) -> float:
        """The nanoseconds that traffic.c has timed. Idle time races ahead between two commands,
        so one starts both ends."""
        command, place = f"{self.program('traffic')} {options}", self.place(address)
        _, seconds = self.metered(
            f"{command} serve {place} | {{ read; {command} send {place}; }}",
        )
        return float(seconds) * 1e9

    def profile(self, units: int) -> str:
        """Where the last metered command's instructions went, for each of its units."""
        listed = map(str.split, self.node.read("/proc/kallsyms").splitlines())
        symbols = sorted(
            (int(address, 16), name, "".join(module) or "[kernel]")
            for address, kind, name, *module in listed
            if kind in "tTwW"
        )
        symbols.insert(0, (0, "[programs]", "[programs]"))
        totals: dict[str, Counter[str]] = {kind: Counter() for kind in SHOWN}
        for address, instructions in self.blocks.items():
            _, name, module = symbols[bisect.bisect(symbols, address, key=lambda it: it[0]) - 1]
            totals["Module"][module] += instructions
            totals["Function"][name] += instructions
        lines = []
        for kind, counts in totals.items():
            lines.append(kind)
            for name, count in counts.most_common(SHOWN[kind]):
                lines.append(f"{count / units:11,.0f} {count / counts.total():6.1%}  {name}")
        return re.sub(r"\[[0-9a-f]+\]", "", tool(True, "c++filt", text="\n".join(lines)))


@contextmanager
def counting_guest(lab: Lab) -> Iterator[CountingGuest]:
    build(True, METER.name)
    lab.oss2.power_off()
    lab.oss1.power_off()
    lab.oss1.power_on(qemu_options=OPTIONS)
    # TCP then makes the segments that it would for the lab's interface.
    lab.oss1.run("ip link set lo mtu 4200")
    with Testbed(lab) as bed:
        bed.install("traffic")
        yield CountingGuest(bed)
