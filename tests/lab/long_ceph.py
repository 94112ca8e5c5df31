# SPDX-License-Identifier: GPL-2.0
"""CephFS takes stress-ng, and buffered writes with little memory through a power cut."""

from helpers.ceph import Ceph
from helpers.ordeal import endure


def scenario(lab):
    endure(Ceph(lab))
