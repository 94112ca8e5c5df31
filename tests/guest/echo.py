# SPDX-License-Identifier: GPL-2.0
"""echo.py NAME PORT [ADDRESS]: greets each connection with NAME and a newline, then echoes."""

import contextlib
import sys
import threading

import rsock


def serve(sock, name):
    with sock, contextlib.suppress(OSError):
        sock.sendall(f"{name}\n".encode())
        while data := sock.recv(1 << 16):
            sock.sendall(data)


def main(name, port, address="::"):
    listener = rsock.listen(address, int(port), backlog=1024)
    rsock.say("listening")
    while True:
        threading.Thread(target=serve, args=(listener.accept()[0], name), daemon=True).start()


if __name__ == "__main__":
    main(*sys.argv[1:])
