# SPDX-License-Identifier: GPL-2.0
"""The ways in which the lab fails a scenario."""


class LabError(RuntimeError):
    pass


class CommandFailed(LabError):
    def __init__(self, message: str, status: int, stdout: str, stderr: str) -> None:
        super().__init__(message)
        self.status = status
        self.stdout = stdout
        self.stderr = stderr


class Timeout(LabError, TimeoutError):
    pass


class NodeDown(LabError):
    """The node is off, or went off before it answered."""


class KernelReport(LabError):
    """A kernel printed a warning, an oops or the like."""
