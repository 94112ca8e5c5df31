// SPDX-License-Identifier: GPL-2.0

use std::fs;

use super::host::{self, Address, Host};
use super::{checks, Status};
use crate::module::Build;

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
