# SPDX-License-Identifier: GPL-2.0
"""The subjects, each with the best settings that were found for it. The report prints them."""

from functools import partial

from subjects import MIB, Perftest, Smc, Sockets, Subject

OURS = "rdmasock"

rdmasock = partial(Sockets, protocol=259, present="test -d /sys/module/rdmasock")
rsockets = partial(Sockets, "rsockets", protocol="rsockets")
smc = partial(Smc, "SMC-R", protocol=256, present="test -d /proc/sys/net/smc")
tcp = partial(Sockets, protocol=6, rdma=False)
perftest = partial(Perftest, present="command -v ib_send_bw")

NO_POLLING = {"/etc/rdma/rsocket/polling_time": 0}

THROUGHPUT: list[Subject] = [
    rdmasock(OURS),
    perftest("ib_send_bw", options="-e -t 4 -r 32 -Q 1"),
    perftest("ib_write_bw", options="-t 4 -Q 1", launcher="chrt --idle 0"),
    rsockets(options=f"-o SO_SNDBUF={MIB} -o SO_RCVBUF={MIB}", files=NO_POLLING),
    smc(files={"/proc/sys/net/smc/wmem": MIB, "/proc/sys/net/smc/rmem": MIB}),
    tcp("TCP"),
]

ONE_STREAM: list[Subject] = [
    rdmasock("rdmasock with sendfile", options="-f"),
    tcp("TCP with sendfile", options="-f"),
    # The most that a receive with no copy could gain, were registering memory free.
    rdmasock("rdmasock with no copy out", options="-t"),
]

LATENCY: list[Subject] = [
    rdmasock(OURS),
    perftest("ib_send_lat", options="-e"),
    rsockets(files=NO_POLLING),
    smc(options="-o TCP_NODELAY=1"),
    tcp("TCP", options="-o TCP_NODELAY=1"),
]
