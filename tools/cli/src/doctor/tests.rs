// SPDX-License-Identifier: GPL-2.0

use std::fs;

use super::host::{self, Address, Host, Interface};
use super::{checks, rails, Finding, Status};
use crate::model::{Peer, PeerPath};
use crate::module::Build;
use crate::uapi::{CauseKind, PeerState};

/// A sysfs with these files under `class/infiniband`.
fn sysfs(files: &[(&str, &str)]) -> tempfile::TempDir {
    let sysfs = tempfile::tempdir().unwrap();
    for (name, text) in files {
        let path = sysfs.path().join("class/infiniband").join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, format!("{text}\n")).unwrap();
    }
    sysfs
}

/// The problems of a namespace that has 192.0.2.1 on eth0, and such a sysfs.
fn problems(files: &[(&str, &str)]) -> Vec<(&'static str, Status)> {
    let sysfs = sysfs(files);
    let address = Address {
        interface: "eth0".to_owned(),
        ip: [192, 0, 2, 1].into(),
        is_ipoib: false,
    };
    let findings = checks::host(&Host {
        ports: host::ports(sysfs.path()).unwrap(),
        interfaces: Vec::new(),
        addresses: vec![address],
    });
    let problems = findings
        .iter()
        .filter(|finding| finding.status != Status::Ok);
    problems
        .map(|finding| (finding.check, finding.status))
        .collect()
}

const HEALTHY: [(&str, &str); 7] = [
    ("opap129s/ports/1/state", "4: ACTIVE"),
    ("opap129s/ports/1/link_layer", "Ethernet"),
    (
        "opap129s/ports/1/gids/0",
        "0000:0000:0000:0000:0000:0000:0000:0000",
    ),
    (
        "opap129s/ports/1/gids/1",
        "0000:0000:0000:0000:0000:ffff:c000:0263",
    ),
    ("opap129s/ports/1/gid_attrs/ndevs/1", "macvlan0"),
    (
        "opap129s/ports/1/gids/7",
        "0000:0000:0000:0000:0000:ffff:c000:0201",
    ),
    ("opap129s/ports/1/gid_attrs/ndevs/7", "eth0"),
];

#[test]
fn a_gid_is_found_past_holes_and_other_namespaces_entries() {
    assert_eq!(problems(&HEALTHY), []);
    assert_eq!(problems(&HEALTHY[..5]), [("gid", Status::Failed)]);
}

#[test]
fn no_device_fails() {
    assert_eq!(problems(&[]), [("device", Status::Failed)]);
}

#[test]
fn a_port_that_is_down_fails_only_if_no_other_is_up() {
    let down = [("a/ports/1/state", "1: DOWN")];
    assert_eq!(problems(&down), [("port", Status::Failed)]);
    assert_eq!(
        problems(&[&down[..], &HEALTHY].concat()),
        [("port", Status::Warning)]
    );
}

#[test]
fn infiniband_needs_an_ipoib_address() {
    let files = [
        ("a/ports/1/state", "4: ACTIVE"),
        ("a/ports/1/link_layer", "InfiniBand"),
    ];
    assert_eq!(problems(&files), [("gid", Status::Failed)]);
}

#[test]
fn a_software_device_is_known_by_its_driver_and_not_its_name() {
    let warning = |files: &[_]| host::device_warning(sysfs(files).path());
    assert!(warning(&[]).unwrap().contains("no RDMA device"));
    assert_eq!(warning(&[("rxe0/node_desc", "oss1 mlx5_0")]), None);
    for file in [
        ("mlx5_0/parent", "eth0"),
        ("mlx5_0/node_desc", "Software iWARP stack"),
    ] {
        assert_eq!(
            warning(&[file]).unwrap(),
            "mlx5_0 is a software RDMA device, which is slower than TCP"
        );
    }
}

