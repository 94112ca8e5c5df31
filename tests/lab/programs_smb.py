# SPDX-License-Identifier: GPL-2.0
"""An SMB mount goes on writing through the power loss of the VIP's holder."""

from helpers.power_cut import demonstrate
from helpers.smb import Smb


def scenario(lab):
    demonstrate(Smb(lab))
