// SPDX-License-Identifier: GPL-2.0

//! Runs `swap.py` with the library preloaded, in a network namespace of its own.
//! MPTCP stands in for rdmasock: it is another stream protocol that a socket can be asked about.

use std::env;
use std::path::Path;
use std::process::Command;

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/swap.py");
const MPTCP: &str = "262";
const UNREGISTERED: &str = "261";

fn passes(class: &str, protocol: &str, selection: &str) {
    if protocol == MPTCP && !Path::new("/proc/sys/net/mptcp").exists() {
        return eprintln!("skipped: this kernel lacks MPTCP");
    }
    let library = env::current_exe()
        .unwrap()
        .with_file_name("librdmasock_preload.so");
    // SAFETY: The call takes no argument and cannot fail.
    let is_root = unsafe { libc::geteuid() } == 0;
    let result = Command::new("unshare")
        .args((!is_root).then_some("--map-root-user"))
        .args(["--net", "python3", "-B", SCRIPT, class])
        .env("LD_PRELOAD", library)
        .env("RDMASOCK_PROTOCOL", protocol)
        .env("RDMASOCK_SELECT", selection)
        .output()
        .unwrap();
    assert!(
        result.status.success(),
        "{}",
        String::from_utf8_lossy(&result.stderr)
    );
}

#[test]
fn what_is_selected_moves_and_the_rest_stays() {
    passes("Selected", MPTCP, "port=7000-7999 net=192.0.2.0/24");
}

#[test]
fn a_replacement_is_like_the_socket_that_it_replaces() {
    passes("Carried", MPTCP, "all");
}

#[test]
fn without_the_module_calls_fail() {
    passes("Unavailable", UNREGISTERED, "all");
}

#[test]
fn with_a_wrong_environment_calls_fail() {
    passes("Unavailable", "tcp", "port=1");
}
