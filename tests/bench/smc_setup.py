# SPDX-License-Identifier: GPL-2.0
"""On a node: makes the settings that SMC-R needs. Debian has no smc-tools for them.

smc_setup.py add|remove NAME changes the list of user enterprise ids. SMC-R crosses RoCEv2 only
between nodes that share one.

smc_setup.py pair INTERFACE DEVICE has connections by that interface use that RDMA device.
"""

import errno
import sys

from pyroute2.netlink import NLM_F_ACK, NLM_F_REQUEST, genlmsg
from pyroute2.netlink.exceptions import NetlinkError
from pyroute2.netlink.generic import GenericNetlinkSocket

EID_COMMANDS = {"add": 10, "remove": 11}
EID_LENGTH = 32
PNET_ADD = 2


class Message(genlmsg):  # type: ignore[misc]  # pyroute2 has no annotations.
    nla_map = (("UNSPEC", "none"), ("NAME", "asciiz"), ("ETH", "asciiz"), ("IB", "asciiz"))


def request(family: str, command: int, **attributes: str) -> None:
    message = Message()
    message["cmd"], message["version"], message["attrs"] = command, 1, list(attributes.items())
    with GenericNetlinkSocket() as smc:
        smc.bind(family, Message)
        try:
            list(smc.nlm_request(message, smc.prid, NLM_F_REQUEST | NLM_F_ACK))
        except NetlinkError as error:
            # What has been done before is no error.
            if error.code not in (errno.EEXIST, errno.ENOENT):
                raise


if __name__ == "__main__":
    match sys.argv[1:]:
        case "pair", interface, device:
            request("SMC_PNETID", PNET_ADD, NAME="BENCH", ETH=interface, IB=device)
        case action, name:
            request("SMC_GEN_NETLINK", EID_COMMANDS[action], NAME=name.ljust(EID_LENGTH))
