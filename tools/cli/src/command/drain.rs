// SPDX-License-Identifier: GPL-2.0

//! `rdmasock drain`.

use std::io::Write;
use std::net::IpAddr;
use std::thread::sleep;
use std::time::{Duration, Instant};

use crate::client::Client;
use crate::error::Error;
use crate::model::Host;
use crate::node::Nodes;
use crate::output::{self, Format};
use crate::uapi::{command, SocketState};

/// How often, and for how long, handshakes that are under way are looked for.
const PAUSE: Duration = Duration::from_millis(20);
const PATIENCE: Duration = Duration::from_millis(500);

#[derive(clap::Args)]
pub struct DrainArguments {
    /// The address that is about to move, or its name; with none, the drained ones are listed
    address: Option<Host>,
    /// Take connects at that address again
    #[arg(long, requires = "address")]
    undo: bool,
}

#[derive(serde::Serialize)]
struct Drain {
    address: IpAddr,
}

pub fn execute(
    arguments: DrainArguments,
    format: Format,
    out: &mut dyn Write,
) -> Result<(), Error> {
    let mut client = Client::open()?;
    let Some(host) = arguments.address else {
        let drains = client.drains()?.into_iter();
        return Ok(match format {
            Format::Json => output::json_array(out, drains.map(|address| Drain { address })),
            Format::Text => output::table(out, ["DRAINED"], drains.map(|it| [it.to_string()])),
        }?);
    };
    let addresses = Nodes::new().find(&host)?.addresses;
    let order = match arguments.undo {
        true => command::DRAIN_DEL,
        false => command::DRAIN_ADD,
    };
    // A name may have addresses on other nodes too, as a peer's fallbacks are.
    let (mut absent, mut any) = (None, false);
    for &address in &addresses {
        match client.order_drain(order, address) {
            Ok(()) => any = true,
            Err(error) if error.errno() == Some(libc::EADDRNOTAVAIL) => {
                absent.get_or_insert(Error::Address(address, error));
            }
            Err(error) => return Err(Error::Address(address, error)),
        }
    }
    match absent.filter(|_| !any) {
        Some(error) => Err(error),
        None if arguments.undo => Ok(()),
        None => settle(&mut client, &addresses),
    }
}

/// Waits for the connection manager to finish what it has begun at `addresses`. Soft-RoCE fails for
/// good if one of its messages meets the removal of the address.
fn settle(client: &mut Client, addresses: &[IpAddr]) -> Result<(), Error> {
    let deadline = Instant::now() + PATIENCE;
    loop {
        sleep(PAUSE);
        let is_busy = client.sockets()?.iter().any(|socket| {
            matches!(
                socket.state,
                SocketState::Accepting | SocketState::TearingDown
            ) && (socket.local_address).is_some_and(|local| addresses.contains(&local))
        });
        if !is_busy || Instant::now() >= deadline {
            return Ok(());
        }
    }
}
