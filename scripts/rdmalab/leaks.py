# SPDX-License-Identifier: GPL-2.0
"""Has the debug kernel's kmemleak scan the nodes."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import pairwise

from .errors import KernelReport, NodeDown
from .node import Node
from .paths import BUILD

# Those of lockdep and of debugobjects. They are half of all that would be scanned, and keep no
# object alive.
TABLES = {
    *("stack_trace", "stack_trace_hash", "list_entries"),
    *("lock_classes", "lock_chains", "chain_hlocks", "obj_hash"),
}

# kmemleak lists an object once it is 5 s old and two scans have found it lost and unchanged.
# tests/kmod/leak_scan.c says what comes before them, and why.
SCAN = """
set -e; cd /sys/kernel/debug
sleep 5 & insmod /opt/rdmasock/test_leak_scan.ko bounds={bounds}
echo 1 | tee ../slab/kmalloc-[0-9c]*/shrink ../slab/skbuff*/shrink >/dev/null
echo scan >kmemleak; wait
echo scan >kmemleak; head -n 300 kmemleak
"""


def _table_bounds() -> str:
    """The debug kernel runs at the addresses that it was linked for."""
    symbols = map(str.split, (BUILD / "debug/obj/System.map").read_text().splitlines())
    return ",".join(
        f"0x{start},0x{end}"
        for (start, kind, name), (end, _, _) in pairwise(symbols)
        if name in TABLES and kind in "bB"
    )


def look_for_leaks(nodes: list[Node]) -> None:
    """This can be done once for each power-on."""
    script = SCAN.format(bounds=_table_bounds())

    def scan(node: Node) -> None:
        with suppress(NodeDown):
            if leaks := node.run(script, timeout=300):
                raise KernelReport(f"the kernel of {node.name} leaked:\n{leaks}")

    with ThreadPoolExecutor() as pool:
        list(pool.map(scan, nodes))
