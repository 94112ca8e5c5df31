# SPDX-License-Identifier: GPL-2.0
"""Under `rdmasock run`, unmodified programs use RDMA for what is selected and TCP for the rest."""

import contextlib
import json

from helpers.common import RoceMeter, program, wait_until

MIB = 1 << 20
RUN = "rdmasock run"
SELECTED, UNSELECTED = 8080, 8081
CURL = "curl --silent --show-error --fail"
CURL_CANNOT_CONNECT = 7
NGINX = f"""
daemon off;
worker_processes 2;
error_log stderr notice;
events {{ use epoll; }}
http {{
    sendfile on;
    tcp_nopush on;
    server {{
        listen {SELECTED};
        listen [::]:{SELECTED};
        listen {UNSELECTED};
        root /srv;
    }}
}}
"""


def active_opens(node):
    """The connects that the node's TCP has made."""
    rows = [line.split() for line in node.read("/proc/net/snmp").splitlines() if line[:4] == "Tcp:"]
    return int(dict(zip(*rows, strict=True))["ActiveOpens"])


@contextlib.contextmanager
def path(node, rdma_bytes=0, tcp_connects=0):
    """Checks which way the node's traffic goes in the meantime."""
    meter, before = RoceMeter(node), active_opens(node)
    yield
    rdma, tcp = sum(meter.bytes()), active_opens(node) - before
    # Heartbeats may pass at any time.
    assert rdma >= rdma_bytes if rdma_bytes else rdma < MIB // 4, f"{rdma} bytes crossed RDMA"
    assert tcp == tcp_connects, f"TCP made {tcp} connects"


def fails(node, command, status, message=""):
    job = node.start(command)
    job.wait(check=False)
    assert (job.status, message in job.stderr) == (status, True), (job.status, job.stderr)


def the_library_replaces_sockets_faithfully(client):
    client.run(f"ip address add 198.51.100.1/24 dev {client.interface}")
    selection = "--port 7000-7999 --net 192.0.2.0/24"
    client.run(f"{RUN} {selection} -- {program('preload_cases', 'Selected')}", timeout=300)
    client.run(f"{RUN} -- {program('preload_cases', 'Carried')}", timeout=300)


def iperf3_runs_on_rdma(client, server):
    job = server.start(f"{RUN} -- iperf3 --server --forceflush")
    for address, options in (
        (server.address, ""),
        (server.address, "--reverse --parallel 2"),
        (server.address6, "--zerocopy"),
    ):
        job.wait_for("Server listening")
        command = f"{RUN} -- iperf3 --json --client {address} --bytes 8M {options}"
        # iperf3 stops when it has written the last byte, and not when that has arrived.
        with path(client, rdma_bytes=4 * MIB):
            report = json.loads(client.run(command, timeout=300))
        assert "error" not in report, report["error"]
        received = report["end"]["sum_received"]
        assert received["bytes"] >= 4 * MIB, received
        print(f"iperf3 {address} {options}: {received['bits_per_second'] / 8 / MIB:.1f} MiB/s")
    job.kill()


def start_nginx(server):
    server.write("/tmp/nginx.conf", NGINX)
    server.run(f"head -c {3 * MIB} /dev/urandom >/srv/file")
    trace = "strace -f --seccomp-bpf -e trace=sendfile -o /tmp/nginx.trace"
    job = server.start(f"{trace} {RUN} --port {SELECTED} -- nginx -c /tmp/nginx.conf")
    job.wait_for("start worker process ")
    return server.run("sha256sum </srv/file")


def nginx_serves_curl_on_the_selected_path(client, server, checksum):
    ipv4, ipv6 = server.address, f"[{server.address6}]"
    for selection, host, port in (
        ("", ipv4, SELECTED),
        ("--net 2001:db8::/64", ipv6, SELECTED),
        (f"--port {SELECTED}", ipv4, UNSELECTED),
        (f"--port {UNSELECTED} --net 203.0.113.0/24", ipv4, UNSELECTED),
    ):
        expected = {"rdma_bytes": 3 * MIB} if port == SELECTED else {"tcp_connects": 1}
        with path(client, **expected):
            command = f"{RUN} {selection} -- {CURL} http://{host}:{port}/file | sha256sum"
            assert client.run(command) == checksum
        if not selection:
            wait_until(lambda: "sendfile(" in server.read("/tmp/nginx.trace"), "a sendfile")


def curl_keeps_connections_alive_and_runs_them_in_parallel(client, server):
    with path(client, rdma_bytes=12 * 100_000):
        client.run(
            f"{RUN} -- {CURL} --parallel --parallel-max 4 --range 0-99999"
            f" -o '/tmp/part#1' 'http://{server.address}:{SELECTED}/file?[1-12]'"
        )
    sums = client.run("for part in /tmp/part*; do sha256sum <$part; done")
    assert sums == 12 * server.run("head -c 100000 /srv/file | sha256sum")


def nothing_falls_back_to_tcp(client, server):
    selected, on_tcp = (f"http://{server.address}:{port}/file" for port in (SELECTED, UNSELECTED))
    fails(client, f"{CURL} {selected}", CURL_CANNOT_CONNECT)
    with path(client):
        fails(client, f"{RUN} -- {CURL} {on_tcp}", CURL_CANNOT_CONNECT)

    # A device's counters go with it, but nginx would answer a connect on TCP.
    client.delete_device()
    fails(client, f"{RUN} -- {CURL} --verbose {on_tcp}", CURL_CANNOT_CONNECT, "No such device")
    fails(client, f"{RUN} -- iperf3 --server --bind {client.address}", 1, "No such device")

    cases = program("preload_cases", "Unavailable")
    client.run(f"{RUN} --port 1 -- env RDMASOCK_PROTOCOL=tcp {cases}")
    client.run(f"{RUN} -- sh -c 'rmmod rdmasock && exec \"$@\"' sh {cases}")
    fails(client, f"{RUN} -- {CURL} {on_tcp}", 125, "not loaded")


def a_program_that_cannot_be_preloaded_is_refused(client):
    message = "cannot be preloaded, and would stay on TCP: it is statically linked"
    fails(client, f"{RUN} -- busybox touch /tmp/ran", 126, message)
    client.run("test ! -e /tmp/ran")


def scenario(lab):
    client, server = lab.client, lab.oss1
    the_library_replaces_sockets_faithfully(client)
    a_program_that_cannot_be_preloaded_is_refused(client)
    iperf3_runs_on_rdma(client, server)
    checksum = start_nginx(server)
    nginx_serves_curl_on_the_selected_path(client, server, checksum)
    curl_keeps_connections_alive_and_runs_them_in_parallel(client, server)
    nothing_falls_back_to_tcp(client, server)
