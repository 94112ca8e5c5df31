# SPDX-License-Identifier: GPL-2.0
"""Runs one scenario file in a lab of its own."""

import importlib.machinery
import shutil
import signal
import sys
import tempfile
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType

from . import lab
from .paths import BUILD
from .variant import Variant

DEFAULT_TIMEOUT = 1800


class Overdue(BaseException):
    """Not an Exception, so that a scenario's retry loop cannot swallow it."""


@contextmanager
def logs_kept_on_failure(name: str) -> Iterator[Path]:
    parent = BUILD / "lab/logs"
    parent.mkdir(parents=True, exist_ok=True)
    logs = Path(tempfile.mkdtemp(prefix=f"{name}-", dir=parent))
    try:
        yield logs
    except BaseException:
        for log in sorted(logs.glob("*.log")):
            print(f"console of {log.stem}: {log}", file=sys.stderr)
        raise
    shutil.rmtree(logs)


def run(path: Path, cpus: int, variant: Variant) -> bool:
    try:
        module = _load(path.resolve())
        scenario = module.scenario
        with (
            logs_kept_on_failure(path.stem) as logs,
            lab.running(
                getattr(module, "CPUS", cpus), getattr(module, "RAILS", 1), variant, logs
            ) as nodes,
            _time_limit(getattr(module, "TIMEOUT", DEFAULT_TIMEOUT)),
        ):
            scenario(nodes)
    except KeyboardInterrupt:
        raise
    except BaseException:
        traceback.print_exc()
        return False
    return True


def _load(path: Path) -> ModuleType:
    sys.path.insert(0, str(path.parent))
    loader = importlib.machinery.SourceFileLoader("__scenario__", str(path))
    module = sys.modules[loader.name] = ModuleType(loader.name)
    module.__file__ = str(path)
    loader.exec_module(module)
    return module


@contextmanager
def _time_limit(seconds: float) -> Iterator[None]:
    def expire(*_: object) -> None:
        raise Overdue(f"the scenario ran for more than its TIMEOUT of {seconds} s")

    signal.signal(signal.SIGALRM, expire)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
