# SPDX-License-Identifier: GPL-2.0
"""puppet.py FOLDER: holds named sockets, and does with them what a scenario orders.

Order N is the file FOLDER/N, and SIGUSR1 says that it is there. Each order runs in a thread
of its own, so that it may block. Its answer is a line; an error is answered by its name.
"""

import errno
import itertools
import json
import os
import select
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import dialect
import echo
import rsock


class Puppet:
    protocol = rsock.IPPROTO_RDMASOCK

    def __init__(self):
        self.sockets = {}
        self.accepts = 0
        self.streaming = True

    def serve(self, greeting, port, address="::"):
        """Listens as echo.py does, and counts the connections.

        The socket's name is "listener PORT". To give it options, open that first.
        """
        self._listen(address, port, lambda sock: echo.serve(sock, greeting))

    def hold(self, port):
        """Accepts connections, says nothing, and closes each when it has ended."""
        self._listen("::", port, lambda sock: (outcome(sock.recv, 1), sock.close()))

    def _listen(self, address, port, handle):
        self.bind(name := f"listener {port}", address, port)
        (listener := self.sockets[name]).listen(1024)

        def accept():
            while True:
                sock = listener.accept()[0]
                self.accepts += 1
                threading.Thread(target=handle, args=(sock,), daemon=True).start()

        threading.Thread(target=accept, daemon=True).start()

    def accepted(self):
        return self.accepts

    def open(self, name, address="0.0.0.0"):
        if name not in self.sockets:
            self.sockets[name] = rsock.new(address, self.protocol)
        return self.sockets[name].fileno()

    def bind(self, name, address, port=0):
        self.open(name, address)
        self.sockets[name].bind((address, port))

    def set(self, name, address, level, option, value):
        """Sets an option of a socket, which if it is new has the family of `address`."""
        self.open(name, address)
        value = value.encode() if isinstance(value, str) else value
        self.sockets[name].setsockopt(level, option, value)

    def choose(self, name, options):
        self.open(name)
        for option, value in options.items():
            dialect.choose(self.sockets[name], option, value)

    def chosen(self, name):
        return dialect.chosen(self.sockets[name])

    def connect(self, name, address, port):
        """Connects a new socket, or an old one again, and returns the server's greeting."""
        self.open(name, address)
        self.sockets[name].connect((address, port))
        return self.read(name)

    def connect_all(self, names, address, port):
        """Starts every connect before it waits for any."""
        for name in names:
            self.open(name, address)
            self.sockets[name].setblocking(False)
            assert self.sockets[name].connect_ex((address, port)) == errno.EINPROGRESS
            self.sockets[name].setblocking(True)
        for name in names:
            rsock.poll(self.sockets[name], select.POLLOUT, rsock.PATIENCE)
        return self.read_all(names)

    def is_connecting(self, name):
        return rsock.poll(self.sockets[name]) == 0

    def read(self, name):
        return self.sockets[name].recv(100).decode().strip()

    def read_all(self, names):
        return [outcome(self.read, name) for name in names]

    def send(self, name, size):
        """Sends zeros, and leaves their echo unread."""
        self.sockets[name].sendall(bytes(size))

    def echo(self, name, size=100):
        """Whether random bytes come back as they went. Both directions move at once."""
        sock, data = self.sockets[name], os.urandom(size)
        with ThreadPoolExecutor() as pool:
            sent = pool.submit(sock.sendall, data)
            received = rsock.receive_exactly(sock, size)
            sent.result()
        return received == data

    def stream(self, name):
        """Echoes until `stop`."""
        while self.streaming:
            if not self.echo(name, 1 << 16):
                return False
        return True

    def stop(self):
        self.streaming = False

    def close(self, *names):
        for name in names:
            self.sockets.pop(name).close()

    def join_cgroup(self, path):
        Path(path, "cgroup.procs").write_text("0")


def outcome(function, *arguments):
    try:
        return function(*arguments)
    except OSError as error:
        return errno.errorcode[error.errno]
    except Exception as error:
        return repr(error)


def obey(puppet, number, order, *arguments):
    answer = json.dumps(outcome(getattr(puppet, order), *arguments))
    os.write(sys.stdout.fileno(), f"answer {number}: {answer}\n".encode())


def main(puppet, folder):
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
    rsock.say("ready")
    for number in itertools.count():
        path = Path(folder, str(number))
        while not (path.exists() and (text := path.read_text()).endswith("\n")):
            signal.sigwait([signal.SIGUSR1])
        threading.Thread(target=obey, args=(puppet, number, *json.loads(text))).start()


if __name__ == "__main__":
    main(Puppet(), *sys.argv[1:])
