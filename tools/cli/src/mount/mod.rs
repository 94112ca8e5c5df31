// SPDX-License-Identifier: GPL-2.0

//! The work of `mount.rdmasock`: mounts under a rule, and says so if the mount is on TCP.

mod check;
mod invocation;
mod kernel;
#[cfg(test)]
mod tests;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::{self, Command, ExitStatus};
use std::{fs, io, thread};

use rustix::process::{getpid, set_child_subreaper};

use crate::client::{Client, OpenError};
use crate::excerpt::excerpt;
use crate::model::{run_number, Rule, Selection};
use crate::netlink::NetlinkError;
use crate::output;
use check::{Owner, Problem};
use invocation::{Invocation, HELPER_FOLDERS};

#[derive(Debug, thiserror::Error)]
pub enum MountError {
    #[error("usage: mount.rdmasock SOURCE DIRECTORY [-sfnv] [-N NAMESPACE] [-o OPTIONS] -t rdmasock.TYPE")]
    Usage,
    #[error("name the filesystem too, as in: mount -t rdmasock.moosefs")]
    NoType,
    #[error(transparent)]
    Open(#[from] OpenError),
    #[error(transparent)]
    Netlink(#[from] NetlinkError),
    #[error("cannot run {path}: {1}", path = excerpt(.0))]
    Spawn(OsString, io::Error),
    #[error("{path} failed ({1})", path = excerpt(.0))]
    Failed(OsString, ExitStatus),
    #[error("{path}: unmounted, because RDMA is required: {1}", path = excerpt(.0))]
    Unmounted(PathBuf, Problem),
    #[error("{path}: RDMA is required, but {1}; it is still mounted, because {2}", path = excerpt(.0))]
    StillMounted(PathBuf, Problem, Box<MountError>),
}

impl MountError {
    /// As mount(8) has them. It too passes on the status of a helper.
    pub fn exit_status(&self) -> u8 {
        const USAGE: u8 = 1;
        const SYSTEM_ERROR: u8 = 2;
        const MOUNT_FAILURE: u8 = 32;
        match self {
            Self::Usage | Self::NoType => USAGE,
            Self::Spawn(..) => SYSTEM_ERROR,
            Self::Failed(_, status) => status
                .code()
                .and_then(|code| code.try_into().ok())
                .unwrap_or(MOUNT_FAILURE),
            _ => MOUNT_FAILURE,
        }
    }
}

pub fn execute(words: Vec<OsString>) -> Result<(), MountError> {
    let invocation = Invocation::from_words(words)?;
    if !invocation.makes_a_new_mount() {
        return run(invocation.mount_command(&HELPER_FOLDERS));
    }
    let mut client = Client::open()?;
    let owner = match kernel::rule_for(&invocation.filesystem, invocation.port()) {
        Some(rule) => mount_in_kernel(&mut client, &invocation, rule)?,
        None => mount_by_program(&mut client, &invocation)?,
    };
    let Err(problem) = check::settle(&owner, || client.sockets(), thread::sleep) else {
        return Ok(());
    };
    if !invocation.requires_rdma() {
        output::note(format_args!(
            "warning: {}: {problem}",
            excerpt(&invocation.target)
        ));
        return Ok(());
    }
    Err(match run(invocation.unmount_command()) {
        Ok(()) => MountError::Unmounted(invocation.target, problem),
        Err(error) => MountError::StillMounted(invocation.target, problem, error.into()),
    })
}

fn mount_in_kernel(
    client: &mut Client,
    invocation: &Invocation,
    needed: Rule,
) -> Result<Owner, MountError> {
    let named = kernel::ensure_rule(client, &needed)?;
    // Only the service's ports: the helper also talks to such as rpcbind, which has no rule.
    let mut ports = needed.selection;
    ports.require = invocation.requires_rdma();
    client.carry_descendants(&ports)?;
    // Resolving the path after the mount would wait for the server.
    let target = fs::canonicalize(&invocation.target).unwrap_or_default();
    run(invocation.mount_command(&HELPER_FOLDERS))?;

    if let Some(rule) = named.filter(|rule| ports.require && !rule.selection.require) {
        output::note(format_args!(
            "the kernel's later connections may fall back to TCP; to forbid that: rdmasock carry set {rule} --require"
        ));
    }
    let mountinfo = fs::read("/proc/self/mountinfo").unwrap_or_default();
    let server = kernel::server_address(&mountinfo, &target);
    Ok(Owner::Kernel { ports, server })
}

fn mount_by_program(client: &mut Client, invocation: &Invocation) -> Result<Owner, MountError> {
    client.carry_descendants(&Selection::new(
        Vec::new(),
        Vec::new(),
        invocation.requires_rdma(),
    ))?;
    // An older rule can have the same process ID, and outlive its process.
    let run_rule = client
        .rules()?
        .into_iter()
        .filter(|entry| entry.pid == Some(process::id()))
        .map(|entry| entry.rule.name)
        .max_by_key(|name| run_number(name));
    let earlier = client.sockets()?.iter().map(|socket| socket.id).collect();
    // This keeps a daemon among our descendants. If it fails, the run rule still identifies it.
    let _ = set_child_subreaper(Some(getpid()));
    run(invocation.mount_command(&HELPER_FOLDERS))?;
    Ok(Owner::Descendants { run_rule, earlier })
}

fn run(mut command: Command) -> Result<(), MountError> {
    let program = command.get_program().to_owned();
    match command.status() {
        Ok(status) if status.success() => Ok(()),
        Ok(status) => Err(MountError::Failed(program, status)),
        Err(error) => Err(MountError::Spawn(program, error)),
    }
}
