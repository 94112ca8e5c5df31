# SPDX-License-Identifier: GPL-2.0
"""The manual's own commands, so that a scenario fails when a page is wrong."""

import re
from pathlib import Path

PAGES = Path(__file__).parents[3] / "Documentation"


def commands(page, heading):
    """Each shell block between that heading and the next, as a script that stops at an error."""
    _, text = re.split(rf"^#+ {re.escape(heading)}\n", (PAGES / page).read_text(), flags=re.M)
    section = re.split(r"^##+ ", text, flags=re.M)[0]
    return [f"set -e\n{block}" for block in re.findall(r"^```sh\n(.*?)^```", section, re.M | re.S)]
