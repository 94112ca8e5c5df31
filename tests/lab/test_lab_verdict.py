# SPDX-License-Identifier: GPL-2.0
"""A second lab, run as a user would, fails on kernel reports and leaves no QEMU behind."""

import os
import re
import select
import shutil
from pathlib import Path

from helpers.second_lab import second_lab, take_consoles

# It raises nothing: only the consoles can fail it.
REPORTS = """
def scenario(lab):
    lab.oss1.run("echo 'WARNING: made up by a test' >/dev/kmsg")
    lab.oss1.console.flush(lab.oss1.channel)
    lab.oss1.power_off()
    try:
        lab.oss2.run("echo c >/proc/sysrq-trigger")
    except Exception:
        print("the panic ended the command")
"""

WAITS = """
import time
def scenario(lab):
    print("waiting", lab.client.console.path.parent)
    time.sleep(100)
"""


def a_module_that_was_never_built_is_named():
    with second_lab(WAITS, ["--kernel", "5.0"]) as process:
        output = process.stdout.read()
    assert process.returncode == 1, output
    assert "5.0/module/rdmasock.ko has not been built" in output, output


def kernel_reports_fail_a_scenario(options):
    with second_lab(REPORTS, options) as process:
        output = process.stdout.read()
    assert process.returncode == 1, output
    assert "the panic ended the command" in output, output
    assert re.search(r"kernel of oss1 reported:\n.*WARNING: made up", output), output
    assert re.search(r"kernel of oss2 reported:\n.*Kernel panic", output), output
    assert "kernel of client" not in output, output
    consoles = take_consoles(output)
    assert consoles.keys() == {"client", "oss1", "oss2"}, output
    assert "Kernel panic" in consoles["oss2"]


def qemu_dies_with_a_killed_lab(options):
    with second_lab(WAITS, options) as process:
        line = next(line for line in process.stdout if line.startswith("waiting"))
        threads = Path(f"/proc/{process.pid}/task").glob("*/children")
        children = [os.pidfd_open(int(pid)) for t in threads for pid in t.read_text().split()]
        process.kill()
    assert len(children) == 4, "expected three nodes and the hub"
    for child in children:
        assert select.select([child], [], [], 30)[0], "a QEMU outlived the lab"
    shutil.rmtree(line.removeprefix("waiting").strip())


def scenario(lab):
    # This comes first, so that the labs after it show that it did no harm.
    a_module_that_was_never_built_is_named()
    kernel_reports_fail_a_scenario(lab.options)
    qemu_dies_with_a_killed_lab(lab.options)
