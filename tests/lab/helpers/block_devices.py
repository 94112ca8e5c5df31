# SPDX-License-Identifier: GPL-2.0
"""The kernel's block clients, each with a server behind the VIP whose disk is a shared file."""

from helpers.carrying import add_rule, ends
from helpers.common import wait_until
from helpers.power_cut import Filesystem
from helpers.shared_disk import SHARE, format_disk, mount_disk
from helpers.writers import SIZE

FILE = f"{SHARE}/data"


class BlockDevice(Filesystem):
    """A subclass gives `rule`, `serve()`, and `attach()`, which returns the device's path."""

    layout = "the target on oss2 behind the VIP, and a rule on every node"

    def start(self):
        lab = self.lab
        add_rule(*lab.nodes, rule=self.rule)
        format_disk(lab)
        self.take_over(lab.oss2)
        self.device = self.attach(lab.client)
        wait_until(lambda: {end["transport"] for end in ends(lab.client)} == {"rdma"}, "the links")

    def take_over(self, node):
        # A client does not repeat a write that has been answered, so that must be on the disk.
        mount_disk(self.lab, node, "sync")
        node.run(f"truncate -s {SIZE} {FILE}")
        self.serve(node)

    def path(self):
        return self.device


def await_path(node, pattern):
    return wait_until(lambda: node.run(f"ls -d {pattern}", check=False), pattern).strip()


class Nvme(BlockDevice):
    name, rule = "NVMe/TCP", "nvme"
    NQN = "nqn.2014-08.org.nvmexpress:uuid:5d0c6f0e-6b0b-4f57-9a55-0c1f6a1d7e03"

    def serve(self, node):
        node.run(f"""set -e
            modprobe nvmet-tcp
            mount -t configfs config /sys/kernel/config && cd /sys/kernel/config/nvmet
            mkdir subsystems/{self.NQN}{{,/namespaces/1}} ports/1
            (cd subsystems/{self.NQN}
             echo 1 >attr_allow_any_host; echo lab >attr_serial
             cd namespaces/1
             echo {self.NQN.rpartition(":")[2]} >device_uuid
             echo -n {FILE} >device_path; echo 1 >enable)
            cd ports/1
            echo tcp >addr_trtype; echo ipv4 >addr_adrfam
            echo 0.0.0.0 >addr_traddr; echo 4420 >addr_trsvcid
            ln -s /sys/kernel/config/nvmet/subsystems/{self.NQN} subsystems/""")

    def attach(self, client):
        client.run(f"""modprobe nvme-tcp &&
            nvme connect -t tcp -a {self.lab.vip} -s 4420 -n {self.NQN} --reconnect-delay 1 \\
                --hdr-digest --data-digest""")
        return await_path(client, "/dev/nvme0n1")


class Iscsi(BlockDevice):
    name, rule = "iSCSI", "iscsi --port 3260"
    IQN = "iqn.2000-01.invalid.lab"

    def serve(self, node):
        self.launch(node, "tgtd", "--foreground")
        order = "tgtadm --lld iscsi --tid 1"
        node.run(f"""set -e
            until tgtadm --mode system --op show; do sleep 0.1; done
            {order} --mode target --op new --targetname {self.IQN}:disk
            {order} --mode logicalunit --op new --lun 1 --backing-store {FILE}
            {order} --mode target --op bind --initiator-address ALL""")

    def attach(self, client):
        client.write("/etc/iscsi/initiatorname.iscsi", f"InitiatorName={self.IQN}:client\n")
        client.run("modprobe --all iscsi_tcp sd_mod && mkdir -p /run/lock/iscsi")
        self.launch(client, "iscsid", "--foreground")
        target = f"iscsiadm --mode node --targetname {self.IQN}:disk --portal {self.lab.vip}"
        client.run(f"{target} --op new && {target} --login", 120)
        return await_path(client, "/dev/sda")


class Nbd(BlockDevice):
    name, rule = "nbd", "nbd --port 10809"

    def serve(self, node):
        node.write("/etc/nbd-server/config", f"[generic]\n[disk]\nexportname = {FILE}\n")
        node.run("nbd-server")

    def attach(self, client):
        client.run(f"modprobe nbd && nbd-client -name disk {self.lab.vip} /dev/nbd0")
        return "/dev/nbd0"
