# SPDX-License-Identifier: GPL-2.0
"""What carrying costs, in instructions: beside our own socket, and beside plain TCP."""

import re
from collections.abc import Callable
from functools import partial

from counting import CountingGuest, counting_guest
from rdmalab import Lab, Node
from results import REPEATS, Results, divide

MIB = 1 << 20
TCP, RDMASOCK = 6, 259
# For each unit: the options of traffic.c, how many it times, and the most that carrying may cost.
LOADS = {
    "MiB written": (f"-s {MIB} -w 32 -n 64", 64, 1.05),
    "MiB of sendfile": (f"-s {MIB} -w 32 -n 64 -f", 64, None),
    "64 B round trip": ("-s 64 -w 50 -n 200 -e", 1, None),
    "4 KiB round trip": ("-s 4096 -w 50 -n 200 -e", 1, None),
}
REQUESTS, HTTP_PORT = 500, 8080
NGINX = f"events {{}} http {{ access_log off; server {{ listen {HTTP_PORT}; return 200 ok; }} }}"


def traffic(guest: CountingGuest, protocol: int, options: str, units: int) -> float:
    return guest.traffic(f"-p {protocol} -o TCP_NODELAY=1 {options}") / units


def request(node: Node) -> float:
    report = node.run(f"ab -q -n {REQUESTS} http://{node.address}:{HTTP_PORT}/", timeout=600)
    (rate,) = re.findall(r"Requests per second: +([\d.]+)", report)
    assert re.search(r"Failed requests: +0\n", report), report
    return 1e9 / float(rate)


def under(node: Node, rule: str, sample: Callable[[], float]) -> list[float]:
    """Samples with just this rule. With none, the module is unloaded."""
    node.run(f"rdmasock carry add bench {rule}" if rule else "rmmod rdmasock")
    samples = [sample() for _ in range(REPEATS)]
    if rule:
        node.run("rdmasock carry del bench && rmmod rdmasock")
    node.run("insmod /opt/rdmasock/rdmasock.ko")
    return samples


def measure(lab: Lab, results: Results) -> None:
    node = lab.oss1
    with counting_guest(lab) as guest:
        for unit, (options, units, most) in LOADS.items():
            on_tcp = partial(traffic, guest, TCP, options, units)
            counts = {
                "rdmasock": [traffic(guest, RDMASOCK, options, units) for _ in range(REPEATS)],
                "carried": under(node, f"--net {node.address} --require", on_tcp),
                "TCP": under(node, "", on_tcp),
                "TCP that no rule matches": under(node, "--port 1", on_tcp),
            }
            for subject, samples in counts.items():
                results.figure(f"Instructions per {unit}", subject, samples, "")
            own, carried, plain, unmatched = counts.values()
            results.ratio(
                f"Instructions per {unit}, carried", "rdmasock", divide(carried, own), at_most=most
            )
            results.ratio(
                f"Instructions per {unit}, no rule matches",
                "TCP",
                divide(unmatched, plain),
                at_most=1.01,
            )

        node.write("/tmp/nginx.conf", NGINX)
        node.run("nginx -c /tmp/nginx.conf")
        plain, matched = (
            under(node, rule, partial(request, node)) for rule in ("", f"--port {HTTP_PORT}")
        )
        results.figure("Instructions per short request to nginx", "TCP", plain, "")
        results.ratio(
            "Rate of short requests to nginx, under a rule",
            "TCP",
            divide(plain, matched),
            at_least=0.9,
        )
