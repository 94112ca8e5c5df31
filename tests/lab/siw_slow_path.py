# SPDX-License-Identifier: GPL-2.0
"""siw completes a send once TCP has it. Its buffer's next use must not change what is sent."""

from common import PORT, python, start_echo

BLOCK, BLOCKS = 16 << 10, 4


def scenario(lab):
    client, server = lab.client, lab.oss1
    lab.oss2.power_off()
    start_echo(server)
    client.run("tc qdisc add dev eth0 root netem delay 300ms")
    # A new link's messages are small, so a block is a chain of several.
    client.run(
        python(f"""
        import time

        sock = rsock.connect("{server.address}", {PORT})
        sock.recv(100)
        blocks = [bytes([number]) * {BLOCK} for number in range({BLOCKS})]
        for block in blocks:
            sock.sendall(block)
            time.sleep(0.05)
        for number, block in enumerate(blocks):
            echo = rsock.receive_exactly(sock, {BLOCK})
            assert echo == block, f"block {{number}} came back with {{set(echo)}}"
        """)
    )
