# SPDX-License-Identifier: GPL-2.0
"""QEMU processes, which run in the toolchain root and never outlive the lab."""

import subprocess
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from .paths import SCRIPTS

# The death signal fires when the parent *thread* ends, so one lasting thread is the parent.
_parent = ThreadPoolExecutor(1)


class Qemu:
    def __init__(self, options: Sequence[str], fds: Sequence[int], log: Path) -> None:
        command = ["setpriv", "--pdeathsig", "KILL", str(SCRIPTS / "enter")]
        command += ["qemu-system-x86_64", "-nodefaults", "-no-user-config", "-display", "none"]
        with log.open("ab") as output:
            self._process = _parent.submit(
                lambda: subprocess.Popen(
                    [*command, *options],
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    pass_fds=fds,
                    start_new_session=True,
                )
            ).result()

    def signal(self, number: int) -> None:
        self._process.send_signal(number)

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()
