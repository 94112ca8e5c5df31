# SPDX-License-Identifier: GPL-2.0
"""Debian's Samba behind the VIP, with its share on the shared disk."""

from helpers.carrying import add_rule, await_carried
from helpers.common import wait_until
from helpers.power_cut import Filesystem
from helpers.shared_disk import SHARE, format_disk, mount_disk
from helpers.writers import RetryingWriter

PASSWORD = "lab"
CONFIGURATION = f"""[global]
netbios name = lab
disable netbios = yes
load printers = no
[share]
path = {SHARE}
read only = no
"""


class Smb(Filesystem):
    name, mountpoint = "SMB", "/mnt/smb"
    layout = "Samba on oss2 behind the VIP, and `rdmasock carry add smb` on every node"
    # The client of Linux 6.12 fails a direct write whose send a reset cuts short, on TCP too.
    writer = RetryingWriter

    def start(self):
        lab = self.lab
        add_rule(*lab.nodes, rule="smb")
        for node in lab.oss1, lab.oss2:
            node.write("/etc/samba/smb.conf", CONFIGURATION)
            node.run(f"mkdir -p /run/samba; yes {PASSWORD} | head -n 2 | smbpasswd -s -a root")
        format_disk(lab)
        self.take_over(lab.oss2)
        options = f"hard,username=root,password={PASSWORD}"
        lab.client.run(f"""mkdir -p {self.mountpoint} &&
            mount -t cifs -o {options} //{lab.vip}/share {self.mountpoint}""")
        await_carried(lab.client)

    def take_over(self, node):
        # A client does not repeat a write that has been answered, so that must be on the disk.
        mount_disk(self.lab, node, "sync")
        self.launch(node, "smbd", "--foreground --no-process-group --debug-stdout")
        wait_until(lambda: node.run("ss -Htln sport = 445"), "smbd to listen", 120)
