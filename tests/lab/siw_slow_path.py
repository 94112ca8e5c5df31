# SPDX-License-Identifier: GPL-2.0
"""siw completes a send once TCP has it. Its buffer's next use must not change what is sent."""

from common import PORT, python, start_echo

# A new link's messages are small, so a block is a chain of several.
BLOCK = 16 << 10
DELAY = 5


def scenario(lab):
    client, server = lab.client, lab.oss1
    lab.oss2.power_off()
    start_echo(server)
    client.run(f"rdmasock peer add patient {server.address} --death-timeout 2min")
    client.run(
        python(f"""
        import subprocess, time
        from raw_calls import SIOCOUTQ, ioctl

        sock = rsock.connect("{server.address}", {PORT})
        sock.recv(100)
        subprocess.check_call("tc qdisc add dev eth0 root netem delay {DELAY}s".split())
        first, second = b"1" * {BLOCK}, b"2" * {BLOCK}

        start = time.monotonic()
        sock.sendall(first)
        rsock.wait_until(lambda: ioctl(sock, SIOCOUTQ) == 0, "the sends to complete")
        sock.sendall(second)
        assert time.monotonic() - start < {DELAY}, "the first block had left before the second came"

        for block in first, second:
            echo = rsock.receive_exactly(sock, {BLOCK})
            assert echo == block, f"a block of {{block[:1]}} came back with {{bytes(set(echo))}}"
        """),
        timeout=300,
    )
