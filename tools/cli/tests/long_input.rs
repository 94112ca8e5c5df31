// SPDX-License-Identifier: GPL-2.0

//! With 256 MiB of address space, long input gets a short refusal, and a big file is still read.

use std::fmt::Write;
use std::fs;
use std::process::Command;

use rustix::fs::{mkfifoat, Mode, CWD};
use tempfile::{tempdir, NamedTempFile};

const PROGRAM: &str = env!("CARGO_BIN_EXE_rdmasock");

fn capped() -> Command {
    let mut command = Command::new("timeout");
    command.args(["120", "prlimit", "--as=268435456", PROGRAM]);
    command
}

#[track_caller]
fn assert_refused(command: &mut Command, status: i32, expected: &str) {
    let output = command.output().unwrap();
    let message = String::from_utf8(output.stderr).unwrap();
    assert!(message.len() < 1000, "{} bytes", message.len());
    assert!(message.contains(expected), "{message}");
    assert!(
        !message.contains(|found: char| found.is_control() && found != '\n'),
        "{message:?}"
    );
    assert_eq!(output.status.code(), Some(status), "{message}");
}

#[track_caller]
fn assert_file_refused(content: impl AsRef<[u8]>, expected: &str) {
    let file = NamedTempFile::new().unwrap();
    fs::write(&file, content).unwrap();
    assert_refused(capped().arg("apply").arg(file.path()), 1, expected);
}

#[test]
fn a_long_file_of_any_shape_is_refused() {
    for (start, repeated) in [
        ("", "Dec 29 13:00:00 oss1 kernel: a log\n"),
        ("[[peer]]\nname = '", "a"),
        ("[[peer]]\naddresses = [", "'192.0.2.11',"),
        ("[[carry]]\nports = [", "80,"),
        ("", "a."),
    ] {
        let rest = repeated.repeat((10 << 20) / repeated.len());
        assert_file_refused(format!("{start}{rest}"), ":1: no peer or rule ends within");
    }
    assert_file_refused(vec![0xff; 30 << 20], "limit of 64 MiB");
    assert_refused(capped().args(["apply", "/dev/zero"]), 1, "limit of 64 MiB");
}

#[test]
fn the_costliest_peer_within_the_limit_is_parsed() {
    let tables = format!("{{{}a=1}},", "a.".repeat(70)).repeat(110);
    let comment = "#".repeat(63 << 20);
    assert_file_refused(
        format!("{comment}\n[[peer]]\ntos = [{tables}]"),
        "missing field",
    );
    assert_file_refused(format!("{}a = 1", "a.".repeat(8000)), ":1: ");
}

#[test]
fn deep_nesting_does_not_overflow_the_stack() {
    let level = format!("{{{}a=", "a.".repeat(77));
    for (depth, expected) in [(8, ":2: tos"), (78, ":2: brackets are nested")] {
        let value = format!("{}1{}", level.repeat(depth), "}".repeat(depth));
        let peer = format!("[[peer]]\ntos = {value}\nname = 'a'\naddresses = ['192.0.2.1']");
        assert_file_refused(peer, expected);
    }
    assert_file_refused(format!("peer = {}", "[".repeat(200_000)), "limit of 8");
}

#[test]
fn the_most_peers_that_the_module_takes_are_read() {
    let mut text = String::from("\u{feff}");
    for number in 0..=65536 {
        let address = std::net::Ipv4Addr::from(0x0a00_0001 + number);
        writeln!(
            text,
            "# Rack\n[[peer]]\nname = 'p{number}'\naddresses = ['{address}']"
        )
        .unwrap();
    }
    let utf16: Vec<_> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_file_refused(utf16, ":262147: the file has more than the limit of 65536");
}

#[test]
fn a_message_repeats_little_of_a_file_and_no_control_character() {
    let long = "\\u001b[2J".repeat(1500);
    assert_file_refused(format!("\"{long}\" = 1"), "expected one of `peer`");
    assert_file_refused(format!("peer = \"{long}\""), "expected a sequence");
    assert_file_refused(
        format!("[[peer]]\nname = \"{long}\"\naddresses = []"),
        ":2: name",
    );
}

#[test]
fn a_message_repeats_little_of_an_argument_and_no_control_character() {
    let long = "\x1b[2J\u{e9}\r".repeat(15_000);
    for (line, status, expected) in [
        ("@", 2, "unrecognized subcommand"),
        ("peer add --@", 2, "unexpected argument"),
        ("peer add @ 192.0.2.1", 2, "invalid value"),
        ("peer set a --heartbeat @", 2, "with its unit"),
        ("completions @", 2, "possible values"),
        ("run --port @ true", 2, "expected a port"),
        ("apply @", 1, "too long"),
        ("man @", 1, "too long"),
        ("carry add @", 2, "a name is"),
        ("carry add a --net @", 2, "expected an address"),
        ("wrap-mount -- @", 1, "usage"),
    ] {
        let words = line.split(' ').map(|word| word.replace('@', &long));
        assert_refused(capped().args(words), status, expected);
    }
}

#[test]
fn too_many_selectors_are_refused() {
    let odd = |count| (0..count).map(|index| (index % 30_000 * 2 + 1).to_string());
    let separate = odd(100_000).map(|port| format!("-p{port}")).collect();
    let lists = vec![format!("--port={}", Vec::from_iter(odd(20_000)).join(",")); 15];
    let networks = (0..4097)
        .map(|host| format!("--net=2001:db8::{host}"))
        .collect();
    for options in [separate, lists, networks] {
        assert_refused(
            capped().arg("run").args(&options).arg("true"),
            125,
            "limit of 4096",
        );
        assert_refused(
            capped().args(["carry", "add", "a"]).args(&options),
            1,
            "limit of 64",
        );
    }
}

#[test]
fn a_fifo_with_no_writer_is_not_waited_for() {
    let folder = tempdir().unwrap();
    let fifo = folder.path().join("fifo");
    mkfifoat(CWD, &fifo, Mode::RWXU).unwrap();
    assert_refused(capped().arg("apply").arg(&fifo), 1, "no [[peer]]");
}
