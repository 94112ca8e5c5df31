# SPDX-License-Identifier: GPL-2.0
"""The kernel's 9p client works on an rdmasock socket, and gets clear of a server that dies."""

import json
import time

from helpers.common import python

EXPORT, MOUNT, PORT = "/srv/export", "/mnt/9p", 564
SIZE = 4 << 20
FIO = f"fio --directory={MOUNT} --size={SIZE} --bs=64k --direct=1 --output-format=json"
VERIFIED = f"{FIO} --name=kept --numjobs=2 --group_reporting --rw=randwrite --verify=crc32c"


def serve(lab, node):
    node.run(f"mkdir -p {EXPORT} && mount {lab.shared_disk} {EXPORT}")
    source = f"""
        import subprocess
        listener = rsock.listen(port={PORT})
        rsock.say("listening")
        sock = listener.accept()[0]
        options = "--foreground --no-auth --rfdno 0 --wfdno 0 --export {EXPORT}"
        subprocess.run(["diod", *options.split()], stdin=sock, check=True)
    """
    node.start(python(source)).wait_for("listening")


def mount(lab):
    source = f"""
        import subprocess
        sock = rsock.connect("{lab.vip}", {PORT})
        fd = sock.fileno()
        options = f"trans=fd,rfdno={{fd}},wfdno={{fd}},aname={EXPORT},uname=root,access=user"
        command = ["mount", "--mkdir", "-t", "9p", "-o", options, "diod", "{MOUNT}"]
        subprocess.run(command, pass_fds=[fd], check=True)
    """
    lab.client.run(python(source))


def verify(client, options):
    job = json.loads(client.run(f"{VERIFIED} {options}", timeout=300))["jobs"][0]
    assert (job["error"], job["read"]["io_bytes"]) == (0, 2 * SIZE), job


def scenario(lab):
    client = lab.client
    client.run("modprobe --all 9p 9pnet_fd")
    lab.oss2.run(f"mkfs.ext4 -q -E nodiscard {lab.shared_disk} 64M")
    serve(lab, lab.oss2)
    mount(lab)
    verify(client, "--end_fsync=1")

    writer = client.start(
        f"{FIO} --name=lost --rw=write --fallocate=none --time_based --runtime=1h"
    )
    lab.oss2.run(f"until test -s {EXPORT}/lost.0.0; do sleep 0.1; done")
    cut = lab.oss2.power_off()
    # The VIP stays where it is, so nothing but the silence can end the writer.
    writer.wait(30, check=False)
    print(f"fio had its error and exited {time.monotonic() - cut:.1f} s after the cut")
    # Linux 6.12 ends a failed direct write with a count of 0, on TCP too. fio calls that a resid.
    write_failed = "io_u error" in writer.stderr or "func=full resid" in writer.stdout
    assert writer.status > 0 and write_failed, (writer.status, writer.stderr)
    client.run(f"umount {MOUNT}", timeout=30)

    serve(lab, lab.oss1)
    lab.move_vip(lab.oss1)
    mount(lab)
    verify(client, "--verify_only")
    client.run(f"umount {MOUNT}")
