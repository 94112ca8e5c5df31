# SPDX-License-Identifier: GPL-2.0
"""A scenario that runs the benchmark as if two of the lab's guests were real hosts.

It runs on the newest kernel, and needs `scripts/setup --plotter`. As a program, this file is the
remote shell that reaches the guests.
"""

import json
import os
import shlex
import socket
import socketserver
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path


def remote_shell(path, name, command):
    with socket.socket(socket.AF_UNIX) as relay:
        relay.connect(path)
        relay.sendall(json.dumps([name, command]).encode() + b"\n" + sys.stdin.buffer.read())
        relay.shutdown(socket.SHUT_WR)
        for stream, value in map(json.loads, relay.makefile()):
            if stream == "status":
                return value
            print(value, file=getattr(sys, stream), flush=True)
    return 255


class Relay(socketserver.StreamRequestHandler):
    def handle(self):
        name, command = json.loads(self.rfile.readline())
        node = getattr(self.server.lab, name)
        if data := self.rfile.read():
            node.channel.call("write", "/dev/shm/input", None, data=data)
            command = f"({command}) </dev/shm/input"
        job, told, running = node.start(command), 0, True
        while running:
            time.sleep(0.02)
            running = job.running
            for line in job.lines[told:]:
                self.tell(line.stream, line.text)
                told += 1
        self.tell("status", job.status)

    def tell(self, *message):
        self.wfile.write(json.dumps(message).encode() + b"\n")


def run_benchmark(lab, folder):
    """In the toolchain root, which has the compiler and gnuplot."""
    path = f"{folder}/relay"
    with socketserver.ThreadingUnixStreamServer(path, Relay) as server:
        server.lab, server.daemon_threads = lab, True
        threading.Thread(target=server.serve_forever, daemon=True).start()
        shell = shlex.join(["python3", "-S", "tests/bench/check_hosts.py", path])
        hosts = [f"{node.name}={node.address}" for node in (lab.client, lab.oss1)]
        short = {"REPEATS": "1", "SECONDS": "0.5", "STREAMS": "1", "SIZES": "64", "PARTS": ""}
        command = ["tests/bench/run", "--hosts", *hosts, "--rsh", shell, "--output", folder]
        environment = os.environ | {f"BENCH_{name}": value for name, value in short.items()}
        subprocess.run(["scripts/enter", *command], env=environment, check=True)
        server.shutdown()


def payload_that_misses_the_device_does_not_count(lab):
    # The remote shell starts for every command, and has no use for these.
    from subjects import MIB, Load, Sockets, Unaccounted
    from testbed import Testbed

    with Testbed(lab) as bed:
        bed.install("traffic")
        try:
            Sockets("TCP, taken for RDMA", protocol=socket.IPPROTO_TCP).sample(bed, Load(MIB, 1))
        except Unaccounted:
            return
    raise AssertionError("TCP's payload was counted")


def scenario(lab):
    payload_that_misses_the_device_does_not_count(lab)
    os.chdir(Path(__file__).parents[2])
    traces = "find /tmp /run /etc/rdma && { pgrep -l 'traffic|ib_.*_(bw|lat)' || (($? == 1)); }"
    before = [node.run(traces) for node in lab.nodes]
    with tempfile.TemporaryDirectory(dir="build") as folder:
        run_benchmark(lab, os.path.relpath(folder))
        rows = json.loads(Path(folder, "bench.json").read_text())
        report = Path(folder, "bench.md").read_text()
        assert "</svg>" in Path(folder, "bench.svg").read_text()
    speed, memory, scale = [0.91, 1.1, 1.2, 0.9], [0.1] * 4, [1.2] * 2
    assert [row["target"] for row in rows] == speed + memory + scale, rows
    assert all(row["ratio"] > 0 for row in rows), rows
    # Debian's kernel has no SMC.
    assert "SMC-R is absent" in report, report
    for node, old in zip(lab.nodes, before, strict=True):
        changed = set(node.run(traces).splitlines()) ^ set(old.splitlines())
        assert not changed, f"on {node}: {changed}"


if __name__ == "__main__":
    sys.exit(remote_shell(*sys.argv[1:]))
