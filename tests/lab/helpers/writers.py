# SPDX-License-Identifier: GPL-2.0
"""Programs that write a file and verify it. `finish()` gives the guest's time of each write."""

import json

from helpers.common import program

MIB = 1 << 20
SIZE = 64 * MIB
DEPTH = 16
TIMEOUT = 400


def fio_command(path, size=SIZE):
    return (
        f"fio --direct=1 --rw=randwrite --bs=1M --ioengine=libaio --iodepth={DEPTH}"
        f" --name=demo --filename={path} --size={size} --fallocate=none"
        " --verify=crc32c --verify_fatal=1 --end_fsync=1"
    )


class Fio:
    options = ""

    def __init__(self, node, path):
        command = fio_command(path) + self.options
        print(f"Writing {SIZE // MIB} MiB with checksums:\n  {command}")
        self.node = node
        self.job = node.start(
            f"{command} --output-format=json --output=/tmp/fio.json"
            " --write_lat_log=/tmp/fio --log_alternate_epoch=1 --log_alternate_epoch_clock_id=1"
        )

    def finish(self):
        self.job.wait(TIMEOUT)
        (report,) = json.loads(self.node.read("/tmp/fio.json"))["jobs"]
        assert report["error"] == 0, f"fio reports error {report['error']}"
        assert report["write"]["io_bytes"] == SIZE, report["write"]
        assert report["read"]["io_bytes"] == SIZE, f"fio did not verify all: {report['read']}"
        print(f"fio had no error, and has verified all {SIZE // MIB} blocks")
        # Each line is: milliseconds, latency, direction (1 is a write), ...
        rows = (line.split(", ") for line in self.node.read("/tmp/fio_clat.1.log").splitlines())
        return [int(row[0]) / 1e3 for row in rows if row[2] == "1"]


class BufferedFio(Fio):
    """fio drops the file's cached pages before it verifies them."""

    # Unless it syncs, it can have written all before the power is cut.
    options = f" --direct=0 --fsync={DEPTH}"


class RetryingWriter:
    """fio's job, for a filesystem that may fail a write. fio cannot make one again."""

    def __init__(self, node, path):
        print(f"Writing {SIZE // MIB} MiB directly, {DEPTH} blocks of 1 MiB at a time")
        self.job = node.start(program("retrying_writer", path, SIZE // MIB, DEPTH))

    def finish(self):
        report = json.loads(self.job.wait(TIMEOUT))
        assert not report["wrong"], f"these blocks are wrong: {report['wrong']}"
        print(f"Writes that were made again had given {report['failures']}")
        print(f"All {SIZE // MIB} blocks are verified")
        return report["completed"]
