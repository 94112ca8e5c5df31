# SPDX-License-Identifier: GPL-2.0
"""Which kernel, RDMA driver and build of the module a lab runs."""

from dataclasses import dataclass
from pathlib import Path

from .paths import BUILD, TOP

_SERIES = (TOP / "rust/compat/series").read_text().splitlines()
# The last is the stock kernel's.
OLDER_SERIES = [line for line in _SERIES if not line.startswith("#")][:-1]
# Each but the stock one has a folder in build/, a flag of scripts/build and a set-up stage.
KERNELS = ["stock", "debug", "bench", *OLDER_SERIES]


@dataclass(frozen=True)
class Variant:
    kernel: str = "stock"
    driver: str = "rxe"
    bounce: bool = False

    @property
    def debug(self) -> bool:
        return self.kernel == "debug"

    @property
    def stock(self) -> bool:
        return self.kernel == "stock"

    @property
    def boot_folder(self) -> str:
        """Holds vmlinuz and initramfs. It is relative to the project's top, as QEMU needs."""
        return "build/guest" if self.stock else f"build/{self.kernel}"

    @property
    def stamps(self) -> list[Path]:
        """Those of the set-up's stages that a saved machine depends on."""
        older = self.kernel in OLDER_SERIES
        boot = f"series_boot-{self.kernel}" if older else f"{self.kernel}_kernel"
        names = ["image", "toolchain", *[boot] * (not self.stock)]
        return [BUILD / "stamps" / name for name in names]

    @property
    def modules(self) -> list[Path]:
        built = BUILD if self.stock else BUILD / self.kernel
        ours = built / ("module-bounce" if self.bounce else "module") / "rdmasock.ko"
        return [ours, *sorted(built.glob("kmod/*.ko")), *built.glob("example/*.ko")]

    @property
    def build_flags(self) -> list[str]:
        return [f"--{self.kernel}"] * (not self.stock) + ["--bounce"] * self.bounce

    @property
    def lab_flags(self) -> list[str]:
        return [f"--kernel={self.kernel}", f"--device={self.driver}", *["--bounce"] * self.bounce]
