# SPDX-License-Identifier: GPL-2.0
"""Debian's Ceph, with cephx: an OSD on each server, and the monitor and the MDS on oss1."""

import json
import uuid

from helpers.carrying import add_rule, ends
from helpers.common import wait_until
from helpers.power_cut import Filesystem

KEYRING = "/etc/ceph/keyring"
SLOW = 300
EVERYTHING = {"mon": "allow *", "osd": "allow *", "mds": "allow *"}
CAPABILITIES = {
    "mon.": {"mon": "allow *"},
    "client.admin": EVERYTHING,
    "mds.a": EVERYTHING | {"mon": "allow profile mds"},
}
# jerasure needs instructions that the emulated processor lacks.
CONFIGURATION = """[global]
fsid = {fsid}
mon_host = v2:{monitor}:3300
keyring = {keyring}
log_file =
mon_cluster_log_file =
osd_erasure_code_plugins =
osd_objectstore = memstore
osd_pool_default_size = 2
osd_pool_default_min_size = 1
osd_pool_default_pg_num = 8
osd_pool_default_pg_autoscale_mode = off
mon_osd_min_down_reporters = 1
"""


class Ceph(Filesystem):
    name, mountpoint = "CephFS", "/mnt/ceph"
    layout = "a copy on each server's OSD, and `rdmasock carry add ceph` on every node"

    def __init__(self, lab):
        super().__init__(lab)
        self.victim, self.servers = lab.oss2.address, (lab.oss1, lab.oss2)

    def start(self):
        lab = self.lab
        add_rule(*lab.nodes, rule="ceph")
        self._start_monitor()
        for node in self.servers:
            self._start_osd(node)
        self._ceph("osd pool create data", "osd pool create metadata", "fs new lab metadata data")
        lab.oss1.run("mkdir -p /var/lib/ceph/mds/ceph-a")
        self.launch(lab.oss1, "ceph-mds", "-f -i a")
        wait_until(lambda: "up:active" in self._ceph("mds stat"), "the MDS", SLOW)
        lab.client.run(
            f"mkdir -p {self.mountpoint} && mount -t ceph admin@.lab=/ {self.mountpoint}"
            " -o ms_mode=crc",
            SLOW,
        )
        # The client connects to an OSD when it first has something for it.
        lab.client.run(f"for n in $(seq 16); do echo >{self.mountpoint}/$n; done; sync", SLOW)
        wait_until(
            lambda: ends(lab.client, remote_address=self.victim, transport="rdma"), "the link"
        )
        self.earlier = None

    def stored(self):
        """The bytes that each OSD has been sent since this was first asked."""
        self.earlier = self.earlier or self._received()
        return {node: size - self.earlier[node] for node, size in self._received().items()}

    def _received(self):
        return {node: sum(end["bytes_received"] for end in ends(node)) for node in self.servers}

    def _ceph(self, *commands):
        """Starting the command takes many seconds here, so one start runs them all."""
        lines = "".join(f"{command}\n" for command in commands)
        return self.lab.oss1.run(f"ceph <<'END'\n{lines}END", SLOW)

    def _start_monitor(self):
        lab, fsid = self.lab, uuid.uuid4()
        for name, capabilities in CAPABILITIES.items():
            granted = " ".join(f"--cap {kind} '{what}'" for kind, what in capabilities.items())
            lab.oss1.run(f"touch {KEYRING}; ceph-authtool {KEYRING} --gen-key -n {name} {granted}")
        keyring = lab.oss1.read(KEYRING)
        for node in lab.nodes:
            settings = CONFIGURATION.format(fsid=fsid, monitor=lab.oss1.address, keyring=KEYRING)
            node.write("/etc/ceph/ceph.conf", settings)
            node.write(KEYRING, keyring)
        address = f"[v2:{lab.oss1.address}:3300]"
        lab.oss1.run(
            f"""set -e
            mkdir -p /run/ceph /var/lib/ceph/mon/ceph-a
            monmaptool --create --fsid {fsid} --addv a {address} /tmp/monmap
            ceph-mon --mkfs -i a --monmap /tmp/monmap --keyring {KEYRING}""",
            SLOW,
        )
        self.launch(lab.oss1, "ceph-mon", "-f -i a")

    def _start_osd(self, node):
        identity, key = uuid.uuid4(), node.run("ceph-authtool --gen-print-key").strip()
        node.write("/tmp/secret", json.dumps({"cephx_secret": key}))
        number = int(node.run(f"ceph osd new {identity} -i /tmp/secret", SLOW))
        node.run(
            f"""set -e
            mkdir -p /run/ceph /var/lib/ceph/osd/ceph-{number}
            ceph-authtool {KEYRING} -n osd.{number} --add-key {key}
            ceph-osd -i {number} --mkfs --osd-uuid {identity}""",
            SLOW,
        )
        self.launch(node, "ceph-osd", f"-f -i {number}")
