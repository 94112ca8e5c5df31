# SPDX-License-Identifier: GPL-2.0
"""An exerciser; then a power cut under buffered writes, on a client that is short of memory."""

import contextlib
import re

from helpers.common import RoceMeter
from helpers.power_cut import running, write_through_a_cut
from helpers.writers import MIB, BufferedFio

# Less than the writer and its file take, so its pages must be written back and reclaimed.
LEFT_MIB = 96
# Between them they read, write, map and truncate files at random, and check what they read.
STRESSORS = {
    "hdd": "--hdd-ops 400 --hdd-bytes 1M --hdd-write-size 12K --hdd-opts wr-seq,rd-rnd,direct",
    "iomix": "--iomix-ops 400 --iomix-bytes 1M",
    "mmap": "--mmap-ops 2 --mmap-bytes 256K --mmap-file",
    "readahead": "--readahead-ops 100 --readahead-bytes 2M",
}


def endure(filesystem):
    client = filesystem.lab.client
    filesystem.writer = BufferedFio
    with running(filesystem):
        meter = RoceMeter(client)
        for stressor, options in STRESSORS.items():
            exercise(client, filesystem.mountpoint, stressor, options)
        assert min(meter.bytes()) > MIB, "that did not cross RDMA"
        with short_of_memory(client):
            write_through_a_cut(filesystem)


@contextlib.contextmanager
def short_of_memory(node):
    def figure(path, pattern):
        return int(re.search(pattern + r"\s+(\d+)", node.read(path))[1])

    node.run("sync; echo 3 >/proc/sys/vm/drop_caches")
    ballast = figure("/proc/meminfo", "MemAvailable:") // 1024 - LEFT_MIB
    node.run(
        f"""mkdir -p /mnt/ballast && mount -t tmpfs -o size=100% ballast /mnt/ballast &&
        fallocate -l {ballast}M /mnt/ballast/file""",
        300,
    )
    before = figure("/proc/vmstat", "pgsteal_file")
    yield
    reclaimed = figure("/proc/vmstat", "pgsteal_file") - before
    print(f"The client reclaimed {reclaimed // 256} MiB of files' pages")
    assert reclaimed > 0, "the client was not short of memory"
    assert figure("/proc/vmstat", "oom_kill") == 0
    node.run("umount /mnt/ballast")


def exercise(node, folder, stressor, options):
    said = node.run(
        f"cd {folder} && stress-ng --{stressor} 1 {options} --verify --timeout 120 --metrics 2>&1",
        300,
    )
    operations = int(re.search(rf"\] {stressor} +(\d+)", said)[1])
    print(f"stress-ng: {operations} operations of {stressor}")
    assert operations > 0 and "passed: 1" in said, said
