# SPDX-License-Identifier: GPL-2.0
"""Prints as JSON the KiB that the kernel holds, once it has given up what it only caches.

Threads and their stacks are left out, since idle workers stay for minutes.
"""

import json
from pathlib import Path

PAGE_KIB = 4
THREAD_CACHES = "task_struct", "sighand_cache", "signal_cache"


def rows(path):
    return [line.split() for line in Path(path).read_text().splitlines()]


def empty_caches():
    Path("/proc/sys/vm/drop_caches").write_text("3")
    # Until then, free objects that a processor keeps at hand count as in use.
    for cache in Path("/sys/kernel/slab").iterdir():
        if not cache.is_symlink():
            (cache / "shrink").write_text("1")
    Path("/proc/sys/vm/stat_refresh").write_text("1")


def slab_caches():
    caches = (row for row in rows("/proc/slabinfo")[2:] if row[0] not in THREAD_CACHES)
    return {row[0]: int(row[1]) * int(row[3]) >> 10 for row in caches}


def bare_pages(sizes):
    """Those that no counter claims, as a link's buffers are."""
    at_hand = sum(int(row[1]) for row in rows("/proc/zoneinfo") if row[:1] == ["count:"])
    claimed = "MemFree Active Inactive Unevictable Slab PageTables VmallocUsed Percpu"
    return sizes["MemTotal"] - sum(sizes[name] for name in claimed.split()) - at_hand * PAGE_KIB


def measure():
    empty_caches()
    meminfo = {row[0].rstrip(":"): int(row[1]) for row in rows("/proc/meminfo")}
    pages, caches = bare_pages(meminfo), slab_caches()
    vmalloc = meminfo["VmallocUsed"] - meminfo["KernelStack"]
    sizes = {"slab": sum(caches.values()), "vmalloc": vmalloc, "pages": pages}
    return {"sizes": sizes, "caches": caches}


if __name__ == "__main__":
    print(json.dumps(measure()))
