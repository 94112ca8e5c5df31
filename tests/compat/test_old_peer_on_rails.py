# SPDX-License-Identifier: GPL-2.0
"""The last release's peer knows nothing of rails, and still works with a module that has two."""

from test_old_peer import listen, module_accepts, module_connects, prepare_ends

RAILS = 2


def scenario(lab):
    module = prepare_ends(lab)
    port = listen(module, "auto")
    for rail in range(RAILS):
        for wire in "native", "beegfs":
            module_connects(lab, module, wire, "auto", rail)
            module_accepts(lab, module, wire, port, rail)
