# SPDX-License-Identifier: GPL-2.0
"""NFS 3 serves a carried client and a plain one through the power loss of the VIP's holder."""

from helpers.nfs import fail_over_beside_a_plain_client


def scenario(lab):
    fail_over_beside_a_plain_client(lab, "3")
