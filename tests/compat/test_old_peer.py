# SPDX-License-Identifier: GPL-2.0
"""The last release's peer talks to today's module, in both roles and both dialects."""

import itertools
from pathlib import Path

from helpers.administration import has, run_checks
from helpers.common import GUEST, PORT, program
from helpers.puppets import Puppet
from helpers.wire_peer import UNACCEPTABLE, reports, start_peer, tallies_agree
from last_release import install_command, install_peer

ports = itertools.count(PORT)

BUFFERS, BUFFER_SIZE = 70, 8192
# More messages than the window holds, so that credits must pass each way.
MESSAGES = BUFFERS + 10
FROM_MODULE, FROM_PEER = MESSAGES * BUFFER_SIZE, MESSAGES * 1000
SEND, TAKE = f"send={MESSAGES}x1000", f"take={FROM_MODULE}"
NATIVE = f"order=13,data=4,send={FROM_PEER},last"
AS_LISTENER = {"native": NATIVE, "beegfs": f"beegfs,{TAKE},{SEND},end"}
AS_CONNECTOR = {"native": NATIVE, "beegfs": f"beegfs,{SEND},{TAKE},end"}


def scenario(lab):
    install_command(lab.client)
    checks = [
        by_default_a_connect_is_native_only,
        a_socket_option_lets_a_connect_speak_beegfs,
        the_old_command_lets_a_connect_speak_beegfs,
        by_default_a_listener_is_native_only,
        a_socket_option_lets_a_listener_speak_beegfs,
    ]
    run_checks(checks, lab, prepare_ends(lab))


def prepare_ends(lab):
    """Returns the module's."""
    install_peer(lab.oss1)
    lab.client.put(Path(__file__).with_name("module_end.py"), f"{GUEST}/module_end.py")
    return Puppet(lab.client, command=program("module_end"))


def by_default_a_connect_is_native_only(lab, module):
    module_connects(lab, module, "native")
    server, port = lab.oss1, next(ports)
    old_peer = start_peer(server, "listen", server.address, port, "beegfs,end")
    module.expect("EPROTONOSUPPORT", "connect", server.address, port, None, 0, 0)
    old_peer.kill()


def a_socket_option_lets_a_connect_speak_beegfs(lab, module):
    for option, wire in ("beegfs", "beegfs"), ("auto", "beegfs"), ("auto", "native"):
        module_connects(lab, module, wire, option)


def the_old_command_lets_a_connect_speak_beegfs(lab, module):
    for setting, wires in ("beegfs", ["beegfs"]), ("auto", ["beegfs", "native"]):
        lab.client.run(f"rdmasock peer add oss {lab.oss1.address} --dialect {setting}")
        for wire in wires:
            module_connects(lab, module, wire)
        lab.client.run("rdmasock peer del oss")


def by_default_a_listener_is_native_only(lab, module):
    port = listen(module)
    old_peer = start_peer(lab.oss1, "connect", lab.client.address, port, "beegfs,end")
    old_peer.wait()
    assert reports(old_peer) == [{"rejected": UNACCEPTABLE}], old_peer.stdout
    module_accepts(lab, module, "native", port)


def a_socket_option_lets_a_listener_speak_beegfs(lab, module):
    for option, wires in ("beegfs", ["beegfs"]), ("auto", ["beegfs", "native"]):
        port = listen(module, option)
        for wire in wires:
            module_accepts(lab, module, wire, port)


def listen(module, option=None):
    port = next(ports)
    module.expect(None, "listen", port, option)
    return port


def module_connects(lab, module, wire, option=None, rail=0):
    address, port = lab.oss1.addresses[rail], next(ports)
    old_peer = start_peer(lab.oss1, "listen", address, port, AS_LISTENER[wire])
    summary = module.connect(address, port, option, FROM_MODULE, FROM_PEER)
    both_ends_agree(wire, summary, old_peer)


def module_accepts(lab, module, wire, port, rail=0):
    accepting = module.begin("accept", port, FROM_MODULE, FROM_PEER)
    old_peer = start_peer(lab.oss1, "connect", lab.client.addresses[rail], port, AS_CONNECTOR[wire])
    both_ends_agree(wire, accepting(), old_peer)


def both_ends_agree(wire, summary, old_peer):
    assert isinstance(summary, dict), f"the module's end of a {wire} link got {summary}"
    old_peer.wait()
    (report,) = reports(old_peer)
    has(summary, dialect=wire)
    if wire == "native":
        has(report, end="fin")
    else:
        has(report, stopped="", buffers=BUFFERS, size=BUFFER_SIZE)
    assert (summary["sent"][0], summary["received"][0]) == (FROM_MODULE, FROM_PEER), summary
    assert tallies_agree(summary, report), (summary, report)
