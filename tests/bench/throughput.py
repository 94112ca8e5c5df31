# SPDX-License-Identifier: GPL-2.0
"""Writes of 1 MiB, until the server has read them all."""

from contest import SECONDS, Contest
from hosts import Hosts
from rdmalab import Lab
from results import Results
from settings import SENDFILE, THROUGHPUT
from testbed import Testbed


def measure(lab: Lab | Hosts, results: Results) -> None:
    with Testbed(lab) as bed:
        contest = Contest(bed, THROUGHPUT + SENDFILE, results)
        for load in contest.bulk_loads(SECONDS):
            standings = contest.run(load, without=SENDFILE if load.streams > 1 else ())
            standings.compare("ib_send_bw", "ib_write_bw", at_least=0.95)
            standings.compare("rsockets", at_least=1.3)
            standings.compare("SMC-R", at_least=1.0)
            standings.compare("TCP")
            standings.compare("ib_send_bw", "ib_write_bw", ours="rdmasock with sendfile")
            standings.compare("TCP with sendfile", ours="rdmasock with sendfile")
        contest.note_settings("Throughput")
