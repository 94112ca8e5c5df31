# SPDX-License-Identifier: GPL-2.0
"""Under Secure Boot, Debian's kernel loads the module once its signer's key is enrolled."""

import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryFile

sys.path.insert(0, str(Path(__file__).parents[1] / "lab"))

from helpers.administration import refused
from helpers.common import wait_until
from rdmalab import payload
from rdmalab.machine import BOOT_TIMEOUT, command_line
from rdmalab.paths import BUILD, SCRIPTS
from rdmalab.variant import Variant

FIRMWARE = "/usr/share/OVMF/OVMF_CODE_4M.secboot.fd"
# These turn Secure Boot on, and trust the key that has signed shim.
VARIABLES = "/usr/share/OVMF/OVMF_VARS_4M.ms.fd"
OURS = "build/clean/variables.fd"
EFI_PARTITION = "build/clean/efi"
OWNER = "605dab50-e046-4300-abb6-3dd810dd8b23"
BOOT = [
    *("-machine", "smm=on", "-global", "driver=cfi.pflash01,property=secure,value=on"),
    *("-drive", f"if=pflash,unit=0,format=raw,readonly=on,file={FIRMWARE}"),
    *("-drive", f"if=pflash,unit=1,format=raw,file={OURS}"),
    # The firmware refuses the kernel that QEMU hands it, and must not then start it unchecked.
    *("-fw_cfg", "name=opt/org.tianocore/EnableLegacyLoader,string=no"),
    *("-drive", f"id=efi,if=none,format=raw,readonly=on,file=fat:{EFI_PARTITION}"),
    *("-device", "virtio-blk-pci,drive=efi,bootindex=1"),
]


def make_efi_partition():
    """The chain of an installed Debian: the firmware checks shim, and shim GRUB and the kernel."""
    variant = Variant()
    copies = {
        "EFI/BOOT/BOOTX64.EFI": "/usr/lib/shim/shimx64.efi.signed",
        "EFI/BOOT/grubx64.efi": "/usr/lib/grub/x86_64-efi-signed/grubx64.efi.signed",
        "vmlinuz": f"{variant.boot_folder}/vmlinuz",
    }
    for name, source in copies.items():
        command = "install", "-D", source, f"{EFI_PARTITION}/{name}"
        subprocess.run([SCRIPTS / "enter", *command], check=True)
    # The firmware itself offers Linux the initramfs that QEMU was given.
    menu = f"linux /vmlinuz {command_line(variant)}\nboot\n"
    (BUILD.parent / EFI_PARTITION / "EFI/BOOT/grub.cfg").write_text(menu)


def boot(client, disk, *enrolment):
    """The enrolment is what confirming `mokutil --import` leaves in the firmware."""
    client.power_off()
    command = "virt-fw-vars", "--loglevel=warning", "--input", VARIABLES, "--output", OURS
    subprocess.run([SCRIPTS / "enter", *command, *enrolment], check=True)
    earlier = len(client.console.read())
    client.boot(disk, BOOT)
    # Until Linux starts, the firmware would take the agent's input for typing.
    wait_until(lambda: "Linux version" in client.console.read()[earlier:], "Linux", BOOT_TIMEOUT)
    payload.unpack(payload.pack(Variant()), client.channel)
    assert "Secure boot enabled" in client.run("dmesg")
    client.put(BUILD / "clean/signed.ko", "/run/signed.ko")
    client.run("modprobe rdma_cm")
    assert "Key was rejected" in refused(client, "insmod /opt/rdmasock/rdmasock.ko")


def scenario(lab):
    client = lab.client
    make_efi_partition()
    with TemporaryFile() as disk:
        disk.truncate(1 << 20)
        boot(client, disk)
        assert "Key was rejected" in refused(client, "insmod /run/signed.ko")

        boot(client, disk, "--add-mok", OWNER, "build/clean/signer.der")
        client.run(f"""set -e
            insmod /run/signed.ko
            ip link set {client.interface} address {client.mac} mtu 4200 up
            ip address add {client.address}/24 dev {client.interface}""")
        client.add_device()
        print(client.run(f"rdmasock ping {lab.vip} --timeout 5s"), end="")
