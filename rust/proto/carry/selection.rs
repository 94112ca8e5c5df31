// SPDX-License-Identifier: GPL-2.0

//! The servers that a rule is about.

use core::net::{IpAddr, SocketAddr};

/// A range of ports, with both of its ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ports {
    first: u16,
    last: u16,
}

impl Ports {
    /// Every port.
    pub const ALL: Self = Self {
        first: 1,
        last: u16::MAX,
    };

    /// There is none that has port zero, or that runs backwards.
    pub fn new(first: u16, last: u16) -> Option<Self> {
        (0 < first && first <= last).then_some(Self { first, last })
    }

    /// The first port and the last.
    pub fn ends(self) -> [u16; 2] {
        [self.first, self.last]
    }

    /// Sorts `list`, and joins ranges that touch. Returns how many are left at its start.
    pub fn normalise(list: &mut [Self]) -> usize {
        merge(list, |kept, next| {
            let touches = next.first <= kept.last.saturating_add(1);
            if touches {
                kept.last = kept.last.max(next.last);
            }
            touches
        })
    }
}

/// The addresses that have a prefix.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Network {
    first: IpAddr,
    prefix_len: u8,
}

impl Network {
    /// The network that has `ip`. There is none if the prefix is longer than the address.
    pub fn new(ip: IpAddr, prefix_len: u8) -> Option<Self> {
        let host_bits = |bits: u32| bits.checked_sub(prefix_len.into());
        let first = match ip {
            IpAddr::V4(ip) => {
                let mask = u32::MAX.checked_shl(host_bits(32)?).unwrap_or(0);
                IpAddr::from((ip.to_bits() & mask).to_be_bytes())
            }
            IpAddr::V6(ip) => {
                // The kernel has no shift of 128 bits.
                let (mut octets, mut left) = (ip.octets(), host_bits(128)?);
                for octet in octets.iter_mut().rev() {
                    *octet &= u8::MAX.checked_shl(left).unwrap_or(0);
                    left = left.saturating_sub(8);
                }
                IpAddr::from(octets)
            }
        };
        Some(Self { first, prefix_len })
    }

    /// Its first address, and the length of its prefix.
    pub fn parts(self) -> (IpAddr, u8) {
        (self.first, self.prefix_len)
    }

    fn contains(self, ip: IpAddr) -> bool {
        Self::new(ip, self.prefix_len) == Some(self)
    }

    /// Sorts `list`, and drops the networks that are within others. Returns how many are left at
    /// its start.
    pub fn normalise(list: &mut [Self]) -> usize {
        merge(list, |kept, next| kept.contains(next.first))
    }
}

fn merge<T: Copy + Ord>(list: &mut [T], absorbs: impl Fn(&mut T, T) -> bool) -> usize {
    // objtool rejects the code of `sort_unstable()`. These lists are short.
    for index in 1..list.len() {
        let place = list[..index].partition_point(|earlier| *earlier <= list[index]);
        list[place..=index].rotate_right(1);
    }
    let mut kept = list.len().min(1);
    for index in 1..list.len() {
        let next = list[index];
        if !absorbs(&mut list[kept - 1], next) {
            list[kept] = next;
            kept += 1;
        }
    }
    kept
}

/// Lists that have been normalised. One that is empty stands for all.
#[derive(Clone, Copy)]
pub struct Selection<'a> {
    /// The server's port must be in one of these.
    pub ports: &'a [Ports],
    /// And its address in one of these.
    pub networks: &'a [Network],
}

impl Selection<'_> {
    /// Whether the connections to `server` are selected.
    pub fn matches(self, server: SocketAddr) -> bool {
        let port = server.port();
        let ports = &self.ports[..self.ports.partition_point(|ports| ports.first <= port)];
        (self.ports.is_empty() || ports.last().is_some_and(|ports| port <= ports.last))
            && self.has_address(server.ip())
    }

    /// Whether those to some port of `ip` are.
    pub fn has_address(self, ip: IpAddr) -> bool {
        let networks = &self.networks[..self.networks.partition_point(|net| net.first <= ip)];
        self.networks.is_empty() || networks.last().is_some_and(|net| net.contains(ip))
    }
}
