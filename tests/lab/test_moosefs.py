# SPDX-License-Identifier: GPL-2.0
"""A mounted MooseFS keeps fio writing through the power loss of the VIP's holder."""

from helpers.moosefs import MooseFS
from helpers.power_cut import demonstrate


def scenario(lab):
    demonstrate(MooseFS(lab))
