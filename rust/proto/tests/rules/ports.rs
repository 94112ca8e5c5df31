// SPDX-License-Identifier: GPL-2.0

//! Which sockets may have one port. `tests/guest/differential_ports.py` holds the rules to TCP's.

use proto::ports::PortPurpose::{Bound, Connected, Listening, Released};
use proto::ports::{PortPurpose, PortUse};

fn port_use(local: &str, reuse: bool, purpose: PortPurpose) -> PortUse {
    PortUse {
        local: local.parse().unwrap(),
        v6_only: false,
        reuse,
        purpose,
    }
}

#[test]
fn a_wildcard_overlaps_the_addresses_of_its_families() {
    let [any4, one4, two4, any6, one6] = [
        "0.0.0.0:7",
        "192.0.2.1:7",
        "192.0.2.2:7",
        "[::]:7",
        "[2001:db8::1]:7",
    ]
    .map(|local| port_use(local, false, Bound));
    let one6 = PortUse {
        v6_only: true,
        ..one6
    };
    let only6 = PortUse {
        v6_only: true,
        ..any6
    };
    for (one, other, overlap) in [
        (any4, one4, true),
        (any6, one4, true),
        (any6, any4, true),
        (only6, one6, true),
        (one4, two4, false),
        (any4, one6, false),
        (only6, one4, false),
        (only6, any4, false),
    ] {
        assert_eq!(
            [one.conflicts_with(&other), other.conflicts_with(&one)],
            [overlap; 2],
            "{one:?} {other:?}"
        );
    }
}

#[test]
fn reuse_shares_a_port_with_all_but_a_listener_and_a_twin() {
    let [here, there] =
        ["192.0.2.8:1", "192.0.2.9:1"].map(|remote| Connected(remote.parse().unwrap()));
    for (new, old, reuse, conflict) in [
        (Bound, Bound, true, false),
        (Bound, here, true, false),
        (Bound, here, false, true),
        (Bound, Listening, true, true),
        (here, there, true, false),
        (here, here, true, true),
        (Listening, Released, false, false),
    ] {
        let [new, old] = [new, old].map(|purpose| port_use("192.0.2.1:7", reuse, purpose));
        assert_eq!(new.conflicts_with(&old), conflict, "{new:?} {old:?}");
    }
}
