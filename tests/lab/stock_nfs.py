# SPDX-License-Identifier: GPL-2.0
"""A hard NFS 4.1 mount keeps fio writing through the power loss of the VIP's holder."""

from helpers.nfs import Nfs
from helpers.power_cut import demonstrate


def scenario(lab):
    demonstrate(Nfs(lab, "4.1"))
