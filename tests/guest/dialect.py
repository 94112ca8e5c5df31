# SPDX-License-Identifier: GPL-2.0
"""The socket options that choose a dialect, as include/uapi/linux/rdmasock.h has them."""

SOL_RDMASOCK = 259
OPTIONS = {"dialect": 1, "buffers": 2, "size": 3}
DIALECTS = ["native", "beegfs", "auto"]


def choose(sock, option, value):
    """The value is a number, or a dialect's name."""
    number = DIALECTS.index(value) if value in DIALECTS else int(value)
    sock.setsockopt(SOL_RDMASOCK, OPTIONS[option], number)


def chosen(sock):
    values = {option: sock.getsockopt(SOL_RDMASOCK, key) for option, key in OPTIONS.items()}
    return values | {"dialect": DIALECTS[values["dialect"]]}
