# SPDX-License-Identifier: GPL-2.0
"""nbd cannot reconnect an open disk, so a power cut must fail its writer, and lose nothing."""

from helpers.block_devices import Nbd
from helpers.carrying import await_carried, travels
from helpers.common import wait_until
from helpers.writers import MIB, SIZE, fio_command

HALF = SIZE // 2
# TCP would go on trying for a quarter of an hour. This leaves room for a slow emulator.
NOTICED_WITHIN = 20


def scenario(lab):
    client, disk = lab.client, Nbd(lab)
    disk.start()
    first, second = (f"{fio_command(disk.path(), HALF)} --offset={start}" for start in (0, HALF))
    with travels(client, "rdma", 2 * HALF):
        client.run(first, 300)

    writer = client.start(f"{second} --loops=100")
    wait_until(lambda: disk.stored()[lab.oss2] > HALF + 2 * MIB, "the second job")
    lab.oss2.power_off()
    wait_until(lambda: "shutting down sockets" in client.console.read(), "nbd", NOTICED_WITHIN)
    # With no timeout of its own, nbd keeps the requests that it had sent until this.
    client.run(f"nbd-client -disconnect {disk.path()}")
    writer.wait(check=False)
    assert writer.status != 0 and "Input/output error" in writer.stderr, writer.stderr

    disk.take_over(lab.oss1)
    lab.move_vip(lab.oss1)
    disk.attach(client)
    await_carried(client)
    with travels(client, "rdma", 3 * HALF):
        client.run(f"{first} --verify_only && {second}", 300)
