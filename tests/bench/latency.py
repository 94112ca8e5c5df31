# SPDX-License-Identifier: GPL-2.0
"""Round trips in which both ends sleep."""

from contest import SECONDS, Contest
from hosts import Hosts
from rdmalab import Lab
from results import Results
from settings import LATENCY
from testbed import Testbed


def measure(lab: Lab | Hosts, results: Results) -> None:
    with Testbed(lab) as bed:
        contest = Contest(bed, LATENCY, results)
        # A sample is the median of hundreds, so it needs less time.
        for load in contest.echo_loads(SECONDS / 2):
            standings = contest.run(load)
            standings.compare("ib_send_lat", at_most=1.2)
            standings.compare("rsockets", "SMC-R", at_most=0.9)
            standings.compare("TCP")
        contest.note_settings("Round trips")
