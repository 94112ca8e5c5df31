# SPDX-License-Identifier: GPL-2.0
"""The kernel's own YNL client can drive the family, given only the spec."""

import json

from helpers.administration import run_checks
from helpers.common import PORT, program
from helpers.puppets import serve

YNL = (
    "python3 /usr/share/ynl/pyynl/cli.py --schema /usr/share/ynl/genetlink.yaml"
    " --spec /opt/rdmasock/Documentation/netlink/specs/rdmasock.yaml"
)


def every_command_works_as_specified(lab):
    checks = [
        "the_module_agrees_with_spec_and_header",
        "the_policies_agree_with_the_spec",
        "peers_are_added_changed_and_deleted",
        "ping_reports_the_path",
        "a_checkup_reports_a_drain",
        "a_refusal_names_the_attribute",
        "orders_show_in_sockets_and_events",
        "a_beegfs_socket_reports_its_buffers",
    ]
    print(lab.client.run(program("ynl_client", *checks), timeout=120), end="")


def the_stock_client_accepts_the_spec(lab):
    sockets = json.loads(lab.oss1.run(f"{YNL} --dump socket-get --output-json", timeout=120))
    assert [it["local-port"] for it in sockets if it["state"] == "listening"] == [7000], sockets


def ten_thousand_peers_page_correctly(lab):
    node = lab.oss2
    table = '[[peer]]\nname = "p{0}"\naddresses = ["2001:db8:1::{0}"]\n'
    node.write("/run/many.toml", "".join(map(table.format, range(10_000))))
    node.run("rdmasock apply /run/many.toml", timeout=180)
    node.run(program("ynl_client", "a_long_dump_has_each_peer_once"), timeout=180)
    assert node.run("rdmasock | wc --lines", timeout=180) == "10001\n"
    node.run("rmmod rdmasock")


def scenario(lab):
    (server,) = serve(lab.oss1)
    server.expect(None, "choose", f"listener {PORT}", {"dialect": "auto"})
    checks = [
        every_command_works_as_specified,
        the_stock_client_accepts_the_spec,
        ten_thousand_peers_page_correctly,
    ]
    run_checks(checks, lab)
