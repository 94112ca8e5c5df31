// SPDX-License-Identifier: GPL-2.0

//! Which paths there could be, given the ports of both ends.

use crate::cause::Cause;
use crate::local_port::{InterfaceName, LocalPort, RailChoice};
use crate::peer::member::{MemberId, Path, Server, Way};
use crate::time::{Duration, Time};
use crate::wire::Survey;
use core::net::IpAddr;

/// Those of all a peer's servers together.
pub(super) const MAX_PATHS: usize = 16;
/// How many of a peer's addresses can have paths at once.
const MAX_HOMES: usize = 4;
/// How long a path that has failed is shown after one of its ends has ceased to exist.
const REMEMBERED: Duration = Duration::from_secs(600);

/// What is known of the server at one of the peer's addresses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Home {
    pub(super) ip: IpAddr,
    /// Its name and its other addresses, from the last survey.
    pub(super) node: Option<u64>,
    pub(super) others: [Option<IpAddr>; Survey::MAX_OTHERS],
    /// How the routing table reaches it.
    pub(super) route: Option<Path>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum PathHealth {
    /// It has never answered. It has been known since this time.
    Untried(Time),
    Up,
    /// Since this time.
    Down(Time),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Probing {
    /// The last probe ended at this time.
    Idle(Time),
    /// One waits to be sent.
    Wanted,
    /// One was sent at this time.
    Out(Time),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct RailPath {
    pub(super) home: IpAddr,
    pub(super) way: Way,
    /// These four are the local port's.
    pub(super) port: u32,
    pub(super) name: InterfaceName,
    pub(super) local_speed: u32,
    pub(super) numa_node: i32,
    pub(super) remote_speed: u32,
    /// The peer's setting lets links use it.
    pub(super) is_allowed: bool,
    /// Random. It decides between equals, so that clients with one link each use all of a server's ports.
    pub(super) bias: u8,
    pub(super) health: PathHealth,
    /// When the server was last heard by it.
    pub(super) answered: Time,
    /// Since when its links have had a heartbeat unanswered.
    pub(super) asked: Option<Time>,
    /// When one of them was last sent a heartbeat, and which.
    pub(super) pinged: (Time, MemberId),
    pub(super) probing: Probing,
    /// A probe is due now, whenever the last one was.
    pub(super) is_doubted: bool,
    /// How many probes in a row have failed.
    pub(super) misses: u8,
    /// How often in a row its links have fallen silent though its probes were answered, as they do
    /// if it drops large packets. No link chooses it before `shunned_until`.
    pub(super) relapses: u8,
    pub(super) shunned_until: Time,
    pub(super) losses: u64,
    pub(super) cause: Option<Cause>,
}

impl RailPath {
    pub(super) fn is_direct(&self) -> bool {
        self.way.remote == self.home
    }

    pub(super) fn is_up(&self) -> bool {
        self.health == PathHealth::Up
    }

    pub(super) fn is_far_from(&self, numa_node: i32) -> bool {
        numa_node >= 0 && self.numa_node >= 0 && numa_node != self.numa_node
    }

    /// Whether it has ever answered.
    pub(super) fn is_proven(&self) -> bool {
        !matches!(self.health, PathHealth::Untried(_))
    }

    /// Whether it has failed for a fault of the local port.
    pub(super) fn is_unplugged(&self) -> bool {
        !self.is_up() && self.cause.is_some_and(Cause::is_port_fault)
    }
}

/// A peer's paths. It is large, so only a peer that may have several is given one.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Rails {
    pub(super) ports: [Option<LocalPort>; LocalPort::MAX],
    pub(super) homes: [Option<Home>; MAX_HOMES],
    pub(super) paths: [Option<RailPath>; MAX_PATHS],
    /// When it was last judged which links are busy.
    pub(super) sampled: Time,
}

impl Rails {
    /// It has no ports and no paths.
    pub const EMPTY: Self = Self {
        ports: [None; LocalPort::MAX],
        homes: [None; MAX_HOMES],
        paths: [None; MAX_PATHS],
        sampled: Time(0),
    };

    pub(super) fn home(&self, ip: IpAddr) -> Option<&Home> {
        self.homes.iter().flatten().find(|home| home.ip == ip)
    }

    pub(super) fn home_mut(&mut self, ip: IpAddr) -> Option<&mut Home> {
        self.homes.iter_mut().flatten().find(|home| home.ip == ip)
    }

    /// The home at `ip`, which is added if need be, in the place of those that are not `in_use`.
    pub(super) fn add_home(
        &mut self,
        ip: IpAddr,
        in_use: impl Fn(IpAddr) -> bool,
    ) -> Option<&mut Home> {
        if self.home(ip).is_none() {
            let known = (self.homes.each_ref()).map(|home| Some(home.as_ref()?.ip));
            for unused in known.into_iter().flatten().filter(|ip| !in_use(*ip)) {
                self.forget(unused);
            }
            *self.homes.iter_mut().find(|place| place.is_none())? = Some(Home {
                ip,
                node: None,
                others: [None; Survey::MAX_OTHERS],
                route: None,
            });
        }
        self.home_mut(ip)
    }

    /// Forgets the server at `ip`. The next one there may have other ports.
    pub(in crate::peer) fn forget(&mut self, ip: IpAddr) {
        self.homes
            .iter_mut()
            .for_each(|place| _ = place.take_if(|home| home.ip == ip));
        self.remove_paths(|path| path.home == ip);
    }

    /// Forgets all that the server at `ip` has said of itself.
    pub(super) fn forget_survey(&mut self, ip: IpAddr) {
        if let Some(home) = self.home_mut(ip) {
            (home.node, home.others) = (None, [None; Survey::MAX_OTHERS]);
        }
        self.remove_paths(|path| path.home == ip && !path.is_direct());
    }

    fn remove_paths(&mut self, outdated: impl Fn(&RailPath) -> bool) {
        self.paths
            .iter_mut()
            .for_each(|place| _ = place.take_if(|path| outdated(path)));
    }

    /// The paths to the server at `home`, each with its place.
    pub(super) fn to(&self, home: IpAddr) -> impl Iterator<Item = (usize, &RailPath)> {
        (self.paths.iter().enumerate()).filter_map(move |(place, path)| {
            Some((place, path.as_ref().filter(|path| path.home == home)?))
        })
    }

    /// The place of the path to the server at `home` that has these `ends`.
    pub(super) fn find(&self, home: IpAddr, ends: Server) -> Option<usize> {
        self.to(home)
            .find(|(_, path)| path.way.ends() == ends)
            .map(|(place, _)| place)
    }

    /// Whether more than one path to the server at `home` has answered.
    pub(super) fn is_redundant(&self, home: IpAddr) -> bool {
        self.to(home).filter(|(_, path)| path.is_proven()).count() > 1
    }

    /// Whether `path` shares a port with one that has failed, and has not answered since that one was
    /// asked, `patience` before its failure.
    pub(super) fn is_suspect(&self, path: &RailPath, patience: Duration) -> bool {
        self.to(path.home).any(|(_, other)| {
            (other.port == path.port || other.way.remote == path.way.remote)
                && matches!(other.health, PathHealth::Down(since) if path.answered + patience <= since)
        })
    }

    /// When the server at `home` was last heard by any path, if it has several.
    pub(in crate::peer) fn heard(&self, home: IpAddr) -> Option<Time> {
        self.to(home)
            .map(|(_, path)| path.answered)
            .max()
            .filter(|_| self.is_redundant(home))
    }

    /// The fault of this node that leaves it no path to the server at `home`, if there is one.
    pub(in crate::peer) fn cut_off_by(&self, home: IpAddr) -> Option<Cause> {
        let proven = || {
            self.to(home)
                .map(|(_, path)| path)
                .filter(|path| path.is_proven())
        };
        proven()
            .next()?
            .cause
            .filter(|_| proven().all(RailPath::is_unplugged))
    }

    /// Brings the paths to each home up to date. `random` gives the bias of each new one.
    pub(super) fn chart(&mut self, now: Time, choice: &RailChoice, mut random: impl FnMut() -> u8) {
        if *choice == RailChoice::Off {
            self.homes = [None; MAX_HOMES];
            return self.remove_paths(|_| true);
        }
        let mut possible = [false; MAX_PATHS];
        for home in 0..MAX_HOMES {
            let Some(home) = self.homes[home] else {
                continue;
            };
            let remotes = || core::iter::once(home.ip).chain(home.others.into_iter().flatten());
            let ports = self.ports.iter().flatten().count();
            // If there is no room for every pair, each port still has its share.
            for shift in 0..ports {
                for (turn, remote) in remotes().enumerate() {
                    let port = self.ports[(turn + shift) % ports];
                    let place = port.and_then(|port| {
                        self.add_path(now, &home, (&port, remote), choice, &mut random)
                    });
                    place.inspect(|place| possible[*place] = true);
                }
            }
        }
        for (place, possible) in self.paths.iter_mut().zip(possible) {
            place.take_if(|path| match path.health {
                PathHealth::Untried(_) => !possible,
                PathHealth::Up => false,
                PathHealth::Down(since) => !possible && now >= since + REMEMBERED,
            });
            if let Some(path) = place {
                path.is_allowed = choice.allows(&path.name);
            }
        }
    }

    /// The place of the path from `port` to `remote`, if there can be one.
    fn add_path(
        &mut self,
        now: Time,
        home: &Home,
        (port, remote): (&LocalPort, IpAddr),
        choice: &RailChoice,
        random: &mut impl FnMut() -> u8,
    ) -> Option<usize> {
        let way = Way {
            interface: port.interface,
            local: port.address,
            remote,
        };
        let ports = || self.ports.iter().flatten();
        let is_route = home.route.is_some_and(|route| route.server() == way.ends())
            && port.address.is_ipv4() == remote.is_ipv4()
            && (port.is_attached_to(remote)
                || !ports().any(|other| {
                    other.interface == port.interface && other.is_attached_to(remote)
                }));
        let has_twin = self.to(home.ip).any(|(_, path)| {
            (path.port, path.way.remote) == (port.id, remote)
                && path.way.interface != port.interface
        });
        let is_other = choice.allows(&port.name) && port.is_attached_to(remote) && !has_twin;
        // The direct paths are known first, and must leave room for those that a survey will add.
        let direct = self
            .to(home.ip)
            .filter(|(_, path)| path.is_direct())
            .count();
        let has_room =
            remote != home.ip || direct < MAX_PATHS / 2 || self.find(home.ip, way.ends()).is_some();
        if !(is_route || (is_other && has_room)) || ports().any(|own| own.address == remote) {
            return None;
        }
        let known = self.find(home.ip, way.ends());
        let place = known.or_else(|| self.paths.iter().position(Option::is_none))?;
        let path = self.paths[place].get_or_insert_with(|| RailPath {
            home: home.ip,
            way,
            port: 0,
            name: port.name,
            local_speed: 0,
            numa_node: -1,
            remote_speed: 0,
            is_allowed: true,
            bias: random(),
            health: PathHealth::Untried(now),
            answered: Time::default(),
            asked: None,
            pinged: (Time::default(), MemberId(0)),
            probing: Probing::Idle(Time::default()),
            is_doubted: true,
            misses: 0,
            relapses: 0,
            shunned_until: Time::default(),
            losses: 0,
            cause: None,
        });
        (path.way, path.port, path.name) = (way, port.id, port.name);
        (path.local_speed, path.numa_node) = (port.speed, port.numa_node);
        Some(place)
    }
}
