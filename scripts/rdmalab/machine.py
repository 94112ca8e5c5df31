# SPDX-License-Identifier: GPL-2.0
"""A guest's hardware, from one power-on to the next power-off."""

import socket
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

from .channel import Channel
from .monitor import Monitor
from .paths import BUILD
from .qemu import Qemu
from .variant import Variant

DISK_SIZE = 2 << 30
BOOT_TIMEOUT = 300

KERNEL_OPTIONS = (
    # A panic ends QEMU, and every message reaches the console whatever `dmesg -n` says.
    "console=ttyS0 panic=-1 ignore_loglevel printk.devkmsg=on"
    # A busy host upsets the kernel's checks of its timers.
    " tsc=reliable no_timer_check"
    # These cost much under emulation and guard against nothing here.
    " mitigations=off init_on_alloc=0 audit=0 lsm=capability,apparmor"
)


# rxe frees a failed queue pair's packets with interrupts off. If they are from a page pool,
# lockdep reports that. In this mode virtio-net has no pool.
NO_PAGE_POOL = ",mrg_rxbuf=off,host_mtu=4200"


def blank_disk() -> IO[bytes]:
    disk = TemporaryFile(dir=BUILD)  # noqa: SIM115 (the caller closes it)
    disk.truncate(DISK_SIZE)
    return disk


def command_line(variant: Variant) -> str:
    return KERNEL_OPTIONS + " kunit.enable=1" * variant.debug


def hardware(cpus: int, rails: int, variant: Variant) -> list[str]:
    """All that a saved machine and its restored copies must agree on."""
    card = "virtio-net-pci,id=card{0},netdev=cable{0},romfile=" + NO_PAGE_POOL * variant.debug
    return [
        *("-machine", "q35,sata=off,smbus=off,vmport=off,i8042=off", "-accel", "tcg"),
        *("-cpu", "qemu64", "-smp", str(cpus), "-m", "1536", "-no-reboot"),
        *("-kernel", f"{variant.boot_folder}/vmlinuz"),
        *("-initrd", f"{variant.boot_folder}/initramfs"),
        *("-append", command_line(variant)),
        *("-drive", f"id=root,if=none,format=raw,snapshot=on,file={variant.image}"),
        *("-device", "virtio-blk-pci,drive=root"),
        *("-device", "virtio-blk-pci,drive=disk"),
        *(word for rail in range(rails) for word in ("-device", card.format(rail))),
        *("-device", "virtio-serial-pci,max_ports=2"),
        *("-device", "virtconsole,nr=0,chardev=terminal"),
        *("-device", "virtserialport,nr=1,chardev=control"),
        *("-global", "migration.mapped-ram=on"),
    ]


class Machine:
    def __init__(
        self,
        name: str,
        *,
        board: Sequence[str],
        cables: Sequence[str],
        disk: IO[bytes],
        console: Path,
        options: Sequence[str],
        fds: Sequence[int] = (),
    ) -> None:
        control, far_control = socket.socketpair()
        self.terminal, far_terminal = socket.socketpair()
        self._monitor = Monitor()
        netdevs = [f"{cable},id=cable{rail}" for rail, cable in enumerate(cables)]
        with far_control, far_terminal, self._monitor.far_end as far_monitor:
            inherited = far_control, far_terminal, far_monitor, disk
            self._qemu = Qemu(
                [
                    *board,
                    "-drive",
                    "id=disk,if=none,format=raw,cache=unsafe,file.locking=off,"
                    f"file=/proc/self/fd/{disk.fileno()}",
                    *(word for netdev in netdevs for word in ("-netdev", netdev)),
                    *self._monitor.options,
                    *("-chardev", f"socket,id=control,fd={far_control.fileno()}"),
                    *("-chardev", f"socket,id=terminal,fd={far_terminal.fileno()}"),
                    *("-chardev", "stdio,id=console,signal=off", "-serial", "chardev:console"),
                    *options,
                ],
                [*(file.fileno() for file in inherited), *fds],
                console,
            )
        self.channel = Channel(name, control)

    def signal(self, number: int) -> None:
        self._qemu.signal(number)

    def set_carrier(self, rail: int, up: bool) -> None:
        self._monitor.set_link(f"card{rail}", up)

    def kill(self) -> None:
        self._qemu.kill()
        self.channel.close()
        self.terminal.close()
        self._monitor.close()
