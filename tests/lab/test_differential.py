# SPDX-License-Identifier: GPL-2.0
"""Random sequences of calls give the same results, errnos, poll bits and options as on TCP."""

from helpers.common import program

CPUS = 2
SEQUENCES = 50


def scenario(lab):
    client = lab.client
    for command in (
        program(
            "differential_ports",
            client.address,
            client.address6,
            2 * SEQUENCES,
        ),
        program("differential", client.address, 0, SEQUENCES),
    ):
        print(client.run(command, timeout=900), end="")
