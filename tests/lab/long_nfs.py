# SPDX-License-Identifier: GPL-2.0
"""NFS 4.1 takes stress-ng, and buffered writes with little memory through a power cut."""

from helpers.nfs import Nfs
from helpers.ordeal import endure


def scenario(lab):
    endure(Nfs(lab, "4.1"))
