# SPDX-License-Identifier: GPL-2.0
"""Writes of 1 MiB, until the server has read them all."""

from contest import SECONDS, Contest
from hosts import Hosts
from rdmalab import Lab
from results import Results
from settings import ONE_STREAM, OURS, THROUGHPUT
from testbed import Testbed


def measure(lab: Lab | Hosts, results: Results) -> None:
    with Testbed(lab) as bed:
        contest = Contest(bed, THROUGHPUT + ONE_STREAM, results)
        for load in contest.bulk_loads(SECONDS):
            standings = contest.run(load, without=ONE_STREAM if load.streams > 1 else ())
            standings.compare("ib_send_bw", "ib_write_bw", at_least=0.91)
            standings.compare("rsockets", at_least=1.1)
            standings.compare("SMC-R", at_least=1.1)
            standings.compare("TCP")
            standings.compare("ib_send_bw", "ib_write_bw", ours="rdmasock with sendfile")
            standings.compare("TCP with sendfile", ours="rdmasock with sendfile")
            standings.compare(OURS, ours="rdmasock with no copy out")
        contest.note_settings("Throughput")
