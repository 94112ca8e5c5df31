# SPDX-License-Identifier: GPL-2.0
"""greedy_user.py ADDRESS PORT STUCK_PORT COUNT: takes all that a user can, and keeps it.

It starts COUNT connects to the ports of stuck_listener.py. Then it makes links to PORT, until its
limit refuses one.
"""

import errno
import signal
import socket
import sys

import rsock


def main(address, port, stuck_port, count):
    kept = []
    for number in range(count):
        kept.append(sock := rsock.new(address))
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, 600_000)
        sock.setblocking(False)
        assert sock.connect_ex((address, stuck_port + number)) == errno.EINPROGRESS
    rsock.say("hanging")
    with rsock.fails_with(errno.ENOBUFS):
        while True:
            kept.append(rsock.connect(address, port))
    rsock.say("full")
    signal.pause()


if __name__ == "__main__":
    main(sys.argv[1], *map(int, sys.argv[2:]))
