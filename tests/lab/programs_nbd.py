# SPDX-License-Identifier: GPL-2.0
"""An nbd disk is carried, and its data verifies."""

from helpers.block_devices import Nbd
from helpers.carrying import travels
from helpers.writers import SIZE, fio_command


def scenario(lab):
    disk = Nbd(lab)
    disk.start()
    with travels(lab.client, "rdma", 2 * SIZE):
        lab.client.run(fio_command(disk.path()), 300)
