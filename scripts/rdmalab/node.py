# SPDX-License-Identifier: GPL-2.0
"""One of the lab's machines, as a scenario sees it."""

import os
import signal
import socket
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import IO

from . import clock, payload
from .channel import Channel
from .console import Console
from .errors import LabError, NodeDown
from .hub import Hub
from .job import Job
from .machine import Machine, command_line
from .variant import Variant

# That of each rail.
SUBNETS = "192.0.2", "203.0.113"

# The connection manager loads here, not before the snapshot, because it draws the
# random number that tells a rebooted node's connections from its old ones.
START_UP = """
set -e
echo {name} >/proc/sys/kernel/hostname
printf '127.0.0.1 localhost\\n::1 localhost\\n{address} {name}\\n' >/etc/hosts
ip -batch - <<END
link set {interface} address {mac} mtu 4200 up
address add {address}/24 dev {interface}
END
[ ! -e /proc/net/if_inet6 ] || ip address add {address6}/64 dev {interface} nodad
rdma link add {device} type {driver} netdev {interface}
echo {interface} {device} >/run/lab-port
modprobe rdma_ucm
insmod /opt/rdmasock/rdmasock.ko
"""

# A device that is added after its address has the GID at once.
FURTHER_RAIL = """
set -e
ip link set eth{rail} address {mac} mtu 4200 up
ip address add {address}/24 dev eth{rail}
rdma link add {driver}{rail} type {driver} netdev eth{rail}
"""

# An interrupt of the debug kernel takes about as long as a default time slice. And khugepaged,
# which has the lowest priority, can wait so long for its next one that it stalls RCU.
DEBUG_SCHEDULING = """
cd /sys/kernel/debug/sched && echo NO_HRTICK >features && echo 10000000 >base_slice_ns
echo 86400000 >/sys/kernel/mm/transparent_hugepage/khugepaged/scan_sleep_millisecs
"""


class Node:
    def __init__(
        self,
        name: str,
        number: int,
        variant: Variant,
        console: Console,
        restore: Callable[..., Machine],
        hubs: Sequence[Hub],
    ) -> None:
        self.name = name
        self.addresses = [f"{subnet}.{number}" for subnet in SUBNETS[: len(hubs)]]
        self.address = self.addresses[0]
        self.address6 = f"2001:db8::{number}"
        self.mac = f"52:54:00:00:00:{number:02}"
        self.interface = "eth0"
        self.driver, self.device = variant.driver, f"{variant.driver}0"
        self._first_steps = "mount -o remount,rw /" + DEBUG_SCHEDULING * variant.debug
        self.console = console
        self._variant = variant
        self._restore = restore
        self._hubs = hubs
        self._machine: Machine | None = None

    def __repr__(self) -> str:
        return self.name

    @property
    def powered(self) -> bool:
        """False too once the node has panicked, rebooted or shut down."""
        return self._machine is not None and self._machine.channel.open

    @property
    def channel(self) -> Channel:
        return self._live_machine().channel

    @property
    def terminal(self) -> socket.socket:
        """The far end of the guest's /dev/hvc0."""
        return self._live_machine().terminal

    def start(self, command: str) -> Job:
        return self.channel.start(command)

    def run(self, command: str, timeout: float = 60, check: bool = True) -> str:
        return self.start(command).wait_or_kill(timeout, check)

    def put(self, local_path: str | os.PathLike[str], remote_path: str | os.PathLike[str]) -> None:
        local = Path(local_path)
        mode = local.stat().st_mode & 0o777
        self.channel.call("write", os.fspath(remote_path), mode, data=local.read_bytes())

    def read(self, remote_path: str) -> str:
        """Starts no process, so it hardly disturbs what it measures."""
        return str(self.channel.call("read", remote_path))

    def write(self, remote_path: str, text: str) -> None:
        self.channel.call("write", remote_path, None, data=text.encode())

    def clock(self) -> clock.Clock:
        return clock.measure(self.channel)

    def add_device(self) -> None:
        self.run(f"rdma link add {self.device} type {self.driver} netdev {self.interface}")
        self.channel.call("wait_for_gid", self.address)

    def delete_device(self) -> None:
        self.run(f"rdma link delete {self.device}")

    def cut(self, rail: int, carrier: bool = False) -> None:
        """Stops that rail's cable in both directions. With `carrier` the node notices."""
        self._hubs[rail].set_port(self.name, False)
        if carrier:
            self._live_machine().set_carrier(rail, False)

    def mend(self, rail: int) -> None:
        self._hubs[rail].set_port(self.name, True)
        if self._machine and self.powered:
            self._machine.set_carrier(rail, True)

    def freeze(self) -> None:
        """Stops the processors, but not the clocks."""
        self._live_machine().signal(signal.SIGSTOP)

    def thaw(self) -> None:
        self._live_machine().signal(signal.SIGCONT)

    def power_off(self) -> float:
        """Returns the host's time of the cut."""
        machine, self._machine = self._machine, None
        cut = time.monotonic()
        if machine:
            machine.kill()
        return cut

    def power_on(self, kernel_options: str = "", qemu_options: Sequence[str] = ()) -> None:
        """With options for its kernel or for QEMU the node really boots, which is much slower."""
        if self.powered:
            raise LabError(f"{self.name} is already on")
        self.power_off()
        if kernel_options or qemu_options:
            options = ["-append", f"{command_line(self._variant)} {kernel_options}", *qemu_options]
            self._machine = self._restore(options=options)
            payload.unpack(payload.pack(self._variant), self.channel)
        else:
            self._machine = self._restore()
        self.run(self._first_steps)
        self.channel.call("awaken", time.time(), data=os.urandom(64))
        self.run(START_UP.format_map(vars(self)), timeout=300)
        if len(self.addresses) > 1:
            # Otherwise a lost carrier now and then ends soft-RoCE's use of that rail for good.
            self.run("insmod /opt/rdmasock/test_lenient.ko")
        for rail, address in list(enumerate(self.addresses))[1:]:
            mac = self.mac.replace(":00:00:00:", f":00:00:{rail:02}:")
            self.run(FURTHER_RAIL.format(rail=rail, mac=mac, address=address, driver=self.driver))
        self.channel.call("wait_for_gid", self.address)

    def boot(self, disk: IO[bytes], options: Sequence[str]) -> None:
        """Starts the caller's own system, on /dev/vdb. The options give QEMU its kernel."""
        self.power_off()
        self._machine = self._restore(disk=disk, options=options)

    def _live_machine(self) -> Machine:
        if self._machine is None:
            raise NodeDown(f"{self.name} is off")
        return self._machine