#[test]
fn a_loaded_module_that_is_not_the_installed_one_is_a_warning() {
    let build = |text: &str| match text.split_once(' ') {
        Some((version, sum)) => Build::from_modinfo(&format!(
            "srcversion:     {sum}\nversion:        {version}\nvermagic:       6.12\n"
        )),
        None => Build::from_modinfo("vermagic:       6.12\n"),
    };
    for (loaded, installed, status, expected) in [
        (
            "0.9.0 A",
            "0.9.0 A",
            Status::Ok,
            "(version 0.9.0) is the installed one",
        ),
        (
            "0.9.0 A",
            "0.10.0 B",
            Status::Warning,
            "older than the installed one (version 0.10.0)",
        ),
        ("", "0.1.0 A", Status::Warning, "(no version) is older"),
        ("0.9.0 A", "0.9.0 B", Status::Warning, "a different build"),
        (
            "1.0.0-rc.1 A",
            "1.0.0 B",
            Status::Warning,
            "a different build",
        ),
        ("1.0.0 A", "0.9.0 B", Status::Warning, "newer than"),
        ("0.1.0 A", "", Status::Warning, "newer than"),
        ("", "", Status::Ok, "cannot be told"),
    ] {
        let finding = checks::version(&build(loaded), Ok(build(installed)));
        assert!(
            finding.status == status && finding.message.contains(expected),
            "{finding:?}"
        );
    }
}

