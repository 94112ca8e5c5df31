# SPDX-License-Identifier: GPL-2.0
"""The disk that a server shares with its standby. Only one of them has it mounted."""

SHARE = "/srv/share"


def format_disk(lab):
    lab.oss2.run(f"mkfs.ext4 -q -E nodiscard {lab.shared_disk} 512M")


def mount_disk(lab, node, options="defaults"):
    node.run(f"mkdir -p {SHARE} && mount -o {options} {lab.shared_disk} {SHARE}")


def stored(node, name="data"):
    """How many bytes the file has on the disk."""
    return 512 * int(node.run(f"stat -c %b {SHARE}/{name} || echo 0"))
