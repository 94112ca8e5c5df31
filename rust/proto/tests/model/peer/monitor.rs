// SPDX-License-Identifier: GPL-2.0

//! What a reader of a peer's events knows, with no look at the peer itself.

use proto::peer::Change;
use std::net::IpAddr;

#[derive(Clone, Debug, PartialEq, Hash)]
pub struct Monitor {
    /// The address at which the peer was last said to be.
    pub in_use: IpAddr,
    /// The peer has since been said to be down or aborted.
    pub interrupted: bool,
    pub switches: u64,
    pub downs: u64,
    /// The address of each event that told of a loss.
    losses: Vec<IpAddr>,
}

impl Monitor {
    pub fn new(first: IpAddr) -> Self {
        Self {
            in_use: first,
            interrupted: false,
            switches: 0,
            downs: 0,
            losses: Vec::new(),
        }
    }

    pub fn handle_event(&mut self, change: Change, ip: IpAddr) {
        match change {
            Change::Up(_) | Change::Switched(_) | Change::Failback => {
                self.switches += u64::from(ip != self.in_use);
                (self.in_use, self.interrupted) = (ip, false);
            }
            Change::Down(_) => {
                self.downs += 1;
                self.interrupted = true;
                self.losses.push(ip);
            }
            Change::AddressLost(_) => self.losses.push(ip),
            Change::Aborted => self.interrupted = true,
            _ => {}
        }
    }

    pub fn losses_of(&self, ip: IpAddr) -> usize {
        self.losses.iter().filter(|lost| **lost == ip).count()
    }
}
