# SPDX-License-Identifier: GPL-2.0
"""An NFS mount with `xprtsec=tls` is carried, and fails over."""

from helpers.nfs import Nfs
from helpers.power_cut import demonstrate

CERTIFICATE, KEY = "/etc/lab.pem", "/etc/lab.key"
CONFIGURATION = f"""[authenticate.client]
x509.truststore={CERTIFICATE}
[authenticate.server]
x509.certificate={CERTIFICATE}
x509.private_key={KEY}
"""


def scenario(lab):
    lab.oss1.run(
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=lab"
        f" -addext subjectAltName=IP:{lab.vip} -out {CERTIFICATE} -keyout {KEY}"
    )
    files = {path: lab.oss1.read(path) for path in (CERTIFICATE, KEY)}
    filesystem = Nfs(lab, "4.1", ",xprtsec=tls")
    for node in lab.nodes:
        for path, text in (files | {"/etc/tlshd.conf": CONFIGURATION}).items():
            node.write(path, text)
        node.run(f"chmod 600 {KEY} && modprobe tls")
        filesystem.launch(node, "tlshd", "--stderr --config /etc/tlshd.conf")
    # The reset must find the client waiting for room to send, as a kernel's kTLS can hang there.
    lab.client.run("sysctl net.ipv4.tcp_wmem='4096 16384 262144'")
    demonstrate(filesystem)
    counters = dict(line.split() for line in lab.oss1.read("/proc/net/tls_stat").splitlines())
    assert int(counters["TlsCurrRxSw"]) > 0, counters
