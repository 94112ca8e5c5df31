# SPDX-License-Identifier: GPL-2.0
"""A CephFS mount keeps fio writing to a replicated pool through the power loss of an OSD."""

from helpers.ceph import Ceph
from helpers.power_cut import demonstrate


def scenario(lab):
    demonstrate(Ceph(lab))
