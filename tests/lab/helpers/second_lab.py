# SPDX-License-Identifier: GPL-2.0
"""Running a scenario's text in another lab, as a user would."""

import re
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

LAB = Path(__file__).resolve().parents[3] / "scripts/lab"


@contextmanager
def second_lab(source, options):
    with tempfile.TemporaryDirectory(prefix="with space") as folder:
        path = Path(folder, "inner.py")
        path.write_text(source)
        command = [LAB, "run", "--no-build", *options, path]
        with subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        ) as process:
            yield process


def take_consoles(output):
    """The text of each console that a failed lab names in its output. Its logs are removed."""
    logs = dict(re.findall(r"^console of (\w+): (.*)$", output, re.MULTILINE))
    consoles = {node: Path(log).read_text(errors="replace") for node, log in logs.items()}
    shutil.rmtree(Path(logs["client"]).parent)
    return consoles
