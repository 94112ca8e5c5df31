# SPDX-License-Identifier: GPL-2.0
"""SMB takes stress-ng, and buffered writes with little memory through a power cut."""

from helpers.ordeal import endure
from helpers.smb import Smb


def scenario(lab):
    endure(Smb(lab))
