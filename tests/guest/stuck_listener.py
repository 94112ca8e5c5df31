# SPDX-License-Identifier: GPL-2.0
"""stuck_listener.py FIRST_PORT COUNT: an ordinary RDMA program that listens, and never answers."""

import ctypes
import signal
import sys

import raw_calls
import rsock

RDMA_PS_TCP = 0x106


def main(first, count):
    cm = ctypes.CDLL("librdmacm.so.1")
    cm.rdma_create_event_channel.restype = ctypes.c_void_p
    channel = ctypes.c_void_p(cm.rdma_create_event_channel())
    for port in range(first, first + count):
        cm_id = ctypes.c_void_p()
        assert cm.rdma_create_id(channel, ctypes.byref(cm_id), None, RDMA_PS_TCP) == 0
        assert cm.rdma_bind_addr(cm_id, raw_calls.sockaddr(("0.0.0.0", port))) == 0
        assert cm.rdma_listen(cm_id, 1024) == 0
    rsock.say("listening")
    signal.pause()


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
