# SPDX-License-Identifier: GPL-2.0
"""No load on either node makes a false death, while the RDMA driver runs.

An adapter needs no processor to answer, but soft-RoCE needs a kernel thread of normal priority. A
real-time hog and twenty others leave that thread waiting for seconds, and the server then really
is silent. So that case runs with the kernel's unbound workers at the highest normal priority.
"""

import time

from helpers.administration import await_peer, has, peer, run_checks
from helpers.common import PORT, python
from helpers.puppets import Puppet, serve

CPUS = 2
SECONDS = 12
ROUNDS = 2
SPIN = f"bash -c 'while ((SECONDS < {SECONDS})); do :; done'"
CROWD = "seq 20 | xargs --max-procs 20 --max-args 1"
WORKERS = "$(pgrep '^kworker/u')"


def scenario(lab):
    for node in lab.nodes:
        node.run("sysctl --ignore kernel.sched_autogroup_enabled=0")
    lab.oss1.write("/sys/devices/system/cpu/cpu1/online", "0")
    serve(lab.oss1, lab.oss2)
    checks = [
        a_real_time_hog_and_a_crowd_on_the_server,
        a_crowd_of_the_highest_priority_on_the_client,
        a_few_of_the_highest_priority_on_the_client,
        connects_among_a_few_of_the_highest_priority,
        one_on_each_processor_hides_no_death,
    ]
    run_checks(checks, lab)


def survive(lab, server, node, load):
    """Returns how many of the rounds cost a link. None may have the server blamed."""
    caller, lost = Puppet(lab.client), 0
    for _ in range(ROUNDS):
        caller.reach(server, "idle", server.address)
        node.run(load, timeout=300)
        lost += caller.echo("idle") is not True
        caller.close("idle")
    has(peer(lab.client, server.address), losses=0)
    print(f"{lost} of {ROUNDS} rounds cost a link")
    caller.exit()
    return lost


def a_real_time_hog_and_a_crowd_on_the_server(lab):
    load = f"renice -20 {WORKERS}; {CROWD} {SPIN} & sleep 3; chrt --fifo 50 {SPIN}; wait"
    assert survive(lab, lab.oss1, lab.oss1, load) == 0


def a_crowd_of_the_highest_priority_on_the_client(lab):
    survive(lab, lab.oss2, lab.client, f"{CROWD} nice -n -20 {SPIN}")


def spinners(count, seconds):
    """Their parent has their priority too, so that they all begin at once."""
    loop = f"for _ in $(seq {count}); do (while ((SECONDS < {seconds})); do :; done) & done; wait"
    return f"exec nice -n -20 bash -c '{loop}'"


def a_few_of_the_highest_priority_on_the_client(lab):
    """A thread that does nothing often runs at once, while one that was preempted waits long."""
    for count in 6, 8, 10, 8:
        survive(lab, lab.oss2, lab.client, spinners(count, 20))


def connects_among_a_few_of_the_highest_priority(lab):
    connects = python(f"""import time
end = time.monotonic() + 20
while time.monotonic() < end:
    time.sleep(0.5)
    rsock.connect("{lab.oss2.address}", {PORT}).close()
    rsock.say("connected")""")
    for count in 6, 8, 6:
        caller = lab.client.start(f"exec nice -n -20 {connects}")
        caller.wait_for("connected")
        lab.client.run(spinners(count, 20), timeout=300)
        caller.wait()
    has(peer(lab.client, lab.oss2.address), losses=0)


def one_on_each_processor_hides_no_death(lab):
    caller = Puppet(lab.client)
    caller.reach(lab.oss2, "idle", lab.oss2.address)
    load = lab.client.start(spinners(CPUS, 600))
    time.sleep(3)
    lab.oss2.power_off()
    await_peer(lab.client, lab.oss2.address, state="down")
    load.kill()
