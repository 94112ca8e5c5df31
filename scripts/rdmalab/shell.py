# SPDX-License-Identifier: GPL-2.0
"""Joins the user's terminal to a shell on a node."""

import os
import select
import shlex
import shutil
import sys
import termios
import tty
from contextlib import ExitStack

from .node import Node


def attach(node: Node) -> int:
    columns, rows = shutil.get_terminal_size()
    term = shlex.quote(os.environ.get("TERM", "dumb"))
    # Input waits for "ready", since the guest drops what comes before the port is open.
    shell = node.start(
        f"exec 3>&1 <>/dev/hvc0 >&0 2>&0; stty rows {rows} cols {columns}; echo ready >&3;"
        f" TERM={term} exec bash --login 3>&-"
    )
    shell.wait_for("ready")
    keyboard, terminal = sys.stdin.fileno(), node.terminal.fileno()
    sources = [keyboard, terminal]
    with ExitStack() as stack:
        if os.isatty(keyboard):
            modes = termios.tcgetattr(keyboard)
            stack.callback(termios.tcsetattr, keyboard, termios.TCSADRAIN, modes)
            tty.setraw(keyboard)
        while True:
            ready, _, _ = select.select(sources, [], [], 0.1)
            if terminal in ready:
                if not (output := os.read(terminal, 4096)):
                    break
                sys.stdout.buffer.write(output)
                sys.stdout.buffer.flush()
            elif not shell.running:
                break
            if keyboard in ready:
                if not (typed := os.read(keyboard, 4096)):
                    sources.remove(keyboard)
                node.terminal.sendall(typed or b"\nexit\n")
    return int(shell.result(5))
