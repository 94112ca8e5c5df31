# SPDX-License-Identifier: GPL-2.0
"""Sends connect requests to an IPv6 address and a port until it is killed.

Unlike a socket's, they are not paced, and no queue pair is made for them.
"""

import ctypes
import itertools
import socket
import struct
import sys

RDMA_PS_TCP = 0x106
TIMEOUT_MS = 1000

rdmacm = ctypes.CDLL("librdmacm.so.1")
ip, port = socket.inet_pton(socket.AF_INET6, sys.argv[1]), socket.htons(int(sys.argv[2]))
address = struct.pack("HH4x16s4x", socket.AF_INET6, port, ip)
print("flooding", flush=True)
for qp_number in itertools.count(2):
    cm_id = ctypes.c_void_p()
    assert rdmacm.rdma_create_id(None, ctypes.byref(cm_id), None, RDMA_PS_TCP) == 0
    rdmacm.rdma_resolve_addr(cm_id, None, address, TIMEOUT_MS)
    rdmacm.rdma_resolve_route(cm_id, TIMEOUT_MS)
    # A `struct rdma_conn_param`.
    rdmacm.rdma_connect(cm_id, struct.pack("P7xI", 0, qp_number))
    rdmacm.rdma_destroy_id(cm_id)
