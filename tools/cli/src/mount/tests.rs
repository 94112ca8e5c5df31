// SPDX-License-Identifier: GPL-2.0

use std::collections::HashSet;
use std::path::Path;
use std::process::Command;
use std::time::Duration;
use std::{fs, process};

use super::check::{settle, Owner};
use super::invocation::Invocation;
use super::{kernel, run};
use crate::model::{Rule, Selection, Socket};
use crate::uapi::Reason;

fn invocation(line: &str) -> Invocation {
    Invocation::from_words(line.split(' ').map(Into::into).collect()).unwrap()
}

/// The command line that mounts, where these helpers are installed.
fn command(helpers: &[&str], line: &str) -> String {
    let folder = tempfile::tempdir().unwrap();
    for name in helpers {
        fs::write(folder.path().join(name), "").unwrap();
    }
    let command = invocation(line).mount_command(&[folder.path()]);
    let program = Path::new(command.get_program()).file_name().unwrap();
    let words = [program].into_iter().chain(command.get_args());
    Vec::from_iter(words.map(|word| word.to_str().unwrap())).join(" ")
}

#[test]
fn the_helper_is_found_and_called_as_mount_would() {
    let line = "-t rdmasock.fuse src /mnt -n -o rw -t rdmasock.fuse.ceph";
    for (helpers, expected) in [
        (
            &["mount.fuse", "mount.fuse.ceph"][..],
            "mount.fuse.ceph src /mnt -n -o rw",
        ),
        (&["mount.fuse"], "mount.fuse src /mnt -n -o rw -t fuse.ceph"),
        (
            &["mount.ceph"],
            "mount -i -t fuse.ceph -n -o rw -- src /mnt",
        ),
    ] {
        assert_eq!(command(helpers, line), expected);
    }
}

#[test]
fn require_is_taken_out_of_the_options_and_nothing_else_is() {
    for (options, required, rest) in [
        ("require", true, ""),
        ("rw,require,pass=a,,b", true, " -o rw,pass=a,,b"),
        (
            "required,context=\"a,require,b\"",
            false,
            " -o required,context=\"a,require,b\"",
        ),
    ] {
        let line = format!("src /mnt -o {options} -t rdmasock.nfs");
        assert_eq!(invocation(&line).requires_rdma(), required);
        assert_eq!(
            command(&["mount.nfs"], &line),
            format!("mount.nfs src /mnt{rest}")
        );
    }
}

#[test]
fn a_remount_or_a_fake_mount_is_not_checked_and_so_never_unmounted() {
    for (rest, is_new) in [
        ("-o require", true),
        ("-o remount,require", false),
        ("-f", false),
    ] {
        let invocation = invocation(&format!("src /mnt -t rdmasock.nfs {rest}"));
        assert_eq!(invocation.makes_a_new_mount(), is_new);
    }
}

#[test]
fn the_status_is_the_helpers_or_one_of_mounts() {
    for (program, script, status) in [
        ("sh", "exit 16", 16),
        ("sh", "kill $$", 32),
        ("/no/such", "", 2),
    ] {
        let mut command = Command::new(program);
        command.args(["-c", script]);
        assert_eq!(run(command).unwrap_err().exit_status(), status);
    }
}

#[test]
fn a_kernel_filesystem_needs_the_rule_of_its_service_or_port() {
    for (rest, expected) in [
        ("nfs4 -o mountport=9,require", Some("nfs --port 2049")),
        ("nfs -o port=0", Some("nfs --port 2049")),
        ("nfs -o port=1,port=20490", Some("nfs-20490 --port 20490")),
        ("smb3 -o port=445", Some("smb --port 445")),
        (
            "cifs -o port=4450",
            Some("smb-4450 --port 4450 --await-standby"),
        ),
        ("fuse.ceph", None),
    ] {
        let invocation = invocation(&format!("src /mnt -t rdmasock.{rest}"));
        let rule = kernel::rule_for(&invocation.filesystem, invocation.port());
        assert_eq!(rule.map(|rule| rule.to_string()).as_deref(), expected);
    }
}

