# SPDX-License-Identifier: GPL-2.0
"""Real hosts, reached through a remote shell, with as much of a lab's interface as they need."""

import os
import shlex
import subprocess
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO

from rdmalab import Job, LabError

PATIENCE = 60
GROUP = b"rdmasock-bench-group "


class Host:
    def __init__(self, name: str, address: str, shell: Sequence[str]) -> None:
        self.name, self.address = name, address
        self._shell = [*shell, name]

    def __repr__(self) -> str:
        return self.name

    def start(self, command: str) -> Job:
        # A signal does not pass through ssh, so the command names its process group.
        script = f"echo {GROUP.decode()}$$\n{command}"
        process = subprocess.Popen(
            [*self._shell, shlex.join(["exec", "setsid", "--wait", "bash", "-c", script])],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        )
        assert process.stdout and process.stderr
        first = next((line for line in process.stdout if line.startswith(GROUP)), None)
        if first is None:
            raise LabError(f"cannot reach {self}: {process.communicate()[1].decode().strip()}")
        group = int(first.removeprefix(GROUP))

        def send_signal(number: int) -> None:
            self.run(f"kill -{number:d} -- -{group}", check=False)

        job = Job(f"{self}: `{command}`", send_signal)
        threading.Thread(target=_follow, args=(process, job), daemon=True).start()
        return job

    def run(self, command: str, timeout: float = PATIENCE, check: bool = True) -> str:
        return self.start(command).wait_or_kill(timeout, check)

    def put(self, local_path: str | os.PathLike[str], remote_path: str) -> None:
        local = Path(local_path)
        self._store(remote_path, local.read_bytes())
        self.run(f"chmod {local.stat().st_mode & 0o777:o} {shlex.quote(remote_path)}")

    def read(self, remote_path: str) -> str:
        return self.run(f"cat {shlex.quote(remote_path)}")

    def write(self, remote_path: str, text: str) -> None:
        self._store(remote_path, text.encode())

    def _store(self, path: str, data: bytes) -> None:
        folder = shlex.quote(str(PurePosixPath(path).parent))
        command = f"mkdir -p {folder} && cat >{shlex.quote(path)}"
        subprocess.run([*self._shell, command], input=data, check=True, timeout=PATIENCE)


def _follow(process: "subprocess.Popen[bytes]", job: Job) -> None:
    def forward(kind: str, stream: IO[bytes]) -> None:
        for line in stream:
            job.deliver(kind, data=line)

    assert process.stdout
    with process:
        errors = threading.Thread(target=forward, args=("stderr", process.stderr), daemon=True)
        errors.start()
        forward("stdout", process.stdout)
        errors.join()
    job.deliver("result", process.returncode)


@dataclass(frozen=True)
class Hosts:
    client: Host
    oss1: Host
