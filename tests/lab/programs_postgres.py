# SPDX-License-Identifier: GPL-2.0
"""PostgreSQL, started by Debian's own tool, keeps every commit of pgbench through a VIP move."""

import re
import time

from helpers.carrying import add_rule, await_carried

DATA, SETTINGS = "/var/lib/postgresql/17/main", "/etc/postgresql/17/main"
CLIENTS = 4
TOTALS = (
    "select count(*), sum(delta) = (select sum(abalance) from pgbench_accounts)"
    " from pgbench_history"
)


def start_server(lab, node):
    node.run(f"mount {lab.shared_disk} {DATA} && rm -f {DATA}/postmaster.pid")
    node.run(f"echo 'host all all 192.0.2.0/24 trust' >>{SETTINGS}/pg_hba.conf")
    node.write(f"{SETTINGS}/conf.d/lab.conf", "listen_addresses = '*'\nssl = off\n")
    # It changes its user and clears its environment.
    node.run("rdmasock run --port 5432 -- pg_ctlcluster 17 main start", timeout=200)
    node.run("until pg_isready -q; do sleep 0.2; done", timeout=200)


def committed(report):
    return int(re.search(r"actually processed: (\d+)", report)[1])


def scenario(lab):
    client, login = lab.client, f"postgresql://postgres@{lab.vip}/postgres"
    add_rule(client, rule="db --port 5432 --net 192.0.2.0/24")
    lab.oss2.run(f"mkfs.ext4 -q -E nodiscard -d {DATA} {lab.shared_disk} 512M")
    lab.oss2.run(
        f"mount {lab.shared_disk} /mnt && chown postgres: /mnt && chmod 700 /mnt && umount /mnt"
    )
    start_server(lab, lab.oss2)
    client.run(f"pgbench {login} --initialize", timeout=400)

    pgbench = f"pgbench {login} --no-vacuum --client {CLIENTS} --progress 1"
    first = client.start(f"{pgbench} --time 3600")
    await_carried(client, lab.oss2, count=CLIENTS)
    for _ in range(3):
        first.wait_for("progress")
    cut = lab.oss2.power_off()
    before = committed(first.wait(30, check=False))
    print(f"pgbench had its error {time.monotonic() - cut:.1f} s after the cut")
    assert first.status != 0 and before > 0, first.stderr

    start_server(lab, lab.oss1)
    second = client.start(f"{pgbench} --time 8")
    time.sleep(4)
    lab.move_vip(lab.oss1)
    await_carried(client, lab.oss1, count=CLIENTS)
    after = committed(second.wait(200))

    rows, balanced = client.run(f"psql {login} -Atc '{TOTALS}'").strip().split("|")
    print(f"{before} commits before the move and {after} after it; the table has {rows}")
    # A commit may have been made, and its answer lost.
    assert balanced == "t" and after > 0 and 0 <= int(rows) - before - after <= CLIENTS
