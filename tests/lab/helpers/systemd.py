# SPDX-License-Identifier: GPL-2.0
"""Debian's systemd on a running node, for scenarios that need its units.

It must be process 1, so it gets namespaces for processes and mounts. The network and the files are
the node's own.
"""

import shlex

from helpers.common import wait_until

PATIENCE = 300

# Nothing starts but the journal, the bus and what a scenario asks for.
BOOT = """set -e
cd /usr/lib/systemd
rm -r /etc/systemd/system/*.wants system/{sysinit,sockets}.target.wants
rm system-generators/{postgresql,systemd}-*
printf '[Unit]\\nWants=basic.target systemd-journald.service dbus.service\\n' >system/lab.target
mkdir /sys/fs/cgroup/systemd
echo $$ >/sys/fs/cgroup/systemd/cgroup.procs
exec unshare --pid --mount --cgroup --fork --mount-proc sh -ec '
    umount /sys/fs/cgroup
    exec env -i container=lab /usr/lib/systemd/systemd --unit=lab.target --show-status=no'
"""


class Systemd:
    def __init__(self, node):
        self.node = node
        self._job = node.start(BOOT)
        wait_until(self._is_listening, f"systemd on {node}", PATIENCE)
        self._pid = int(node.run("pgrep --oldest --exact systemd"))
        self.run("systemctl start lab.target")

    def _is_listening(self):
        assert self._job.running, f"systemd ended: {self._job.stderr}"
        return self.node.run("ls /run/systemd/private", check=False)

    def start(self, command):
        enter = f"nsenter --target {self._pid} --pid --mount"
        return self.node.start(f"exec {enter} bash -c {shlex.quote(command)}")

    def run(self, command, check=True):
        return self.start(command).wait_or_kill(PATIENCE, check)

    def print_journal(self):
        if self.node.powered:
            # nfsdcld repeats one line from the end of its server until its own.
            command = "journalctl --output short-monotonic | grep -v 'Broken pipe' | tail -n 80"
            journal = self.run(command, check=False)
            print(f"--- {self.node}\n{journal}")
