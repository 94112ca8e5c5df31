# SPDX-License-Identifier: GPL-2.0
"""crowd.py serve|call PORT...: a great many sockets, with no thread for each.

`serve PORT...` listens on one more of the ports at each SIGUSR1, and answers each connection.
`call ADDRESS PORT:COUNT...` connects, waits for every link to fail, and at SIGUSR1 connects again.
"""

import errno
import resource
import select
import signal
import socket
import sys
import threading

import rsock

GREETING = b"hello"
PATIENCE_MS = 10 * rsock.PATIENCE * 1000


def serve(*ports):
    held = []

    def accept(listener):
        while True:
            sock = listener.accept()[0]
            held.append(sock)
            sock.sendall(GREETING)

    rsock.say("ready")
    for port in ports:
        signal.sigwait([signal.SIGUSR1])
        listener = rsock.listen(port=int(port), backlog=1024)
        threading.Thread(target=accept, args=(listener,), daemon=True).start()
        rsock.say("listening")
    signal.sigwait([signal.SIGUSR1])
    rsock.say("accepted", len(held))


def connect(crowd):
    for sock, server in crowd.items():
        assert sock.connect_ex(server) == errno.EINPROGRESS
    rsock.say("connecting")
    for sock in crowd:
        assert read(sock) == GREETING
    rsock.say("connected")


def read(sock):
    assert rsock.poll(sock, select.POLLIN, PATIENCE_MS / 1000)
    return sock.recv(100)


def call(address, *groups):
    crowd = {}
    for port, count in (map(int, group.split(":")) for group in groups):
        crowd |= {rsock.new(): (address, port) for _ in range(count)}
    for sock in crowd:
        sock.setblocking(False)
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, PATIENCE_MS)
    connect(crowd)
    for sock in crowd:
        with rsock.fails_with(errno.ETIMEDOUT):
            read(sock)
    rsock.say("failed")
    signal.sigwait([signal.SIGUSR1])
    connect(crowd)
    signal.sigwait([signal.SIGUSR1])


if __name__ == "__main__":
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
    resource.setrlimit(resource.RLIMIT_NOFILE, (4096, 4096))
    {"serve": serve, "call": call}[sys.argv[1]](*sys.argv[2:])
