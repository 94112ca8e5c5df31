// SPDX-License-Identifier: GPL-2.0

//! A change of a peer's state, and telling the log and netlink of it.

use crate::explain::{put_cause, CauseText};
use crate::log::Shown;
use core::net::IpAddr;
use kernel::prelude::*;
use knet::context::may_log;
use knet::genetlink::Channel;
use knet::namespace::Net;
use proto::cause::Cause;
use proto::peer::{Change, Name};
use proto::time::{Duration, Time};

/// The multicast group of the netlink family.
pub(crate) static CHANNEL: Channel = Channel::closed();

/// A change of a peer's state.
pub struct PeerEvent {
    /// The peer.
    pub name: Name,
    /// What changed.
    pub change: Change,
    /// The address concerned.
    pub address: IpAddr,
    /// When.
    pub time: Time,
}

impl PeerEvent {
    /// Its `enum rdmasock_event_kind`.
    pub fn kind(&self) -> u32 {
        match self.change {
            Change::Down(_) => sys::RDMASOCK_EVENT_KIND_DOWN,
            Change::TornDown => sys::RDMASOCK_EVENT_KIND_TORN_DOWN,
            Change::Up(_) => sys::RDMASOCK_EVENT_KIND_UP,
            Change::Aborted => sys::RDMASOCK_EVENT_KIND_ABORTED,
            Change::Resumed => sys::RDMASOCK_EVENT_KIND_RESUMED,
            Change::Failback => sys::RDMASOCK_EVENT_KIND_FAILBACK,
            Change::Switched(_) => sys::RDMASOCK_EVENT_KIND_SWITCHED,
            Change::AddressLost(_) => sys::RDMASOCK_EVENT_KIND_ADDRESS_LOST,
            Change::Draining => sys::RDMASOCK_EVENT_KIND_DRAINING,
            Change::DrainEnded => sys::RDMASOCK_EVENT_KIND_DRAIN_ENDED,
            Change::PathDown(..) => sys::RDMASOCK_EVENT_KIND_PATH_DOWN,
            Change::PathUp(_) => sys::RDMASOCK_EVENT_KIND_PATH_UP,
        }
    }

    /// Why links failed, if they did.
    pub fn cause(&self) -> Option<Cause> {
        match self.change {
            Change::Down(cause) | Change::AddressLost(cause) | Change::PathDown(_, cause) => {
                Some(cause)
            }
            Change::Switched(cause) => cause,
            Change::Aborted => Some(Cause::Abort),
            _ => None,
        }
    }

    /// The length of the outage that has ended, if one has.
    pub fn outage(&self) -> Option<Duration> {
        match self.change {
            Change::Up(outage) => outage,
            _ => None,
        }
    }

    /// One line for each end of an outage and each change of address, however many sockets it touched.
    pub(crate) fn log(&self) {
        let (name, address) = (self.name.as_str(), self.address);
        match self.change {
            Change::Down(cause) if may_log() => {
                pr_warn!(
                    "peer {name} ({}) is down: {}\n",
                    Shown(address),
                    Shown(CauseText(cause))
                );
            }
            Change::Up(Some(outage)) if may_log() => {
                pr_info!(
                    "peer {name} ({}) is back after {} ms\n",
                    Shown(address),
                    outage.as_millis()
                );
            }
            Change::Switched(Some(cause)) if may_log() => {
                pr_warn!(
                    "peer {name} now uses {}: at its last address, {}\n",
                    Shown(address),
                    Shown(CauseText(cause))
                );
            }
            Change::Switched(None) | Change::Failback if may_log() => {
                pr_info!("peer {name} now uses {}\n", Shown(address));
            }
            Change::AddressLost(cause) if may_log() => {
                pr_warn!(
                    "peer {name} has lost its links to {}: {}\n",
                    Shown(address),
                    Shown(CauseText(cause))
                );
            }
            Change::Draining if may_log() => {
                pr_info!(
                    "peer {name} ({}) is draining: connects wait for the next holder\n",
                    Shown(address)
                );
            }
            Change::PathDown(way, cause) if may_log() => {
                pr_warn!(
                    "peer {name} has lost its path from {} to {}: {}\n",
                    Shown(way.local),
                    Shown(way.remote),
                    Shown(CauseText(cause))
                );
            }
            Change::PathUp(way) if may_log() => {
                pr_info!(
                    "peer {name} has its path from {} to {} back\n",
                    Shown(way.local),
                    Shown(way.remote)
                );
            }
            _ => {}
        }
    }

    /// Sends it to the netlink listeners of `net`. This does not sleep.
    pub(crate) fn multicast(&self, net: &Net) {
        CHANNEL.send(net, sys::RDMASOCK_CMD_EVENT, |message| {
            message.u32(sys::RDMASOCK_A_EVENT_KIND, self.kind())?;
            message.text(sys::RDMASOCK_A_EVENT_PEER, self.name.as_str())?;
            message.address(sys::RDMASOCK_A_EVENT_ADDRESS, self.address)?;
            message.uint(sys::RDMASOCK_A_EVENT_TIME_NS, self.time.0)?;
            if let Some(outage) = self.outage() {
                message.uint(sys::RDMASOCK_A_EVENT_OUTAGE_MS, outage.as_millis())?;
            }
            if let Change::PathDown(way, _) | Change::PathUp(way) = self.change {
                message.address(sys::RDMASOCK_A_EVENT_PATH_LOCAL, way.local)?;
                message.address(sys::RDMASOCK_A_EVENT_PATH_REMOTE, way.remote)?;
            }
            put_cause(message, sys::RDMASOCK_A_EVENT_CAUSE, self.cause())
        });
    }
}

/// Tells the netlink listeners of `net` that the client at `ip` is lost. This does not sleep.
pub(crate) fn multicast_client_loss(net: &Net, ip: IpAddr, cause: Cause) {
    CHANNEL.send(net, sys::RDMASOCK_CMD_EVENT, |message| {
        message.u32(
            sys::RDMASOCK_A_EVENT_KIND,
            sys::RDMASOCK_EVENT_KIND_CLIENT_LOST,
        )?;
        message.text(sys::RDMASOCK_A_EVENT_PEER, ip)?;
        message.address(sys::RDMASOCK_A_EVENT_ADDRESS, ip)?;
        message.uint(sys::RDMASOCK_A_EVENT_TIME_NS, crate::clock::now().0)?;
        put_cause(message, sys::RDMASOCK_A_EVENT_CAUSE, Some(cause))
    });
}
