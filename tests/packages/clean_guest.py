# SPDX-License-Identifier: GPL-2.0
"""A clean Debian client under systemd gets the packages, and mounts MooseFS from fstab.

It goes through planned moves, a server's crash, an upgrade, a mistake in the file and a purge.
"""

import shutil
import signal
import sys
import time
from pathlib import Path
from tempfile import TemporaryFile

sys.path.insert(0, str(Path(__file__).parents[1] / "lab"))

from helpers import manual
from helpers.cluster import AGENT, told_of_drain
from helpers.common import RoceMeter, monitor, query, wait_until
from helpers.moosefs import METADATA, MOUNT, MooseFS
from rdmalab.machine import KERNEL_OPTIONS
from rdmalab.paths import BUILD

OPTIONS = [
    *(KERNEL_OPTIONS, "root=LABEL=clean net.ifnames=0"),
    # An emulated console is slow, and so may the host be.
    "systemd.show_status=error systemd.log_level=warning systemd.mask=getty.target",
    "systemd.default_timeout_start_sec=600 systemd.default_device_timeout_sec=600",
    # The image leaves out modules that these need.
    "systemd.mask=systemd-binfmt.service modprobe.blacklist=kvm_amd",
]
BOOT = [
    *("-kernel", "build/clean/vmlinuz", "-initrd", "build/clean/initrd"),
    *("-append", " ".join(OPTIONS)),
]
CONFIG = """\
[[peer]]
name = "master"
addresses = ["{vip}"]
connect-timeout = "2min"
"""
SIZE = 4 << 20
BEGUN = time.monotonic()


def step(what):
    print(f"{time.monotonic() - BEGUN:4.0f} s  {what}")


class Client(MooseFS):
    """The filesystem, with a client that keeps its disk and mounts as it boots."""

    def __init__(self, lab, disk):
        super().__init__(lab)
        self.node, self.disk = lab.client, disk

    def boot(self, expected="running"):
        self.node.boot(self.disk, BOOT)
        state = self.node.run("systemctl is-system-running --wait", timeout=900, check=False)
        assert state.strip() == expected, self.node.run("systemctl --failed; journalctl -b -n 60")

    def reboot(self, expected="running"):
        self.node.start("systemctl reboot")
        wait_until(lambda: not self.node.powered, "the client to reboot", timeout=900)
        self.boot(expected)

    def mount(self):
        step("reboot")
        source = f"{self.lab.vip}:/"
        line = f"{source} {MOUNT} rdmasock.moosefs _netdev,fsname={source},mfsnice=0 0 0"
        self.node.run(f"echo '{line}' >>/etc/fstab")
        self.reboot()
        assert self.node.run(f"findmnt -no FSTYPE {MOUNT}").startswith("fuse")


class HalfWritten:
    """A file of which half is written now, and half after `resume()`, through one descriptor."""

    def __init__(self, node, name):
        self.node, self.path, self.meter = node, f"{MOUNT}/{name}", RoceMeter(node)
        self.checksum = node.run(f"head -c {SIZE} /dev/urandom | tee /run/data | cksum")
        half = f"dd bs={SIZE // 2} count=1 conv=fsync status=none"
        self.writer = node.start(
            f"set -e; exec </run/data 3>{self.path}; {half} >&3; echo half;"
            f" until test -e /run/resume; do sleep 0.2; done; rm /run/resume; {half} >&3"
        )
        self.writer.wait_for("half")

    def resume(self):
        self.node.write("/run/resume", "")

    def finish(self):
        self.writer.wait(300)
        assert self.meter.bytes()[0] >= SIZE