#[test]
fn a_rule_with_the_services_name_or_ports_will_do() {
    let needed = kernel::rule_for("nfs", None).unwrap();
    for (name, ports, will_do) in [
        ("NFS", "1", true),
        ("all", "1-9000", true),
        ("db", "5432", false),
    ] {
        let selection = Selection::new(vec![ports.parse().unwrap()], Vec::new(), false);
        let rules = [Rule::new(name.to_owned(), selection, Default::default()).unwrap()];
        assert_eq!(kernel::equivalent(&rules, &needed).is_some(), will_do);
    }
}

#[test]
fn the_server_is_that_of_the_last_mount_on_the_directory() {
    let mountinfo = b"\
        40 1 0:40 / /my\\040mnt rw - nfs4 a:/ rw,addr=192.0.2.9\n\
        41 40 0:41 / /my\\040mnt rw shared:1 - nfs4 b:/ rw,clientaddr=192.0.2.5,addr=192.0.2.1\n\
        42 1 0:42 / /ceph rw - ceph c:/ rw,mon_addr=192.0.2.7\n";
    let server = |target| kernel::server_address(mountinfo, Path::new(target));
    assert_eq!(server("/my mnt"), Some([192, 0, 2, 1].into()));
    assert_eq!((server("/ceph"), server("/other")), (None, None));
}

fn descendants() -> Owner {
    Owner::Descendants {
        run_rule: Some("run-2".to_owned()),
        earlier: HashSet::from([1]),
    }
}

#[test]
fn only_the_mounts_own_connections_count() {
    let nfs = |host| Owner::Kernel {
        ports: kernel::rule_for("nfs", None).unwrap().selection,
        server: Some([192, 0, 2, host].into()),
    };
    assert!(nfs(1).has(&Socket::matched(1, "any", 2049, None)));
    assert!(!nfs(2).has(&Socket::matched(1, "nfs", 2049, None)));
    assert!(!nfs(1).has(&Socket::matched(1, "nfs", 871, None)));

    for (id, rule, pid, is_ours) in [
        (2, "run-2", None, true),
        (2, "run-1", None, false),
        (1, "moosefs", None, false),
        (2, "moosefs", None, true),
        (2, "moosefs", Some(process::id()), true),
        (
            2,
            "moosefs",
            Some(std::os::unix::process::parent_id()),
            false,
        ),
    ] {
        let socket = Socket {
            pid,
            ..Socket::matched(id, rule, 9421, None)
        };
        assert_eq!(descendants().has(&socket), is_ours, "{id} {rule} {pid:?}");
    }
}

/// What is said of a mount whose connections go through these states and stay in the last, and
/// after how many milliseconds.
fn verdict(states: &[&[Option<Reason>]]) -> (String, u128) {
    let (mut polls, mut waited) = (0.., Duration::ZERO);
    let sockets = || {
        let reasons = states[polls.next().unwrap().min(states.len() - 1)];
        Ok(reasons
            .iter()
            .map(|&reason| Socket::matched(2, "run-2", 9421, reason))
            .collect())
    };
    let result = settle(&descendants(), sockets, |pause| waited += pause);
    (
        result
            .err()
            .map(|problem| problem.to_string())
            .unwrap_or_default(),
        waited.as_millis(),
    )
}

#[test]
fn a_mount_that_gets_its_links_in_time_or_is_local_passes() {
    let [new, linking, local, ended] =
        [Reason::New, Reason::Linking, Reason::Local, Reason::Ended].map(Some);
    assert_eq!(
        verdict(&[&[], &[new], &[linking, None], &[None, ended]]),
        (String::new(), 300)
    );
    assert_eq!(verdict(&[&[local]]), (String::new(), 0));
}

#[test]
fn a_mount_on_tcp_is_told_why() {
    let [linking, refused, ended] = [Reason::Linking, Reason::Refused, Reason::Ended].map(Some);
    let on_tcp =
        |reason| format!("the connection to 192.0.2.1:9421 is on TCP: in words ({reason})");
    assert_eq!(
        verdict(&[&[None, linking, refused]]),
        (on_tcp("refused"), 0)
    );
    assert_eq!(verdict(&[&[linking]]), (on_tcp("linking"), 5000));
    let (message, waited) = verdict(&[&[ended]]);
    assert!(message.starts_with("no rule matched") && waited == 2000);
}
