# SPDX-License-Identifier: GPL-2.0
"""An iSCSI disk keeps fio writing through the power loss of the VIP's holder."""

from helpers.block_devices import Iscsi
from helpers.power_cut import demonstrate


def scenario(lab):
    demonstrate(Iscsi(lab))