#[test]
fn a_missing_rule_fails_unless_the_server_is_of_other_use() {
    use crate::model::{Checkup, Ports, Rule, RuleOptions, Selection};
    use Status::{Failed, Ok, Warning};

    let rule = |name: &str, require| {
        let selection = Selection::new(Vec::new(), Vec::new(), require);
        Rule::new(name.to_owned(), selection, RuleOptions::default()).unwrap()
    };
    let (nfs, smb, strict_smb) = (rule("nfs", false), rule("smb", false), rule("smb", true));
    // This node's rules; the server's ports and listeners; the verdicts.
    type Case<'a> = (&'a [&'a Rule], &'a [u16], u32, &'a [Status]);
    let cases: [Case; 8] = [
        (&[&nfs], &[2049], 0, &[Ok]),
        (&[&nfs], &[445], 1, &[Failed]),
        (&[&nfs, &smb], &[2049], 0, &[Ok, Warning]),
        (&[&nfs, &strict_smb], &[2049], 0, &[Ok, Failed]),
        (&[], &[2049], 0, &[Failed]),
        (&[], &[2049], 1, &[Warning]),
        (&[], &[], 0, &[Warning]),
        (&[], &[], 1, &[]),
    ];
    for (ours, ports, listeners, verdicts) in cases {
        let checkup = Checkup {
            listeners,
            carried: ports.iter().copied().map(Ports::one).collect(),
            ..Checkup::default()
        };
        let findings = super::server::rules([192, 0, 2, 1].into(), &checkup, ours);
        let found = Vec::from_iter(findings.iter().map(|finding| finding.status));
        assert_eq!(found, verdicts, "{ours:?} {checkup:?}");
    }
}

/// eth0, macvlan0 and eth1 have a RoCE device, and ib0 an InfiniBand one. lan has none, and eth1 no address.
fn host_with_rails() -> Host {
    let more = [
        ("b/ports/1/link_layer", "Ethernet"),
        ("b/ports/1/gids/0", "fe80::1"),
        ("b/ports/1/gid_attrs/ndevs/0", "eth1"),
        ("c/ports/1/link_layer", "InfiniBand"),
    ];
    let interface = |name: &str| Interface {
        name: name.to_owned(),
        is_ipoib: name == "ib0",
    };
    let address = |name: &str| Address {
        interface: name.to_owned(),
        ip: [192, 0, 2, 1].into(),
        is_ipoib: name == "ib0",
    };
    Host {
        ports: host::ports(sysfs(&[&HEALTHY[..], &more].concat()).path()).unwrap(),
        interfaces: ["eth0", "macvlan0", "eth1", "ib0", "lan"]
            .map(interface)
            .into(),
        addresses: ["eth0", "macvlan0", "ib0", "lan"].map(address).into(),
    }
}

#[test]
fn each_fault_of_a_listed_interface_has_its_own_words() {
    let peer = Peer::with_paths("eth0,eth7,lan,eth1,ib0", Vec::new());
    let findings = rails::findings(&peer, &host_with_rails());
    assert_eq!(
        Vec::from_iter(findings.iter().map(|finding| &finding.message)),
        [
            "peer oss lists the rail eth7, which does not exist",
            "peer oss lists the rail lan, which has no RDMA device",
            "peer oss lists the rail eth1, which has no address",
        ]
    );
}

#[test]
fn a_path_is_a_problem_if_it_is_down_or_refused_or_its_rail_reaches_nothing() {
    use CauseKind::{Heartbeat, Refused, Timeout};
    use PeerState::{Down, Unknown, Up};

    for (rail, state, cause, verdict, cure) in [
        (1, Up, Some(Refused), "is up at 2.5Gb/s, with 2 links", None),
        (
            1,
            Down,
            Some(Heartbeat),
            "is down: heartbeat",
            Some("cable"),
        ),
        (
            1,
            Down,
            Some(Refused),
            "is refused by the server: refused",
            Some("allow-list"),
        ),
        (
            0,
            Unknown,
            Some(Refused),
            "is refused by the server: refused",
            Some("allow-list"),
        ),
        (
            1,
            Unknown,
            Some(Timeout),
            "nor has another from that interface: timeout",
            Some("--rails"),
        ),
        // A crossed path, and one that is yet to be tried.
        (0, Unknown, Some(Timeout), "is not used", None),
        (1, Unknown, None, "is not used", None),
    ] {
        let paths = vec![
            PeerPath::sample(0, 0, Up, None),
            PeerPath::sample(rail, 1, state, cause),
        ];
        let findings = rails::findings(&Peer::with_paths("auto", paths), &host_with_rails());
        let Finding {
            status,
            message,
            advice,
            ..
        } = &findings[1];
        assert!(
            message.contains(&format!("on eth{rail} to 192.0.2.2")) && message.ends_with(verdict),
            "{message}"
        );
        assert_eq!(
            *status,
            cure.map_or(Status::Ok, |_| Status::Warning),
            "{message}"
        );
        assert!(
            cure.is_none_or(|cure| advice.unwrap().contains(cure)),
            "{message}"
        );
    }
}

#[test]
fn the_path_of_an_idle_peer_is_not_said_to_be_down_now() {
    let peer = Peer::with_paths("auto", vec![PeerPath::sample(1, 1, PeerState::Down, None)]);
    let message = &rails::findings(&peer, &host_with_rails())[0].message;
    assert!(
        message.ends_with("was down when the peer was last used"),
        "{message}"
    );
}

#[test]
fn a_failed_ping_is_excused_only_by_a_path_that_is_down_beside_one_that_is_up() {
    use PeerState::{Down, Up};

    for (first, second, host, expected) in [
        (Down, Up, 1, true),
        (Down, Up, 9, false),
        (Down, Down, 1, false),
        (Up, Up, 1, false),
    ] {
        let paths = vec![
            PeerPath::sample(0, 0, first, None),
            PeerPath::sample(1, 1, second, None),
        ];
        let peers = [Peer::with_paths("auto", paths)];
        assert_eq!(
            rails::is_reached_otherwise(&peers, [192, 0, 2, host].into()),
            expected
        );
    }
}

#[test]
fn two_rails_in_one_subnet_need_arp_announce_and_no_strict_filter() {
    // `all` has the given values. eth0 and the other interface have a strict filter of their own.
    let problems = |other: &str, subnet: u8, all: [u32; 2]| {
        let sysctls = tempfile::tempdir().unwrap();
        for (name, [announce, filter]) in [("all", all), ("eth0", [0, 1]), (other, [0, 1])] {
            let folder = sysctls.path().join("net/ipv4/conf").join(name);
            fs::create_dir_all(&folder).unwrap();
            fs::write(folder.join("arp_announce"), format!("{announce}\n")).unwrap();
            fs::write(folder.join("rp_filter"), format!("{filter}\n")).unwrap();
        }
        let subnets = [("eth0", 2), (other, subnet)]
            .map(|(name, subnet)| (name.to_owned(), [192, 0, subnet, 0].into()));
        let findings = rails::shared_subnet(&host_with_rails(), &subnets, sysctls.path());
        Vec::from_iter(findings.iter().map(|finding| finding.check))
    };
    assert_eq!(
        problems("macvlan0", 2, [0, 0]),
        ["arp-announce", "rp-filter"]
    );
    assert_eq!(problems("macvlan0", 2, [1, 2]), ["arp-announce"]);
    assert_eq!(problems("macvlan0", 2, [2, 0]), ["rp-filter"]);
    assert_eq!(problems("macvlan0", 2, [2, 2]), [""; 0]);
    assert_eq!(problems("macvlan0", 3, [0, 0]), [""; 0]);
    assert_eq!(problems("lan", 2, [0, 0]), [""; 0]);
}
