# SPDX-License-Identifier: GPL-2.0
"""This node's sockets, as an operator sees them."""

import json
import os
import subprocess


def sockets(**wanted):
    """Those that have these values."""
    found = json.loads(subprocess.check_output(["rdmasock", "sockets", "--json"]))
    return [it for it in found if wanted.items() <= it.items()]


def inode(sock):
    return os.fstat(sock.fileno()).st_ino