def scenario(lab):
    with TemporaryFile(dir=BUILD) as disk:
        with (BUILD / "clean/root.img").open("rb") as image:
            shutil.copyfileobj(image, disk)
        disk.flush()
        filesystem = Client(lab, disk)
        client = lab.client

        step("boot")
        client.power_off()
        filesystem.boot()
        assert traces(client) == ""

        step("install")
        install(client, BUILD / "deb")
        config = CONFIG.format(vip=lab.vip)
        client.write("/etc/rdmasock.toml", config)
        client.run("systemctl reload-or-restart rdmasock && rdmasock doctor")
        assert master(client)["connect_timeout_ms"] == 120_000
        client.run(f"OCF_RESKEY_ip={lab.vip} {AGENT} validate-all")

        filesystem.start()
        check_order(client)
        assert master(client)["links"] > 0

        step("a planned move, and back")
        files = [
            write_through_a_move(filesystem, lab.oss2, lab.oss1),
            write_through_a_move(filesystem, lab.oss1, lab.oss2),
        ]

        step("failover")
        losses = master(client)["losses"]
        files.append(write_through_failover(lab, filesystem))

        step("upgrade")
        mounted = unit(client, "mnt-mfs.mount", "ActiveEnterTimestampMonotonic")
        install(client, BUILD / "clean/next")
        assert client.run("dpkg-query -W 'rdmasock-tools' 'rdmasock-modules-*'").count("+next") == 2
        assert client.read("/etc/rdmasock.toml") == config
        assert unit(client, "mnt-mfs.mount", "ActiveEnterTimestampMonotonic") == mounted
        assert master(client)["losses"] > losses

        step("verify, through a new mount that has nothing cached")
        client.run(f"umount {MOUNT} && mount {MOUNT}")
        for file in files:
            assert client.run(f"cksum <{file.path}", timeout=120) == file.checksum

        step("reboot with a mistake in the file")
        survive_a_mistake(filesystem, config)

        step("purge")
        client.run(f"umount {MOUNT} && sed -i /rdmasock/d /etc/fstab")
        wait_until(lambda: not query(client, "sockets"), "the mount's sockets to close")
        client.run("cp /usr/bin/rdmasock /root/command")
        client.run("apt-get purge -y 'rdmasock-*' && rmmod rdmasock", timeout=900)
        assert traces(client) == ""
        assert unit(client, "rdmasock.service", "ActiveState") == "inactive"

        step("the module that DKMS built")
        client.put(BUILD / "clean/dkms.ko", "/run/dkms.ko")
        client.run("insmod /run/dkms.ko")
        print(client.run(f"/root/command ping {lab.vip}"), end="")
        step("done")


def survive_a_mistake(filesystem, config):
    client = filesystem.node
    client.write("/etc/rdmasock.toml", config + "heartbeat = 500\n")
    client.run("! systemctl reload rdmasock")
    filesystem.reboot(expected="degraded")
    assert unit(client, "rdmasock.service", "ActiveState") == "failed"
    assert unit(client, "rdmasock-early.service", "ExecMainStatus") == "0"
    assert unit(client, "rdmasock-early.service", "ActiveState") == "active"
    assert "/etc/rdmasock.toml:5: heartbeat" in client.run("journalctl -b -u rdmasock")
    assert unit(client, "mnt-mfs.mount", "ActiveState") == "active"
    assert master(client)["connect_timeout_ms"] == 120_000

    client.run(f"umount {MOUNT} && rm -r /var/lib/rdmasock && ! systemctl restart rdmasock")
    assert "not mounting" in client.run(f"! mount {MOUNT} 2>&1")
    client.write("/etc/rdmasock.toml", config)
    client.run(f"systemctl reload-or-restart rdmasock && mount {MOUNT}")


def install(client, folder):
    for package in *folder.glob("rdmasock-tools_*.deb"), *folder.glob("rdmasock-modules-*.deb"):
        client.put(package, f"/run/packages/{package.name}")
    client.run("apt-get install -y /run/packages/*.deb && rm -r /run/packages", timeout=900)


def traces(client):
    names = client.run("find / -xdev -name '*rdmasock*'")
    return names + client.run("grep -l rdmasock /lib/modules/*/modules.*", check=False)


def master(client):
    (peer,) = query(client, "peer show master")
    return peer


def unit(client, name, key):
    return client.run(f"systemctl show --value --property {key} {name}").strip()


def check_order(client):
    """By the times that they started, and by rule, since the times could be luck."""
    service, target, mount = "rdmasock.service", "remote-fs-pre.target", "mnt-mfs.mount"
    assert service in unit(client, target, "After").split()
    assert target in unit(client, mount, "After").split()
    times = [
        int(unit(client, service, "ActiveEnterTimestampMonotonic")),
        int(unit(client, target, "ActiveEnterTimestampMonotonic")),
        int(unit(client, mount, "InactiveExitTimestampMonotonic")),
    ]
    assert times[0] > 0 and times == sorted(times), times


def write_through_a_move(filesystem, old, new):
    drain, release, take = manual.commands("clusters.md", "Planned moves")
    client = filesystem.node
    file = HalfWritten(client, f"from-{old}")
    events, clock, begun = monitor(client), client.clock(), time.monotonic()
    old.run(drain)
    daemon = filesystem.daemons[f"{old} mfsmaster"]
    daemon.kill(signal.SIGTERM)
    daemon.wait()
    old.run(f"umount {METADATA}")
    file.resume()
    old.run(release)
    filesystem.take_over(new)
    new.run(take)
    file.finish()
    told_of_drain(events, clock, begun)
    events.kill()
    assert query(old, "drain") == []
    return file


def write_through_failover(lab, filesystem):
    file = HalfWritten(lab.client, "data")
    lab.oss2.power_off()
    file.resume()
    filesystem.take_over(lab.oss1)
    assert file.writer.running
    lab.move_vip(lab.oss1)
    file.finish()
    return file
