# SPDX-License-Identifier: GPL-2.0
"""How each kind of subject carries a load. settings.py lists the subjects."""

import shlex
import time
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from pathlib import Path

from rdmalab import CommandFailed, LabError
from testbed import Testbed, started

MIB = 1 << 20
PATIENCE = 120
RETRIES = 2
SMC_SETUP = f"python3 -c {shlex.quote(Path(__file__).with_name('smc_setup.py').read_text())}"


class Unaccounted(LabError):
    """The payload did not go through the RDMA devices."""


@dataclass(frozen=True)
class Load:
    size: int
    count: int
    """Blocks per stream."""
    streams: int = 1
    echo: bool = False

    @property
    def payload(self) -> int:
        return self.size * self.count * self.streams

    @property
    def title(self) -> str:
        if self.echo:
            size = f"{self.size} B" if self.size % 1024 else f"{self.size // 1024} KiB"
            return f"Round trip, {size}"
        return f"Throughput, {self.streams} stream{'s' * (self.streams > 1)}"


@dataclass(frozen=True)
class Subject(ABC):
    name: str
    present: str = "true"
    """A command that succeeds on a node that has it."""
    options: str = ""
    files: dict[str, int] = field(default_factory=dict)
    """The settings that are kept in files."""
    rdma: bool = True

    def __str__(self) -> str:
        settings = [self.options, *(f"{path}={value}" for path, value in self.files.items())]
        return ", ".join(f"`{it}`" for it in settings if it) or "defaults"

    def prepare(self, bed: Testbed) -> None:
        for path, value in self.files.items():
            bed.override(path, value)

    def sample(self, bed: Testbed, load: Load) -> float:
        """MiB/s, or the median round trip in microseconds."""
        if not self.rdma:
            return self.carry(bed, load)[0]
        counters = [(bed.client, "xmit"), (bed.server, "rcv")]
        counters += [(bed.server, "xmit"), (bed.client, "rcv")] * load.echo
        before = [bed.device_bytes(*counter) for counter in counters]
        figure, payload = self.carry(bed, load)
        for (node, direction), old in zip(counters, before, strict=True):
            if (counted := bed.device_bytes(node, direction) - old) < payload:
                raise Unaccounted(
                    f"port_{direction}_data on {node} counted {counted} of its {payload} bytes"
                )
        return figure

    @abstractmethod
    def carry(self, bed: Testbed, load: Load) -> tuple[float, int]:
        """The figure, and the bytes that the client has sent."""


@dataclass(frozen=True)
class Sockets(Subject):
    """Anything that traffic.c drives."""

    protocol: int | str = 0

    def carry(self, bed: Testbed, load: Load) -> tuple[float, int]:
        warm_up = max(1, load.count // 8)
        options = f"-p {self.protocol} -s {load.size} -n {load.count} -w {warm_up}"
        options += f" -c {load.streams} {'-e' * load.echo} {self.options}"
        place = f"{bed.server.address} {next(bed.ports)}"
        serve = f"{bed.path(bed.server, 'traffic')} {options} serve {place}"
        send = f"{bed.path(bed.client, 'traffic')} {options} send {place}"
        with started(bed.server, serve) as server:
            server.wait_for("listening")
            with started(bed.client, send) as client:
                seconds = float(client.wait(PATIENCE))
            server.wait()
        figure = seconds * 1e6 if load.echo else load.payload / MIB / seconds
        return figure, load.payload + warm_up * load.size * load.streams


@dataclass(frozen=True)
class Smc(Sockets):
    def prepare(self, bed: Testbed) -> None:
        super().prepare(bed)
        for node in bed.nodes:
            node.run(f"{SMC_SETUP} add RDMASOCK-BENCH")
            bed.callback(node.run, f"{SMC_SETUP} remove RDMASOCK-BENCH")


@dataclass(frozen=True)
class Perftest(Subject):
    """The program that it is named after."""

    launcher: str = ""
    message: int | None = None
    """The size in which it sends the payload, if not that of the load's blocks."""

    def __str__(self) -> str:
        size = f"-s {self.message}" if self.message else ""
        return f"`{' '.join(f'{self.launcher} {self.name} -R {size} {self.options}'.split())}`"

    def carry(self, bed: Testbed, load: Load) -> tuple[float, int]:
        # On a busy host, soft-RoCE has failed one of its RDMA WRITEs.
        for _ in range(RETRIES):
            try:
                return self._try(bed, load)
            except CommandFailed as error:
                print(f"{self.name} failed, and runs again: {error.stderr}", flush=True)
        return self._try(bed, load)

    def _try(self, bed: Testbed, load: Load) -> tuple[float, int]:
        size = self.message or load.size
        options = f"-R -F -p {next(bed.ports)} -s {size} -n {load.count * load.size // size}"
        options += f" {'' if load.echo else f'-N -q {load.streams}'} {self.options}"
        send, serve = (
            f"{self.launcher} stdbuf -oL {self.name} -d {device} -i {port} {options}"
            for device, port in (bed.devices[node] for node in bed.nodes)
        )
        with started(bed.server, serve) as server:
            server.wait_for("Waiting for client")
            # It says that before it listens.
            time.sleep(0.3)
            with started(bed.client, f"{send} {bed.server.address}") as client:
                rows = [line.split() for line in client.wait(PATIENCE).splitlines()]
            server.wait()
        (row,) = (row for row in rows if row[:1] == [str(size)])
        # The columns are t_typical, the median of half a round trip, and the average MiB/s.
        return 2 * float(row[4]) if load.echo else float(row[3]), load.payload
