# SPDX-License-Identifier: GPL-2.0
"""Debian's MooseFS on the lab, with its connections carried on RDMA.

Each server runs a chunkserver, and every file has a copy on both. The master is behind
the VIP and keeps its metadata on the shared disk, so either server can run it.
"""

import time

from helpers.power_cut import Filesystem
from helpers.writers import MIB

# Otherwise each connection's first bytes would go by TCP, while its link is made.
RUN = "rdmasock run --require --"
MOUNT = "/mnt/mfs"
METADATA = "/srv/metadata"
CHUNKS = "/srv/chunks"

# The default nice level, -19, would starve the kernel's workers on a single processor.
DAEMON = {"WORKING_USER": "root", "WORKING_GROUP": "root", "NICE_LEVEL": 0}


def configure(node, daemon, **settings):
    lines = (f"{name} = {value}\n" for name, value in (DAEMON | settings).items())
    node.write(f"/etc/mfs/{daemon}.cfg", "".join(lines))


class MooseFS(Filesystem):
    name, mountpoint = "MooseFS", MOUNT
    layout = "a chunkserver on each server, and the master on oss2 behind the VIP"
    most_by_tcp = 0
    # Its write cache completes the first writes at once.
    cut_after = 12 * MIB

    def __init__(self, lab):
        super().__init__(lab)
        self.servers = lab.oss1, lab.oss2

    def start(self):
        lab = self.lab
        for node in self.servers:
            self._configure(node)
        lab.oss2.run(f"mkfs.ext4 -q -E nodiscard {lab.shared_disk} 128M")
        self._mount_metadata(lab.oss2)
        lab.oss2.run(f"cp /var/lib/mfs/metadata.mfs.empty {METADATA}/metadata.mfs")
        self._launch(lab.oss2, "mfsmaster", "-f").wait_for("daemon initialized properly")
        chunkservers = [self._launch(node, "mfschunkserver", "-f") for node in self.servers]
        # The master is slow beside a starting daemon.
        for chunkserver in chunkservers:
            chunkserver.wait_for(f"scanning folder {CHUNKS}/: complete")

        self.mount()
        lab.client.run(f"mfssetsclass 2CP {MOUNT}")
        self._wait_for_two_copies()

    def mount(self):
        lab = self.lab
        # The default write cache would swallow the whole outage before fio saw any of it.
        lab.client.run(f"mkdir -p {MOUNT}")
        # Without the delay, mfsmount exits if the master takes a second to make its session.
        options = "mfswritecachesize=16,mfsnice=0,mfsdelayedinit"
        self._launch(lab.client, "mfsmount", f"-f -H {lab.vip} -o {options} {MOUNT}")
        lab.client.run(f"until mountpoint -q {MOUNT}; do sleep 0.2; done")

    def take_over(self, node):
        """Starts the master from what its dead twin left on the shared disk."""
        self._mount_metadata(node)
        self._launch(node, "mfsmaster", "-f -a").wait_for("daemon initialized properly")

    def stored(self):
        """The bytes on each chunkserver's disk."""
        blocks = f"find {CHUNKS} -name 'chunk_*' -printf '%b\\n'"
        return {node: 512 * sum(map(int, node.run(blocks).split())) for node in self.servers}

    def _configure(self, node):
        node.run(f"mkdir -p {METADATA} {CHUNKS}")
        node.write("/etc/mfs/mfsexports.cfg", "* / rw,alldirs,admin,maproot=0:0\n")
        node.write("/etc/mfs/mfshdd.cfg", f"{CHUNKS}\n")
        # Mode 2 has each change on the disk before the master answers.
        configure(node, "mfsmaster", DATA_PATH=METADATA, CHANGELOG_SAVE_MODE=2)
        configure(
            node,
            "mfschunkserver",
            MASTER_HOST=self.lab.vip,
            MASTER_RECONNECTION_DELAY=1,
            # The master tells clients this address, which must never be the VIP.
            BIND_HOST=node.address,
            CSSERV_LISTEN_HOST=node.address,
            HDD_TEST_SPEED=0,
        )

    def _mount_metadata(self, node):
        node.run(f"mount -o sync {self.lab.shared_disk} {METADATA}")

    def _launch(self, node, program, arguments):
        return self.launch(node, program, arguments, RUN)

    def _wait_for_two_copies(self):
        """A chunk made before both chunkservers have registered would have only one."""
        probe = f"{MOUNT}/probe"
        deadline = time.monotonic() + 60
        while True:
            copies = self.lab.client.run(f"echo >{probe}; mfsfileinfo {probe}; rm {probe}")
            if all(f"{node.address}:" in copies for node in self.servers):
                return
            assert time.monotonic() < deadline, f"a chunkserver has not registered:\n{copies}"
            time.sleep(0.5)
