# SPDX-License-Identifier: GPL-2.0
"""`rdmasock run` has the connections of a command and its descendants carried, and no others."""

from helpers.administration import NOBODY, has, run_checks
from helpers.carrying import (
    MIB,
    await_carried,
    await_ends,
    counter,
    delete_rule,
    echoes,
    ends,
    serve_tcp,
    tcp_puppet,
    travels,
)
from helpers.common import PORT, python, query, wait_until

RUN = "rdmasock run"
SELECTED, UNSELECTED = 8080, 8081
SIZE = 8 * MIB
CURL = "curl --silent --show-error --fail"
CURL_RESET = 56
NGINX = f"""
daemon off;
worker_processes 2;
error_log stderr notice;
events {{ use epoll; }}
http {{
    sendfile on;
    tcp_nopush on;
    server {{
        listen {SELECTED} reuseport;
        listen [::]:{SELECTED};
        listen {UNSELECTED};
        root /srv;
    }}
}}
"""


def fails(node, command, status, message=""):
    job = node.start(command)
    job.wait(check=False)
    assert (job.status, message in job.stderr) == (status, True), (job.status, job.stderr)


def only_descendants_are_carried_whatever_their_user_and_environment(lab):
    client, server = lab.client, lab.oss1
    callee = serve_tcp(server, prefix=f"{NOBODY} {RUN} --")
    stranger = tcp_puppet(client)
    # The shell forks, and its child has neither the user nor the environment of `run`.
    descendant = tcp_puppet(
        client, f"{RUN} -- sh -c 'trap : USR1; \"$@\"; exit' sh env -i {NOBODY}"
    )
    descendant.reach(server, "kin", server.address)
    stranger.reach(server, "stranger", server.address)
    await_carried(client, server)
    (end,), (rule,) = ends(client), query(client, "carry show")
    has(end, uid=65534, rule=rule["name"], local_port=descendant.port("kin"))
    echoes(client, descendant, "kin", "rdma")
    echoes(client, stranger, "stranger", "tcp")

    delete_rule(client, name=rule["name"])
    echoes(client, descendant, "kin", "tcp")
    for puppet in stranger, descendant, callee:
        puppet.exit()
    wait_until(lambda: not query(server, "carry show"), "the rule to go with its processes")


def a_listener_of_another_program_is_left_alone(lab):
    client, server = lab.client, lab.oss1
    callees = serve_tcp(server, PORT + 1), serve_tcp(server, PORT + 2, prefix=f"{RUN} --")
    caller = tcp_puppet(client, f"{RUN} --")
    for port in PORT + 1, PORT + 2:
        caller.reach(server, str(port), server.address, port)
    await_ends(client, 1, remote_port=PORT + 1, reason="refused")
    await_ends(client, 1, remote_port=PORT + 2, transport="rdma")
    for puppet in caller, *callees:
        puppet.exit()


def a_program_may_bind_before_it_connects_and_listen_without_a_port(lab):
    source = f"""
        import carried_calls, socket
        listener, client = socket.socket(), socket.socket()
        listener.listen()
        client.bind(("{lab.client.address}", 7100))
        client.connect(("{lab.client.address}", listener.getsockname()[1]))
        carried_calls.await_link(client)
    """
    lab.client.run(f"{RUN} -- {python(source)}", timeout=120)


def a_program_may_listen_again_at_another_port(lab):
    source = f"""
        import carried_calls, socket
        listener = socket.socket()
        listener.listen()
        listener.shutdown(socket.SHUT_RD)
        listener.listen()
        client = socket.create_connection(("{lab.client.address}", listener.getsockname()[1]))
        carried_calls.await_link(client)
    """
    lab.client.run(f"{RUN} -- {python(source)}", timeout=120)


