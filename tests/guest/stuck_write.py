# SPDX-License-Identifier: GPL-2.0
"""stuck_write.py ADDRESS PORT: keeps a TCP socket locked until SIGUSR1, then prints how it ends.

Its write reads from a page whose fault nobody answers.
"""

import ctypes
import fcntl
import mmap
import os
import select
import signal
import socket
import struct
import sys
import threading

import puppet
import rsock

SYS_USERFAULTFD, UFFD_API, UFFDIO_API, UFFDIO_REGISTER = 323, 0xAA, 0xC018AA3F, 0xC020AA00
REGISTER_MISSING = 1

signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
page = mmap.mmap(-1, mmap.PAGESIZE, flags=mmap.MAP_PRIVATE)
start = ctypes.addressof(ctypes.c_char.from_buffer(page))
faults = ctypes.CDLL(None).syscall(SYS_USERFAULTFD, os.O_NONBLOCK)
fcntl.ioctl(faults, UFFDIO_API, struct.pack("3Q", UFFD_API, 0, 0))
fcntl.ioctl(faults, UFFDIO_REGISTER, struct.pack("4Q", start, len(page), REGISTER_MISSING, 0))

sock = socket.create_connection((sys.argv[1], int(sys.argv[2])))
writer = threading.Thread(target=sock.send, args=[page])
writer.start()
select.select([faults], [], [])
rsock.say("stuck")
signal.sigwait([signal.SIGUSR1])
os.close(faults)
writer.join()
print(puppet.outcome(sock.recv, 1))
