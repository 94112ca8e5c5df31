# SPDX-License-Identifier: GPL-2.0
"""Debian's knfsd behind the VIP, with its files and its record of clients on the shared disk."""

from helpers.carrying import PLAIN, PLAIN_ADDRESS, add_plain_client, add_rule, await_carried, ends
from helpers.power_cut import Filesystem, demonstrate
from helpers.shared_disk import SHARE, format_disk, mount_disk
from helpers.writers import MIB, fio_command

NCONNECT = 4
# A client reclaims its open files only from a server of the same scope. The standby's grace period
# ends as soon as all the clients in nfsdcld's record have done so.
CONFIGURATION = f"""[nfsd]
scope = lab
[nfsdcld]
storagedir = {SHARE}/clients
"""


def prepare(node):
    """Starts all that a standby can have running."""
    add_rule(node, rule="nfs")
    node.run("mkdir -p /etc/nfs.conf.d")
    node.write("/etc/nfs.conf.d/lab.conf", CONFIGURATION)
    node.run("""set -e
        modprobe nfsd
        mount -t nfsd nfsd /proc/fs/nfsd
        mkdir -p /run/rpc_pipefs && mount -t rpc_pipefs none /run/rpc_pipefs
        rpcbind
        rpc.mountd""")


def serve(lab, node, options):
    mount_disk(lab, node)
    node.run(f"exportfs -o rw,sync,no_root_squash,no_subtree_check,fsid=0{options} '*:{SHARE}'")
    # The kernel waits only a second for it.
    node.start("exec nfsdcld --foreground --debug").wait_for("Starting event dispatch")
    node.run("nfsdctl autostart || rpc.nfsd")


def mount(lab, version, mountpoint, options="", prefix=""):
    source, locks = (SHARE, ",nolock") if version == "3" else ("/", "")
    command = f"mount -t nfs -o vers={version},hard{locks}{options} {lab.vip}:{source} {mountpoint}"
    lab.client.run(f"mkdir -p {mountpoint} && {prefix} {command}")


class Nfs(Filesystem):
    mountpoint = "/mnt/nfs"
    layout = "knfsd on oss2 behind the VIP, and `rdmasock carry add nfs` on every node"

    def __init__(self, lab, version, options=""):
        """The options are for both the export and the mount."""
        super().__init__(lab)
        self.version, self.options, self.name = version, options, f"NFS {version}"

    def start(self):
        lab = self.lab
        for node in lab.oss1, lab.oss2:
            prepare(node)
        format_disk(lab)
        self.take_over(lab.oss2)
        add_rule(lab.client, rule="nfs")
        mount(lab, self.version, self.mountpoint, f",nconnect={NCONNECT}{self.options}")
        # Each connection is made when it is first used.
        lab.client.run(f"for _ in $(seq {2 * NCONNECT}); do stat -f {self.mountpoint}; done")
        await_carried(lab.client, count=NCONNECT)

    def take_over(self, node):
        serve(self.lab, node, self.options)


class NfsWithPlainClient(Nfs):
    """A client with no rdmasock writes and verifies a file of its own all the while."""

    def start(self):
        super().start()
        lab = self.lab
        add_plain_client(lab.client)
        # NFS 4 knows a client by its host's name.
        renamed = """unshare --uts sh -c 'hostname plain && exec "$@"' sh"""
        mount(lab, self.version, "/mnt/plain", prefix=f"{PLAIN} {renamed}")
        assert ends(lab.oss2, remote_address=PLAIN_ADDRESS, reason="unclaimed")
        fio = fio_command("/mnt/plain/plain", 4 * MIB)
        self.plain = lab.client.start(f"until test -e /tmp/stop; do {fio} || exit; echo done; done")
        self.plain.wait_for("done", 200)


def fail_over_beside_a_plain_client(lab, version):
    filesystem = NfsWithPlainClient(lab, version)
    demonstrate(filesystem)
    lab.client.write("/tmp/stop", "")
    filesystem.plain.wait(300)
    lab.client.run(fio_command("/mnt/plain/plain", 4 * MIB), 300)
    assert ends(lab.oss1, remote_address=PLAIN_ADDRESS, reason="unclaimed")
    await_carried(lab.client, count=NCONNECT)
