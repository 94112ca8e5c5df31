# SPDX-License-Identifier: GPL-2.0
"""siw completes a send once TCP has it, which can be long before it arrives."""

from helpers.administration import run_checks
from helpers.common import PORT, python, start_echo

# A new link's messages are small, so a block is a chain of several.
BLOCK = 16 << 10
DELAY = 5


def scenario(lab):
    lab.oss2.power_off()
    lab.client.run(f"rdmasock peer add patient {lab.oss1.address} --death-timeout 2min")
    checks = [
        a_native_close_waits_until_its_data_has_arrived,
        a_beegfs_close_waits_until_its_data_has_arrived,
        the_user_timeout_is_not_restarted_by_writes_that_do_not_arrive,
        the_next_use_of_a_buffer_does_not_change_what_is_sent,
    ]
    run_checks(checks, lab.client, lab.oss1)


def a_native_close_waits_until_its_data_has_arrived(client, server):
    close_during_a_loss(client, server, "native", PORT + 1)


def a_beegfs_close_waits_until_its_data_has_arrived(client, server):
    close_during_a_loss(client, server, "beegfs", PORT + 2)


def close_during_a_loss(client, server, dialect, port):
    """A message that finds TCP closed, as the reader's heartbeat would, ends its retries."""
    client.run(f"rdmasock peer set patient --dialect {dialect}")
    reader = server.start(
        python(f"""
        import socket
        import dialect

        listener = rsock.listen(port={port})
        dialect.choose(listener, "dialect", "{dialect}")
        rsock.say("listening")
        sock = listener.accept()[0]
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, 1)
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        sock.sendall(sock.recv(1))
        if {dialect == "native"}:
            sock.shutdown(socket.SHUT_WR)
        assert rsock.receive_exactly(sock, {BLOCK}) == b"1" * {BLOCK}
        """)
    )
    reader.wait_for("listening")
    client.run(
        python(f"""
        import subprocess, time

        sock = rsock.connect("{server.address}", {port})
        sock.sendall(b"?")
        assert sock.recv(1) == b"?"
        if {dialect == "native"}:
            assert sock.recv(1) == b""
        subprocess.check_call("tc qdisc add dev {client.interface} root netem loss 100%".split())
        sock.sendall(b"1" * {BLOCK})
        sock.close()
        time.sleep({DELAY})
        subprocess.check_call("tc qdisc del dev {client.interface} root".split())
        """)
    )
    reader.wait()


def the_user_timeout_is_not_restarted_by_writes_that_do_not_arrive(client, server):
    start_echo(server)
    client.run("rdmasock peer set patient --dialect native")
    client.run(
        python(f"""
        import errno, select, socket, subprocess
        from raw_calls import SIOCOUTQ, ioctl

        sock = rsock.connect("{server.address}", {PORT})
        sock.recv(100)
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, 3000)
        subprocess.check_call("tc qdisc add dev {client.interface} root netem loss 100%".split())
        for writes in 1, 2, 3:
            sock.sendall(b"1")
            if failed := rsock.poll(sock, select.POLLERR, 2):
                break
        subprocess.check_call("tc qdisc del dev {client.interface} root".split())
        assert failed, "each write gave the link more time"
        assert sock.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR) == errno.ETIMEDOUT
        assert ioctl(sock, SIOCOUTQ) == writes, "bytes that were lost count as arrived"
        """)
    )


def the_next_use_of_a_buffer_does_not_change_what_is_sent(client, server):
    client.run(
        python(f"""
        import subprocess, time
        from listing import inode, sockets
        from raw_calls import SIOCOUTQ, ioctl

        sock = rsock.connect("{server.address}", {PORT})
        sock.recv(100)
        delay = "tc qdisc add dev {client.interface} root netem delay {DELAY}s"
        subprocess.check_call(delay.split())
        first, second = b"1" * {BLOCK}, b"2" * {BLOCK}

        start = time.monotonic()
        sock.sendall(first)
        completed = lambda: sockets(inode=inode(sock), bytes_sent={BLOCK})
        rsock.wait_until(completed, "the sends to complete")
        assert ioctl(sock, SIOCOUTQ) == {BLOCK}, "bytes that are on their way count as arrived"
        sock.sendall(second)
        assert time.monotonic() - start < {DELAY}, "the first block had left before the second came"

        for block in first, second:
            echo = rsock.receive_exactly(sock, {BLOCK})
            assert echo == block, f"a block of {{block[:1]}} came back with {{bytes(set(echo))}}"
        rsock.wait_until(lambda: ioctl(sock, SIOCOUTQ) == 0, "the receipt")
        """),
        timeout=300,
    )
