# SPDX-License-Identifier: GPL-2.0
"""A leak in a scenario's last moment fails it."""

from helpers.second_lab import second_lab, take_consoles

LEAKS = """
def scenario(lab):
    lab.client.power_off()
    lab.oss2.power_off()
    lab.oss1.run("insmod /opt/rdmasock/test_leak.ko")
"""


def scenario(lab):
    for node in lab.nodes:
        node.power_off()
    with second_lab(LEAKS, lab.options) as process:
        output = process.stdout.read()
    assert process.returncode == 1, output
    assert "kernel of oss1 leaked:\nunreferenced object" in output, output
    for kind in "plain", "accounted", "__alloc_skb":
        assert kind in output, output
    take_consoles(output)
