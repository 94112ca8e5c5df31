# SPDX-License-Identifier: GPL-2.0
"""An NVMe/TCP disk keeps fio writing through the power loss of the VIP's holder."""

from helpers.block_devices import Nvme
from helpers.power_cut import demonstrate


def scenario(lab):
    demonstrate(Nvme(lab))
