// SPDX-License-Identifier: GPL-2.0

//! A peer's choice of rails, and its paths.

use super::{state_number, Printable};
use crate::explain::put_cause;
use kernel::prelude::*;
use knet::genetlink::{Failure, Message, Request};
use proto::local_port::RailChoice;
use proto::peer::PathStatus;

static_assert!(RailChoice::MAX_LISTED == sys::RDMASOCK_MAX_RAILS as usize);

/// The choice that `request` makes, if it makes one.
pub(super) fn choice(request: &Request<'_>) -> Result<Option<RailChoice>, Failure> {
    let kind = request
        .get(sys::RDMASOCK_A_PEER_RAILS)
        .map(|kind| kind.number());
    let mut names = [None; RailChoice::MAX_LISTED];
    for (index, attribute) in request.all(sys::RDMASOCK_A_PEER_RAIL).enumerate() {
        let name = RailChoice::interface_name(attribute.text());
        let fault = match name {
            _ if kind != Some(sys::RDMASOCK_RAILS_LISTED) => {
                c"an interface needs rails to be listed"
            }
            _ if index == names.len() => c"a peer has at most 8 rails",
            None => c"not the name of an interface",
            _ if names.contains(&name) => c"this interface is in the list twice",
            _ => {
                names[index] = name;
                continue;
            }
        };
        return Err(attribute.blame(EINVAL, fault));
    }
    Ok(match kind {
        None => None,
        Some(sys::RDMASOCK_RAILS_AUTO) => Some(RailChoice::Auto),
        Some(sys::RDMASOCK_RAILS_OFF) => Some(RailChoice::Off),
        Some(_) => Some(
            request
                .require(sys::RDMASOCK_A_PEER_RAIL)
                .map(|_| RailChoice::Listed(names))?,
        ),
    })
}

pub(super) fn put_choice(message: &mut Message<'_>, choice: &RailChoice) -> Result {
    let (kind, names): (u32, &[_]) = match choice {
        RailChoice::Auto => (sys::RDMASOCK_RAILS_AUTO, &[]),
        RailChoice::Off => (sys::RDMASOCK_RAILS_OFF, &[]),
        RailChoice::Listed(names) => (sys::RDMASOCK_RAILS_LISTED, names),
    };
    message.u32(sys::RDMASOCK_A_PEER_RAILS, kind)?;
    (names.iter().flatten())
        .try_for_each(|name| message.text(sys::RDMASOCK_A_PEER_RAIL, Printable(name)))
}

pub(super) fn put_path(message: &mut Message<'_>, path: &PathStatus) -> Result {
    message.nest(sys::RDMASOCK_A_PEER_PATH, |nest| {
        nest.address(sys::RDMASOCK_A_PATH_ADDRESS, path.home)?;
        nest.text(sys::RDMASOCK_A_PATH_INTERFACE, Printable(&path.name))?;
        nest.address(sys::RDMASOCK_A_PATH_LOCAL, path.way.local)?;
        nest.address(sys::RDMASOCK_A_PATH_REMOTE, path.way.remote)?;
        nest.u32(sys::RDMASOCK_A_PATH_STATE, state_number(path.reachable))?;
        nest.u32(sys::RDMASOCK_A_PATH_LINKS, path.links as u32)?;
        path.speed.map_or(Ok(()), |speed| {
            nest.u32(sys::RDMASOCK_A_PATH_SPEED_MBPS, speed)
        })?;
        nest.uint(sys::RDMASOCK_A_PATH_LOSSES, path.losses)?;
        put_cause(nest, sys::RDMASOCK_A_PATH_CAUSE, path.cause)
    })
}
