# SPDX-License-Identifier: GPL-2.0
"""Where the project's files are on the host."""

from pathlib import Path

TOP = Path(__file__).resolve().parents[2]
SCRIPTS = TOP / "scripts"
BUILD = TOP / "build"
