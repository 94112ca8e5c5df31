// SPDX-License-Identifier: GPL-2.0

//! `rdmasock run`: starts a program under a rule of its own.

use std::convert::Infallible;
use std::ffi::OsString;
use std::io;
use std::os::unix::process::CommandExt;
use std::process::Command;

use crate::client::{Client, OpenError};
use crate::excerpt::excerpt;
use crate::model::{Invalid, SelectionArguments};
use crate::netlink::NetlinkError;
use crate::node::{NodeError, Nodes};
use crate::uapi::MAX_RUN_SELECTORS;

#[derive(clap::Args)]
pub struct RunArguments {
    #[command(flatten)]
    selection: SelectionArguments,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_hint = clap::ValueHint::CommandWithArguments)]
    command: Vec<OsString>,
}

#[derive(Debug, thiserror::Error)]
pub enum RunError {
    #[error(transparent)]
    Invalid(#[from] Invalid),
    #[error(transparent)]
    Open(#[from] OpenError),
    #[error(transparent)]
    Netlink(#[from] NetlinkError),
    #[error(transparent)]
    Node(#[from] NodeError),
    #[error("{path}: command not found", path = excerpt(.0))]
    NotFound(OsString),
    #[error("cannot run {path}: {1}", path = excerpt(.0))]
    Exec(OsString, io::Error),
}

impl RunError {
    fn from_exec(program: OsString, error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::NotFound => Self::NotFound(program),
            _ => Self::Exec(program, error),
        }
    }

    /// As env(1) has them, to tell a failure here from one of the program.
    pub fn exit_status(&self) -> u8 {
        match self {
            Self::NotFound(_) => 127,
            Self::Exec(..) => 126,
            _ => 125,
        }
    }
}

pub fn execute(RunArguments { selection, command }: RunArguments) -> Result<Infallible, RunError> {
    let (program, arguments) = command
        .split_first()
        .expect("the parser requires a command");
    let selection = Nodes::new().selection(selection)?;
    selection.check(MAX_RUN_SELECTORS)?;
    Client::open()?.carry_descendants(&selection)?;

    let error = Command::new(program).args(arguments).exec();
    Err(RunError::from_exec(program.clone(), error))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_missing_program_and_one_that_cannot_run_exit_as_under_env() {
        for (program, status) in [("no-such-program", 127), ("/no/such", 127), ("/", 126)] {
            let error = Command::new(program).status().unwrap_err();
            assert_eq!(
                RunError::from_exec(program.into(), error).exit_status(),
                status
            );
        }
    }
}
