# SPDX-License-Identifier: GPL-2.0
"""claims.py CHECK ARGUMENT...: speaks the wire of carrying, as Documentation/wire.md gives it."""

import errno
import random
import select
import socket
import struct
import sys

import rsock

SERVICE_PORT = 259
CLAIM = struct.Struct("<4sBB2xHH4xQ")
FRAME = struct.Struct("<BxBBHH")
ASKED, ACCEPTED, NO_RULE, UNMATCHED = range(4)
SEGMENT = 1
TCP_REPAIR, TCP_REPAIR_QUEUE, TCP_QUEUE_SEQ = 19, 20, 21
RECEIVE_QUEUE, SEND_QUEUE = 1, 2
ACK, SYN = 0x10, 0x02
MASK = (1 << 64) - 1


def siphash(key, word):
    """SipHash-2-4 of eight bytes."""
    constants = struct.unpack(">4Q", b"somepseudorandomlygeneratedbytes")
    v = [constant ^ half for constant, half in zip(constants, key * 2, strict=True)]

    def mix(a, b, bits):
        v[a] = (v[a] + v[b]) & MASK
        v[b] = (v[b] << bits | v[b] >> 64 - bits) & MASK ^ v[a]

    def rounds(count):
        for _ in range(count):
            mix(0, 1, 13)
            v[0] = (v[0] << 32 | v[0] >> 32) & MASK
            mix(2, 3, 16)
            mix(0, 3, 21)
            mix(2, 1, 17)
            v[2] = (v[2] << 32 | v[2] >> 32) & MASK

    for block in word, 8 << 56:
        v[3] ^= block
        rounds(2)
        v[0] ^= block
    v[2] ^= 0xFF
    rounds(4)
    return v[0] ^ v[1] ^ v[2] ^ v[3]


class Connection:
    """A TCP connection on which nothing has been sent, and its secret."""

    def __init__(self, address, port):
        self.address, self.sock = address, socket.create_connection((address, port))
        self.ports = self.sock.getsockname()[1], port
        self.sock.setsockopt(socket.IPPROTO_TCP, TCP_REPAIR, 1)
        self.key = tuple(map(self._sequence, (SEND_QUEUE, RECEIVE_QUEUE)))
        self.sock.setsockopt(socket.IPPROTO_TCP, TCP_REPAIR, -1)

    def _sequence(self, queue):
        self.sock.setsockopt(socket.IPPROTO_TCP, TCP_REPAIR_QUEUE, queue)
        return self.sock.getsockopt(socket.IPPROTO_TCP, TCP_QUEUE_SEQ) & 0xFFFFFFFF

    def claim(self, verdict, link_port, key=None):
        word = int.from_bytes(struct.pack("<3HBx", *self.ports, link_port, verdict), "little")
        return CLAIM.pack(b"rscy", 1, verdict, *self.ports, siphash(key or self.key, word))

    def link(self):
        link = rsock.connect(self.address, SERVICE_PORT)
        return link, link.getsockname()[1]

    def claimed(self):
        link, port = self.link()
        link.sendall(self.claim(ASKED, port))
        assert rsock.receive_exactly(link, CLAIM.size) == self.claim(ACCEPTED, port)
        return link

    def segment(self, payload, flags=ACK, ports=None):
        header = struct.pack(">HHIIBBH4x", *(ports or self.ports), *self.key, 5 << 4, flags, 1000)
        return FRAME.pack(SEGMENT, 0, 64, len(payload), 0) + header + payload


def verdict_on(link, claim):
    link.sendall(claim)
    _, _, verdict, _, _, proof = CLAIM.unpack(rsock.receive_exactly(link, CLAIM.size))
    assert proof == 0 and link.recv(1) == b"", "a refusal must tell nothing, and end the link"
    return verdict


def is_dropped(link):
    """Reads until the other end has given the link up."""
    try:
        while link.recv(1 << 16):
            pass
    except ConnectionResetError:
        return True
    return False


def only_the_ends_can_claim(address, port):
    connection = Connection(address, int(port))
    rsock.wait_until(lambda: rsock.new().connect_ex((address, SERVICE_PORT)) == 0, "the service")
    sent, received = connection.key
    for wrong in (sent ^ 1, received), (sent, received ^ 1), (received, sent):
        link, link_port = connection.link()
        assert verdict_on(link, connection.claim(ASKED, link_port, wrong)) == UNMATCHED
    link, link_port = connection.link()
    assert verdict_on(link, connection.claim(ASKED, link_port + 1)) == UNMATCHED, "a replay"
    assert verdict_on(connection.link()[0], CLAIM.pack(b"rscy", 1, ASKED, 1, 2, 3)) == NO_RULE
    connection.claimed().close()


def a_link_reaches_only_its_own_connection(address, port):
    """The server echoes, so the link gets back whatever its connection was given."""
    ours, other = Connection(address, int(port)), Connection(address, int(port))
    link = ours.claimed()
    link.sendall(other.segment(b"forged") + ours.segment(b"genuine", ports=other.ports))
    seen = b""
    while b"genuine" not in seen:
        seen += link.recv(1 << 16)
    assert b"forged" not in seen
    other.sock.sendall(b"own")
    assert other.sock.recv(100) == b"own"


def bad_frames_end_only_the_link(address, port):
    connection, chance = Connection(address, int(port)), random.Random(1)
    good = connection.segment(b"")
    for frames in (
        b"\x07" + good[1:],
        connection.segment(b"", flags=SYN),
        good[:4] + b"\xff\xff" + good[6:],
        good[:6] + b"\x01\x00" + good[8:],
        good[:20] + b"\x10" + good[21:],
        *(chance.randbytes(3000) for _ in range(3)),
    ):
        link = connection.claimed()
        link.sendall(frames)
        assert is_dropped(link), frames[:30].hex()
    link = connection.link()[0]
    link.sendall(bytes(CLAIM.size))
    assert is_dropped(link)
    connection.sock.sendall(b"still there")
    assert connection.sock.recv(100) == b"still there"


def no_user_can_listen_for_claims():
    with rsock.fails_with(errno.EACCES):
        rsock.listen(port=SERVICE_PORT)


def impostor():
    """Accepts every claim without knowing its secret, and says if it is then sent anything."""
    listener = rsock.listen(port=SERVICE_PORT)
    rsock.say("listening")
    while link := listener.accept()[0]:
        _, _, _, *ports, proof = CLAIM.unpack(rsock.receive_exactly(link, CLAIM.size))
        link.sendall(CLAIM.pack(b"rscy", 1, ACCEPTED, *ports, proof))
        rsock.poll(link, select.POLLIN, rsock.PATIENCE)
        try:
            rsock.say(f"was sent {len(link.recv(1 << 16))} bytes")
        except ConnectionResetError:
            rsock.say("was sent 0 bytes")


def echo_without_greeting(port):
    listener = rsock.listen(port=int(port), protocol=socket.IPPROTO_TCP)
    socks = [listener]
    rsock.say("listening")
    while True:
        for sock in select.select(socks, [], [])[0]:
            if sock is listener:
                socks.append(listener.accept()[0])
            elif rsock.poll(sock, select.POLLRDHUP):
                socks.remove(sock)
                sock.close()
            else:
                sock.sendall(sock.recv(1 << 16))


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