def a_rule_does_not_reach_another_users_listener_at_the_same_port(lab):
    server, port = lab.oss1, PORT + 3

    def listen(prefix, address, only_ipv6):
        source = f"""
            import socket
            listener = socket.socket(socket.AF_INET6)
            listener.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, {only_ipv6})
            listener.bind(("{address}", {port}))
            listener.listen()
            rsock.say("listening")
            sock = listener.accept()[0]
            sock.sendall(b"{server.name}")
            sock.recv(1)
        """
        job = server.start(f"{prefix} {python(source)}")
        job.wait_for("listening")
        return job

    listen(f"{NOBODY} {RUN} --require --", "::", only_ipv6=True)
    neighbour = listen("", f"::ffff:{server.address}", only_ipv6=False)
    caller = tcp_puppet(lab.client)
    caller.reach(server, "call", server.address, port)
    assert not ends(server, local_port=port)
    caller.exit()
    neighbour.wait()


def nginx_serves_those_that_are_carried_and_those_that_are_not(lab):
    client, server = lab.client, lab.oss1
    server.write("/tmp/nginx.conf", NGINX)
    server.run(f"head -c {SIZE} /dev/urandom >/srv/file")
    server.start(f"{RUN} --port {SELECTED} -- nginx -c /tmp/nginx.conf").wait_for(
        "start worker process "
    )
    checksum = server.run("sha256sum </srv/file")
    ipv4, ipv6 = server.address, f"[{server.address6}]"
    for fetch, host, port, transport in (
        (f"{RUN} --require -- {CURL}", ipv4, SELECTED, "rdma"),
        (f"{RUN} --require --net 2001:db8::/64 -- {CURL}", ipv6, SELECTED, "rdma"),
        (f"{RUN} --require -- busybox wget -qO-", ipv4, SELECTED, "rdma"),
        (f"{RUN} --require --port {SELECTED} -- {CURL}", ipv4, UNSELECTED, "tcp"),
        (f"{RUN} --require --net 203.0.113.0/24 -- {CURL}", ipv4, SELECTED, "tcp"),
        (f"{RUN} -- {CURL}", ipv4, UNSELECTED, "tcp"),
        (CURL, ipv4, SELECTED, "tcp"),
    ):
        with travels(client, transport, SIZE):
            assert client.run(f"{fetch} http://{host}:{port}/file | sha256sum") == checksum
    assert server.run(f"{CURL} http://localhost:{SELECTED}/file | sha256sum") == checksum


def a_required_link_is_never_replaced_by_tcp(lab):
    address = f"http://{lab.oss1.address}:{UNSELECTED}/file?secret"
    fails(lab.client, f"{RUN} --require -- {CURL} {address}", CURL_RESET)
    assert "secret" not in lab.oss1.read("/var/log/nginx/access.log")


def short_connections_get_no_link(lab):
    client, count = lab.client, 40
    before = counter(client, "carried")
    address = f"http://{lab.oss1.address}:{SELECTED}/file?[1-{count}]"
    client.run(f"{RUN} -- {CURL} --range 0-99 -H 'Connection: close' '{address}' >/dev/null")
    # On a slow emulator a few may last long enough.
    assert counter(client, "carried") - before < count / 2


def run_needs_the_module(lab):
    await_ends(lab.client, 0, transport="rdma")
    lab.client.run("rmmod rdmasock")
    fails(lab.client, f"{RUN} -- true", 125, "not loaded")


CHECKS = (
    only_descendants_are_carried_whatever_their_user_and_environment,
    a_listener_of_another_program_is_left_alone,
    a_program_may_bind_before_it_connects_and_listen_without_a_port,
    a_program_may_listen_again_at_another_port,
    a_rule_does_not_reach_another_users_listener_at_the_same_port,
    nginx_serves_those_that_are_carried_and_those_that_are_not,
    a_required_link_is_never_replaced_by_tcp,
    short_connections_get_no_link,
    run_needs_the_module,
)


def scenario(lab):
    run_checks(CHECKS, lab)
