// SPDX-License-Identifier: GPL-2.0

//! What the command does before it needs the module.

use std::fs::{self, File};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::Command;

fn rdmasock(arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_rdmasock"));
    command.args(arguments);
    command
}

fn failure(command: &mut Command) -> (i32, String) {
    let result = command.output().unwrap();
    (
        result.status.code().unwrap(),
        String::from_utf8(result.stderr).unwrap(),
    )
}

#[test]
fn wrong_arguments_are_explained() {
    for (line, expected) in [
        (
            "pe ad oss 192.0.2.1 --heart 5",
            "from 50ms to 1min, or \"off\"",
        ),
        ("peer add 192.0.2.1 192.0.2.2", "give the name first"),
        (
            "peer add oss 192.0.2.1 192.0.2.1",
            "192.0.2.1 is listed twice",
        ),
        (
            "peer set oss --backoff-min 2s --backoff-max 1s",
            "is more than backoff-max",
        ),
        ("peer set oss --death-timeout 5", "from 300ms to 10min"),
        ("peer set oss --dialect tcp", "auto, native or beegfs"),
        ("peer set oss --buffers 8193", "from 3 to 8192"),
        (
            "peer set oss --buffers 33 --buffer-size 4M",
            "more than 128 MiB",
        ),
        (
            "peer set oss --rails none",
            "expected auto, off, or the names",
        ),
        (
            "peer add oss 192.0.2.1 --rails eth0,eth0",
            "eth0 is listed twice",
        ),
        ("peer set oss", "nothing to change"),
        ("ping 127.0.0.1", "loopback"),
        (
            "carry add db",
            "nfs, smb, ceph, beegfs, gluster, moosefs, nvme",
        ),
        ("carry set db --require", "give ports or networks"),
        ("carry add db --port 80,http", "expected a port"),
        ("carry add db --net 127.0.0.1", "loopback"),
        (
            "carry add run-7 --port 80",
            "kept for the rules of `rdmasock run`",
        ),
        ("run --port 9-1 true", "starts with the lower one"),
    ] {
        let (status, message) = failure(&mut rdmasock(&line.split(' ').collect::<Vec<_>>()));
        assert!(
            status != 0 && message.contains(expected),
            "{line}: {message}"
        );
    }
}

#[test]
fn a_mistyped_address_is_a_wrong_command_line() {
    for line in [
        "peer add oss @",
        "peer set oss --source @",
        "ping @",
        "doctor @",
        "sockets --address @",
        "carry add nfs --net @",
        "access set --allow @",
    ] {
        for text in ["192.0.2", "192.0.2.300", "010.0.0.1", "1234", "0xc0000201"] {
            let line = line.replace('@', text);
            let (status, message) = failure(&mut rdmasock(&Vec::from_iter(line.split(' '))));
            assert!(
                status == 2 && message.contains("expected an"),
                "{line}: {message}"
            );
        }
    }
}

#[test]
fn a_wrong_file_is_named_with_its_line() {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, "[[peer]]\nname = 'a'\naddresses = ['192.0.2']\n").unwrap();
    let (status, message) = failure(rdmasock(&["apply"]).arg(file.path()));
    assert_eq!(status, 1);
    assert!(
        message.starts_with(&format!("rdmasock: {}:3: addresses", file.path().display())),
        "{message}"
    );
}

#[test]
fn a_wrong_call_of_the_mount_helper_exits_as_mount_does() {
    for (line, expected) in [
        ("-t rdmasock source /mnt", "name the filesystem too"),
        (
            "-t rdmasock source /mnt -t rdmasock.",
            "name the filesystem too",
        ),
        ("-t rdmasock.nfs source", "usage: mount.rdmasock"),
    ] {
        let (status, message) = failure(rdmasock(&["wrap-mount", "--"]).args(line.split(' ')));
        assert!(status == 1 && message.contains(expected), "{message}");
    }
}

#[test]
fn a_closed_pipe_is_no_error_and_a_full_disk_is() {
    for arguments in [&["completions", "bash"][..], &["man"]] {
        let (unread, _) = UnixStream::pair().unwrap();
        assert_eq!(
            failure(rdmasock(arguments).stdout(OwnedFd::from(unread))),
            (0, String::new())
        );
        let (status, message) =
            failure(rdmasock(arguments).stdout(File::create("/dev/full").unwrap()));
        assert!(status == 1 && message.contains("No space"), "{message}");
    }
}

#[test]
fn every_command_has_a_manual_page() {
    let folder = tempfile::tempdir().unwrap();
    assert!(rdmasock(&["man"])
        .arg(folder.path())
        .status()
        .unwrap()
        .success());
    let page = fs::read_to_string(folder.path().join("rdmasock-peer-add.1")).unwrap();
    assert!(page.contains(r"death\-timeout"));
}
