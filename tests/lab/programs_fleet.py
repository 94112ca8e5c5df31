# SPDX-License-Identifier: GPL-2.0
"""A fleet is converted node by node with no failed request. Go and Java are carried too."""

import re
import signal
import time

from helpers.administration import run_checks
from helpers.carrying import MIB, add_rule, await_carried, await_ends, counter, travels

PORT, JAVA_PORT, CONNECTIONS = 8080, 8000, 3
NGINX = f"""
events {{}}
http {{
    access_log off;
    keepalive_requests 100000000;
    server {{ listen {PORT}; root /srv; }}
}}
"""
STRICT = "rdmasock run --require --"


def convert(node):
    node.run("insmod /opt/rdmasock/rdmasock.ko")
    add_rule(node, rule=f"web --port {PORT}")
    time.sleep(1)


def a_fleet_is_converted_and_taken_back_under_load(lab):
    client, servers = lab.client, (lab.oss1, lab.oss2)
    for node in lab.nodes:
        node.run("rmmod rdmasock")
    for node in servers:
        node.write("/tmp/nginx.conf", NGINX)
        node.run("head -c 20000 /dev/urandom >/srv/page && nginx -c /tmp/nginx.conf")
    loads = [
        client.start(f"exec ab -q -n 1000000 {options} http://{node.address}:{PORT}/page")
        for node in servers
        for options in (f"-k -c {CONNECTIONS}", "-c 1")
    ]
    time.sleep(1)
    convert(lab.oss1)
    convert(client)
    await_ends(client, CONNECTIONS, transport="rdma", remote_address=lab.oss1.address)
    convert(lab.oss2)
    await_carried(client, count=2 * CONNECTIONS)
    time.sleep(2)
    for node in lab.oss2, client, lab.oss1:
        node.run("rdmasock carry del web && rmmod rdmasock")
        time.sleep(1)
    for load in loads:
        assert load.running, load.stderr
        load.kill(signal.SIGINT)
        report = load.wait(check=False)
        complete, failed = map(int, re.findall(r"(?:Complete|Failed) requests: +(\d+)", report))
        print(f"  {complete} requests, {failed} failed")
        assert complete > 0 and failed == 0 and "Non-2xx" not in report, report
    for node in lab.nodes:
        node.run("insmod /opt/rdmasock/rdmasock.ko")


def a_go_client_and_a_java_server_are_carried(lab):
    client, server = lab.client, lab.oss1
    server.run(f"mkdir /srv/- && touch /srv/-/healthy && head -c {4 * MIB} /dev/urandom >/srv/file")
    java = f"java -XX:TieredStopAtLevel=1 -m jdk.httpserver -b :: -p {JAVA_PORT} -d /srv"
    server.start(f"{STRICT} {java}").wait_for("URL", 400)
    site = f"http://{server.address}:{JAVA_PORT}"
    client.run(f"{STRICT} promtool check healthy --url={site}", timeout=200)
    assert counter(client, "carried") == counter(server, "carried") == 1
    with travels(client, "rdma", 4 * MIB):
        checksum = client.run(f"{STRICT} curl -sS {site}/file | sha256sum", timeout=200)
    assert checksum == server.run("sha256sum </srv/file")


def scenario(lab):
    run_checks(
        [a_fleet_is_converted_and_taken_back_under_load, a_go_client_and_a_java_server_are_carried],
        lab,
    )
