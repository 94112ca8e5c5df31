# SPDX-License-Identifier: GPL-2.0
"""holding_server.py ADDRESS: the other end of the sockets that held_states.py makes."""

import contextlib
import socket
import subprocess
import sys
import threading

import rsock

# One greets and never reads, one has a full backlog, and one has no listener.
DEAF, BUSY, UNSERVED = 7000, 7001, 7002
# Over TCP, this takes "visit PORT" and "stall PORT": connect back, or only begin to.
REQUESTS = 7003
GREETING = b"!"


def greet(listener, kept):
    while True:
        kept.append(sock := listener.accept()[0])
        with contextlib.suppress(OSError):
            sock.send(GREETING)


def main(address):
    kept = [rsock.listen(port=BUSY, backlog=0)]
    kept.append(rsock.connect(address, BUSY))
    threading.Thread(target=greet, args=(rsock.listen(port=DEAF), kept), daemon=True).start()
    requests = rsock.listen(port=REQUESTS, protocol=socket.IPPROTO_TCP)
    rsock.say("listening")
    while True:
        line, (client, _) = requests.accept()
        with line:
            request, port = line.makefile().read().split()
        if request == "visit":
            rsock.connect(client, int(port)).close()
        else:
            subprocess.Popen(["wire-peer", "connect", client, port, "stall=reply"])


if __name__ == "__main__":
    main(*sys.argv[1:])
