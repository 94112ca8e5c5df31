# SPDX-License-Identifier: GPL-2.0
"""The lab. A scenario imports from here only what it needs to catch or annotate."""

from .errors import CommandFailed, KernelReport, LabError, NodeDown, Timeout
from .job import Job, Line
from .lab import Lab
from .node import Node

__all__ = [
    "CommandFailed",
    "Job",
    "KernelReport",
    "Lab",
    "LabError",
    "Line",
    "Node",
    "NodeDown",
    "Timeout",
]
