# SPDX-License-Identifier: GPL-2.0
"""The last release's configuration files mean the same to its command and to today's."""

import json
import re
import tomllib

from helpers.administration import has, run_checks
from last_release import SOURCE, TODAYS_COMMAND, documented_keys, install_command

FILE = "/run/peers.toml"
MILLISECONDS = {"ms": 1, "s": 1000, "min": 60_000, "h": 3_600_000}
BYTES = {"KiB": 1 << 10, "MiB": 1 << 20}
# The last release's, except for the dialect, which it had as auto.
DEFAULTS = {
    "heartbeat_ms": 500,
    "death_timeout_ms": 2000,
    "connect_timeout_ms": 30_000,
    "backoff_min_ms": 20,
    "backoff_max_ms": 1000,
    "failback_ms": 0,
    "source": None,
    "tos": 0,
    "dialect": "native",
    "buffers": 70,
    "buffer_size": 8192,
}


def scenario(lab):
    install_command(lab.client)
    run_checks([the_old_command_applies_them, todays_command_applies_them], lab.client)


def the_old_command_applies_them(node):
    changes = apply_each(node, "rdmasock")
    assert all(documented_keys("apply") <= change.keys() for change in changes), changes


def todays_command_applies_them(node):
    apply_each(node, TODAYS_COMMAND)


def apply_each(node, command):
    """Each file replaces the one before, and the last leaves no peer. Returns the changes."""
    example = (SOURCE / "tools/cli/examples/peers.toml").read_text()
    installed = (SOURCE / "system/rdmasock.toml").read_text()
    changes = []
    for text in example, suggestion(installed), installed:
        node.write(FILE, text)
        changes += json.loads(node.run(f"{command} apply {FILE} --json"))
        wanted = {table["name"]: as_shown(table) for table in tomllib.loads(text)["peer"]}
        for viewer in "rdmasock", TODAYS_COMMAND:
            shown = json.loads(node.run(f"{viewer} peer show --json"))
            assert sorted(peer["name"] for peer in shown) == sorted(wanted), (viewer, shown)
            for peer in shown:
                has(peer, **DEFAULTS | wanted[peer["name"]])
                has(peer, rails="auto" if viewer == TODAYS_COMMAND else None)
        left = node.run(f"{command} apply {FILE} --dry-run")
        assert left == "", f"a second apply would do this: {left}"

    assert [(change["action"], change["name"]) for change in changes] == [
        ("add", "meta"),
        ("add", "storage"),
        ("del", "meta"),
        ("set", "storage"),
        ("del", "storage"),
    ], changes
    return changes


def suggestion(text):
    """The entry that the installed file shows in a comment, for the user to copy."""
    comment = re.search(r"^# \[\[peer\]\]\n(# .*\n)+", text, re.MULTILINE)[0]
    return re.sub(r"^# ", "", comment, flags=re.MULTILINE)


def as_shown(table):
    """Every value of a file's table, under the key and in the unit that `peer show` has."""
    shown = {}
    for file_key, value in table.items():
        key = file_key.replace("-", "_")
        if f"{key}_ms" in DEFAULTS:
            shown[f"{key}_ms"] = amount(value, MILLISECONDS)
        else:
            shown[key] = amount(value, BYTES) if key == "buffer_size" else value
    return shown


def amount(text, units):
    number, unit = re.fullmatch(r"(\d+)(\D+)", text).groups()
    return int(number) * units[unit]
