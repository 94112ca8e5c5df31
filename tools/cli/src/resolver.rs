// SPDX-License-Identifier: GPL-2.0

//! Turns host names into addresses.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::net::{IpAddr, ToSocketAddrs};

use crate::excerpt::excerpt;
use crate::model::{unusable_kind, Host, Source};
use crate::output::{self, list};

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum ResolveError {
    #[error("{name:?} does not resolve: {1}", name = excerpt(.0))]
    Lookup(String, String),
    #[error("{name:?} resolves to {1}, and RDMA cannot use a {2} address; correct /etc/hosts or DNS, or give the address", name = excerpt(.0))]
    Unusable(String, IpAddr, &'static str),
    #[error("{name:?} has several addresses ({all}); give the one that you mean, or each in its order", name = excerpt(.0), all = list(.1))]
    Several(String, Vec<IpAddr>),
}

type Lookup = dyn FnMut(&str) -> io::Result<Vec<IpAddr>>;

/// Looks each name up once, so that it means the same throughout a command.
pub struct Resolver {
    lookup: Box<Lookup>,
    /// By the name in lower case. Each list is sorted, and has an address.
    answers: BTreeMap<String, Vec<IpAddr>>,
    noted: BTreeSet<String>,
}

impl Resolver {
    pub fn system() -> Self {
        Self::new(|name| Ok((name, 0).to_socket_addrs()?.map(|end| end.ip()).collect()))
    }

    pub fn new(lookup: impl FnMut(&str) -> io::Result<Vec<IpAddr>> + 'static) -> Self {
        Self {
            lookup: Box::new(lookup),
            answers: BTreeMap::new(),
            noted: BTreeSet::new(),
        }
    }

    pub fn answers(&self) -> &BTreeMap<String, Vec<IpAddr>> {
        &self.answers
    }

    /// The addresses that RDMA can use; there is at least one. They are sorted, IPv4 first,
    /// because a name server may give another order each time.
    pub fn all(&mut self, name: &str) -> Result<Vec<IpAddr>, ResolveError> {
        let key = name.to_ascii_lowercase();
        if let Some(addresses) = self.answers.get(&key) {
            return Ok(addresses.clone());
        }
        let failure = |why: String| ResolveError::Lookup(name.to_owned(), why);
        let found = (self.lookup)(&key).map_err(|error| failure(error.to_string()))?;
        let found = BTreeSet::from_iter(found.iter().map(IpAddr::to_canonical));
        let (mut usable, mut refusal) = (Vec::new(), None);
        for address in found {
            match unusable_kind(address) {
                Some(kind) => {
                    refusal.get_or_insert(ResolveError::Unusable(name.to_owned(), address, kind));
                }
                None => usable.push(address),
            }
        }
        if usable.is_empty() {
            return Err(refusal.unwrap_or_else(|| failure("it has no address".to_owned())));
        }
        self.answers.insert(key, usable.clone());
        Ok(usable)
    }

    /// The one address that a host stands for in a peer's definition.
    ///
    /// A name never adds fallbacks: its other addresses may be the same server again, or servers
    /// that are not fit to take writes, and they come in no order.
    pub fn one(&mut self, host: &Host) -> Result<IpAddr, ResolveError> {
        let name = match host {
            Host::Address(address) => return Ok(*address),
            Host::Name(name) => name,
        };
        let all = self.all(name)?;
        let (first, others) = (all[0], &all[1..]);
        if others
            .iter()
            .any(|other| other.is_ipv4() == first.is_ipv4())
        {
            return Err(ResolveError::Several(name.clone(), all));
        }
        if !others.is_empty() && self.noted.insert(name.to_ascii_lowercase()) {
            let (name, others) = (excerpt(name), list(others));
            output::note(format_args!(
                "{name:?} is taken as {first}; the peer does not cover {others}"
            ));
        }
        Ok(first)
    }

    pub fn source(&mut self, source: &Source<Host>) -> Result<Source, ResolveError> {
        Ok(match source {
            Source::None => Source::None,
            Source::Address(host) => Source::Address(self.one(host)?),
        })
    }

    /// Knows only these names, each with its addresses between spaces, and fails a test that
    /// asks for one twice.
    #[cfg(test)]
    pub fn of(table: &'static [(&str, &str)]) -> Self {
        let mut asked = BTreeSet::new();
        Self::new(move |name| {
            assert!(asked.insert(name.to_owned()), "{name} was looked up again");
            let found = table.iter().find(|(known, _)| *known == name);
            let (_, addresses) = found.ok_or(io::Error::other("unknown"))?;
            Ok(Vec::from_iter(
                addresses.split(' ').map(|text| text.parse().unwrap()),
            ))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOSTS: &[(&str, &str)] = &[
        ("both", "2001:db8::1 192.0.2.1 ::ffff:192.0.2.1"),
        ("six", "fe80::1 2001:db8::1"),
        ("pool", "192.0.2.2 2001:db8::1 192.0.2.1"),
        ("debian", "::1 127.0.1.1"),
        ("mended", "127.0.1.1 192.0.2.3"),
    ];

    fn one(name: &str) -> String {
        let result = Resolver::of(HOSTS).one(&name.parse().unwrap());
        result.map_or_else(|error| error.to_string(), |address| address.to_string())
    }

    #[test]
    fn addresses_are_sorted_and_a_name_is_looked_up_once() {
        let mut resolver = Resolver::of(HOSTS);
        for name in ["pool", "POOL"] {
            let all = resolver.all(name).unwrap();
            assert_eq!(list(&all), "192.0.2.1,192.0.2.2,2001:db8::1");
        }
    }

    #[test]
    fn in_a_peer_a_name_is_its_only_ipv4_address_or_else_its_only_ipv6_one() {
        assert_eq!(one("both"), "192.0.2.1");
        assert_eq!(one("six"), "2001:db8::1");
        assert!(one("pool").contains("several addresses (192.0.2.1,192.0.2.2,"));
    }

    #[test]
    fn loopback_is_passed_over_and_named_if_there_is_nothing_else() {
        assert_eq!(one("mended"), "192.0.2.3");
        assert!(one("debian").contains("resolves to 127.0.1.1, and RDMA cannot use a loopback"));
        assert_eq!(one("absent"), "\"absent\" does not resolve: unknown");
    }
}
