# SPDX-License-Identifier: GPL-2.0
"""smc_eid.py add|remove NAME, on a node: changes SMC's list of user enterprise ids.

SMC-R crosses RoCEv2 only between nodes that share one. Debian has no smc-tools to set it.
"""

import errno
import sys

from pyroute2.netlink import NLM_F_ACK, NLM_F_REQUEST, genlmsg
from pyroute2.netlink.exceptions import NetlinkError
from pyroute2.netlink.generic import GenericNetlinkSocket

COMMANDS = {"add": 10, "remove": 11}
EID_LENGTH = 32


class EidMessage(genlmsg):  # type: ignore[misc]  # pyroute2 has no annotations.
    nla_map = (("SMC_NLA_EID_TABLE_UNSPEC", "none"), ("SMC_NLA_EID_TABLE_ENTRY", "asciiz"))


if __name__ == "__main__":
    action, name = sys.argv[1:]
    message = EidMessage()
    message["cmd"], message["version"] = COMMANDS[action], 1
    message["attrs"] = [("SMC_NLA_EID_TABLE_ENTRY", name.ljust(EID_LENGTH))]
    with GenericNetlinkSocket() as smc:
        smc.bind("SMC_GEN_NETLINK", EidMessage)
        try:
            list(smc.nlm_request(message, smc.prid, NLM_F_REQUEST | NLM_F_ACK))
        except NetlinkError as error:
            # A run that was killed leaves its id behind.
            if error.code != errno.EEXIST:
                raise
