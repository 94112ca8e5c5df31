// SPDX-License-Identifier: GPL-2.0

//! The command line.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::error::{ContextValue, ErrorKind};
use clap::{CommandFactory, Parser, Subcommand, ValueHint};

use crate::command::{access, apply, carry, drain, limits, peer, ping, sockets};
use crate::excerpt::{excerpt, printable};
use crate::model::Host;
use crate::run;

/// clap takes up to 1 KiB for each.
const MAX_ARGUMENTS: usize = 150_000;

/// Control and inspect rdmasock, stream sockets over RDMA that fail over
///
/// With no command, shows the peers of this network namespace and their health.
/// A command or option may be cut to any prefix that is not ambiguous.
#[derive(Parser)]
#[command(
    version,
    bin_name = "rdmasock",
    infer_subcommands = true,
    infer_long_args = true
)]
pub struct Arguments {
    /// Print JSON
    #[arg(short, long, global = true)]
    pub json: bool,
    #[command(subcommand)]
    pub command: Option<Command>,
}

impl Arguments {
    /// Exits if the command line is wrong, or asks for help.
    pub fn from_command_line() -> Self {
        let words = std::env::args_os();
        if words.len() > MAX_ARGUMENTS {
            let message = format!("there are more than the limit of {MAX_ARGUMENTS} arguments");
            Self::command()
                .error(ErrorKind::TooManyValues, message)
                .exit();
        }
        Self::try_parse_from(words).unwrap_or_else(|error| with_excerpts(error).exit())
    }
}

/// clap repeats a wrong argument as it is, both in its message and in its tips.
fn with_excerpts(mut error: clap::Error) -> clap::Error {
    let quote = |text: String| printable(&excerpt(text));
    let context: Vec<_> = error
        .context()
        .map(|(kind, value)| (kind, value.clone()))
        .collect();
    for (kind, value) in context {
        let value = match value {
            ContextValue::String(text) => ContextValue::String(quote(text)),
            ContextValue::StyledStrs(tips) => ContextValue::StyledStrs(
                tips.iter()
                    .map(|tip| quote(tip.to_string()).into())
                    .collect(),
            ),
            other => other,
        };
        error.insert(kind, value);
    }
    error
}

#[derive(Subcommand)]
pub enum Command {
    /// Define, inspect and steer the servers that sockets connect to
    #[command(alias = "peers")]
    Peer {
        #[command(subcommand)]
        action: Option<peer::PeerAction>,
    },
    /// Choose the TCP connections that are carried on RDMA
    ///
    /// A connection is carried when both its ends have a rule for it. Otherwise it is plain TCP.
    Carry {
        #[command(subcommand)]
        action: Option<carry::CarryAction>,
    },
    /// Choose the nodes that may connect here, and the users who may make sockets
    Access {
        #[command(subcommand)]
        action: Option<access::AccessAction>,
    },
    /// Show or change what users and remote nodes may make this node hold
    Limits {
        #[command(subcommand)]
        action: Option<limits::LimitsAction>,
    },
    /// List the sockets, and the TCP connections that a rule matched
    Sockets(sockets::SocketsArguments),
    /// List the nodes that connect here: their links, losses and rejected requests
    Clients,
    /// On a server, tell the clients that an address is about to move
    ///
    /// Their connections go on, and their new connects wait for the next holder. That ends when
    /// the address leaves this node.
    Drain(drain::DrainArguments),
    /// Print each change of a peer's state as it happens
    Monitor,
    /// Make the named peers, the rules, access and the limits match a TOML file
    Apply(apply::ApplyArguments),
    /// Print metrics in Prometheus's text format
    Metrics,
    /// Test the RDMA path to an address, a peer or a host
    Ping(ping::PingArguments),
    /// Say why a mount over RDMA would not work, and what to do
    Doctor {
        /// Test the paths to this address, peer or host, in place of those of all the peers
        node: Option<Host>,
    },
    /// Run a program with a rule for its TCP connections and those of its descendants
    ///
    /// With no --port or --net, every connection matches. With both, the server must match one of
    /// each. A connection is carried if its other end has a rule too.
    Run(run::RunArguments),
    /// Do the work of mount.rdmasock
    #[command(hide = true)]
    WrapMount { arguments: Vec<OsString> },
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
    /// Print the manual page
    Man {
        /// Write the pages of all commands to this directory instead
        #[arg(value_hint = ValueHint::DirPath)]
        directory: Option<PathBuf>,
    },
}
