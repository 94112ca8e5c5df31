# SPDX-License-Identifier: GPL-2.0
"""The benchmark's parts. As a scenario, it runs those that BENCH_PARTS names.

A part is a module of this folder that has `measure(lab, results)`.
"""

import importlib
import os
import sys
from pathlib import Path
from typing import NamedTuple

from hosts import Hosts
from rdmalab import Lab
from rdmalab.paths import BUILD, TOP
from results import Results

sys.path.append(str(TOP / "tests/lab"))

TIMEOUT = 7200


class Part(NamedTuple):
    kernel: str
    """The one that it needs in the lab."""
    on_hosts: bool = False
    by_default: bool = True
    rails: int = 1
    counts_instructions: bool = False
    """Its figures do not depend on what else the host does."""
    mostly_waits: bool = False


PARTS = {
    "throughput": Part("bench", on_hosts=True),
    "latency": Part("bench", on_hosts=True),
    "recovery": Part("newest", mostly_waits=True),
    "nfs": Part("newest", mostly_waits=True),
    "moves": Part("newest"),
    "drain": Part("newest"),
    "rails": Part("newest", rails=2),
    "waiting": Part("newest"),
    "memory": Part("newest", on_hosts=True),
    "scale": Part("newest", on_hosts=True),
    "counts": Part("newest"),
    "window": Part("stock"),
    "fio": Part("stock"),
    "instructions": Part("stock", counts_instructions=True),
    "carried": Part("newest", counts_instructions=True),
    "profile": Part("bench", on_hosts=True, by_default=False),
}

CHOSEN = [name for name in os.environ.get("BENCH_PARTS", "").split(",") if name in PARTS]
RAILS = max((PARTS[name].rails for name in CHOSEN), default=1)


def saved(name: str, output: Path = BUILD) -> Path:
    return output / "bench-parts" / f"{name}.json"


def measure(name: str, lab: Lab | Hosts, output: Path = BUILD) -> None:
    results = Results()
    importlib.import_module(name).measure(lab, results)
    saved(name, output).parent.mkdir(parents=True, exist_ok=True)
    results.save(saved(name, output))


def scenario(lab: Lab) -> None:
    for name in os.environ["BENCH_PARTS"].split(","):
        measure(name, lab)
