# SPDX-License-Identifier: GPL-2.0
"""Boots a client and two servers with soft-RoCE, and runs scenarios or a shell on them."""

import argparse
import signal
import subprocess
import sys
import time
from pathlib import Path

from . import lab, scenario, shell
from .paths import SCRIPTS
from .variant import Variant, kernel_name


def _existing_file(name: str) -> Path:
    if not Path(name).is_file():
        raise argparse.ArgumentTypeError(f"{name} is not a file")
    return Path(name)


def _parse() -> argparse.Namespace:
    common = argparse.ArgumentParser(add_help=False)
    common.add_argument("--no-build", action="store_true", help="skip the set-up and the build")
    common.add_argument(
        "--cpus",
        type=int,
        choices=range(1, 9),
        default=1,
        metavar="N",
        help="processors per node, unless the scenario sets CPUS (default: 1)",
    )
    common.add_argument(
        "--kernel",
        type=kernel_name,
        default="stock",
        help="stock, the default; newest; a series such as 6.12 or 6.1; debug; or bench",
    )
    common.add_argument(
        "--standin",
        action="store_true",
        help="use a module built with the stand-in, although the kernel has Rust crates",
    )
    common.add_argument(
        "--device", choices=["rxe", "siw"], default="rxe", help="siw needs the debug kernel"
    )
    common.add_argument(
        "--bounce", action="store_true", help="use a module whose DMA goes through bounce buffers"
    )
    parser = argparse.ArgumentParser(prog="scripts/lab", description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    run = commands.add_parser("run", parents=[common], help="run scenarios, each in a fresh lab")
    run.add_argument("files", nargs="+", type=_existing_file, metavar="FILE")
    commands.add_parser("build", parents=[common], help="only set up and build")
    commands.add_parser("shell", parents=[common], help="give a shell on the client")
    arguments = parser.parse_args()
    if arguments.device == "siw" and arguments.kernel != "debug":
        parser.error(f"the {arguments.kernel} kernel has no siw: add --kernel debug")
    return arguments


def _run_one(path: Path, cpus: int, variant: Variant) -> int:
    print(f"=== {path}", flush=True)
    started = time.monotonic()
    passed = scenario.run(path, cpus, variant)
    print(f"{'PASS' if passed else 'FAIL'} {path} ({time.monotonic() - started:.0f} s)", flush=True)
    return 0 if passed else 1


def _run_many(paths: list[Path], cpus: int, variant: Variant) -> int:
    """A process each, so that no scenario inherits another's modules or threads."""
    command = ["setpriv", "--pdeathsig", "KILL", sys.executable, str(SCRIPTS / "lab"), "run"]
    command += ["--no-build", f"--cpus={cpus}", *variant.lab_flags, "--"]
    failed = [path for path in paths if subprocess.call([*command, str(path)])]
    for path in failed:
        print(f"failed: {path}")
    print(f"{len(paths) - len(failed)} passed, {len(failed)} failed")
    return 1 if failed else 0


def _shell(cpus: int, variant: Variant) -> int:
    with (
        scenario.logs_kept_on_failure("shell") as logs,
        lab.running(cpus, 1, variant, logs) as nodes,
    ):
        for node in nodes.nodes:
            print(f"{node.name:7}{node.address}")
        print(f"The VIP, {nodes.vip}, is on oss2. `exit` ends the lab.", flush=True)
        return shell.attach(nodes.client)


def main() -> int:
    arguments = _parse()
    variant = Variant(arguments.kernel, arguments.device, arguments.bounce, arguments.standin)
    # Keeps a scenario's prints in order with its errors when both go to a pipe.
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    try:
        if not arguments.no_build and subprocess.call([SCRIPTS / "build", *variant.build_flags]):
            return 1
        if arguments.command == "build":
            return 0
        if arguments.command == "shell":
            return _shell(arguments.cpus, variant)
        if len(arguments.files) == 1:
            return _run_one(arguments.files[0], arguments.cpus, variant)
        return _run_many(arguments.files, arguments.cpus, variant)
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
