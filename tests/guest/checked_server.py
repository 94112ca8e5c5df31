# SPDX-License-Identifier: GPL-2.0
"""checked_server.py NAME PORT SEED: answers checked_client.py on every address.

A wrong byte ends it. It prints each way in which a connection has ended, the first time.
"""

import random
import select
import sys

import checked_stream as stream
import dialect
import rsock
from event_loop import CLOSE_SOME, Abandon, Loop, close_abruptly


class Server:
    def __init__(self, name, seed):
        self.name = name.encode().ljust(stream.NAME_SIZE)
        self.chance = random.Random(seed)
        self.tasks = {}
        self.endings = set()
        self.loop = Loop({CLOSE_SOME: self.close_some})

    def accept(self, listener):
        listener.setblocking(False)
        while True:
            try:
                sock = listener.accept()[0]
            except BlockingIOError:
                yield listener, select.EPOLLIN, None
                continue
            sock.setblocking(False)
            self.tasks[sock] = self.serve(sock)
            self.loop.start(self.tasks[sock])

    def serve(self, sock):
        try:
            yield from self.converse(sock)
        except Abandon:
            close_abruptly(sock, self.chance)
        except (OSError, EOFError) as ending:
            sock.close()
            if (name := stream.name_of(ending)) not in self.endings:
                self.endings.add(name)
                rsock.say(f"ended by {name}")
        del self.tasks[sock]

    def converse(self, sock):
        seed = stream.seed_of((yield from stream.receive(sock, stream.HELLO_SIZE)))
        yield from stream.send(sock, self.name)
        script = stream.Script(seed, self.name)
        while True:
            request, reply = script.next_sizes()
            yield from stream.check_message(sock, script.requests, request)
            yield from stream.send_message(sock, script.replies, reply)

    def close_some(self):
        for task in self.chance.sample(list(self.tasks.values()), len(self.tasks) // 3):
            self.loop.abandon(task)
        rsock.say("closed some")


def main(name, port, seed):
    server = Server(name, int(seed))
    listener = rsock.new("::")
    # A request that came before the choice would be rejected.
    dialect.choose(listener, "dialect", "auto")
    listener.bind(("::", int(port)))
    listener.listen(1024)
    server.loop.start(server.accept(listener))
    rsock.say("listening")
    server.loop.run()


if __name__ == "__main__":
    main(*sys.argv[1:])
