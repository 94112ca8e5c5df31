// SPDX-License-Identifier: GPL-2.0

//! A namespace's ends, found by their addresses.
//!
//! Every TCP packet of the namespace is looked up here, so one that has no end takes no lock unless
//! its ports have the same hash as those of one that has.

use super::end::{endpoints, TcpEnd};
use core::net::IpAddr;
use kernel::prelude::*;
use kernel::sync::atomic::{Atomic, Relaxed};
use kernel::sync::{new_spinlock_irq, Arc, SpinLockIrq};
use knet::tcp::TcpSock;
use proto::carry::Endpoints;

const BUCKET_BITS: u32 = 10;
/// A position in the table is a bucket's number, above this many bits of an id.
const ID_BITS: u32 = 52;

struct Bucket {
    len: Atomic<usize>,
    /// In the order of their ids.
    ends: Arc<SpinLockIrq<KVec<Arc<TcpEnd>>>>,
}

pub(super) struct EndTable {
    buckets: KVVec<Bucket>,
    /// How many ends have each hash of their two ports.
    by_ports: KVVec<Atomic<u32>>,
    /// Keeps everyone from choosing their connections' bucket.
    secret: u64,
}

impl EndTable {
    pub(super) fn new() -> Result<Arc<Self>> {
        let mut buckets = KVVec::with_capacity(1 << BUCKET_BITS, GFP_KERNEL_ACCOUNT)?;
        let mut by_ports = KVVec::with_capacity(1 << BUCKET_BITS, GFP_KERNEL_ACCOUNT)?;
        for _ in 0..1 << BUCKET_BITS {
            by_ports.push_within_capacity(Atomic::new(0))?;
            let ends = Arc::pin_init(new_spinlock_irq!(KVec::new()), GFP_KERNEL_ACCOUNT)?;
            buckets.push_within_capacity(Bucket {
                len: Atomic::new(0),
                ends,
            })?;
        }
        Ok(Arc::new(
            Self {
                buckets,
                by_ports,
                secret: knet::context::random() | 1,
            },
            GFP_KERNEL_ACCOUNT,
        )?)
    }

    /// Whether [`Self::of_sock`] is worth calling.
    #[inline]
    pub(super) fn may_have(&self, sock: &TcpSock) -> bool {
        self.with_ports(sock.local_port(), sock.remote_port())
            .load(Relaxed)
            > 0
    }

    /// The end that `sock` has. One that has closed, and not yet gone, is found only if there is no
    /// other: a socket can connect again with the same addresses.
    pub(super) fn of_sock(&self, sock: &TcpSock) -> Option<Arc<TcpEnd>> {
        self.find(&endpoints(sock), |end| end.sock.key() == sock.key())
    }

    pub(super) fn at(&self, ends: &Endpoints) -> Option<Arc<TcpEnd>> {
        self.find(ends, |end| end.ends == *ends)
    }

    /// This does not sleep.
    pub(super) fn insert(&self, end: &Arc<TcpEnd>) -> Result {
        let bucket = self.bucket(&end.ends);
        let mut ends = bucket.ends.lock();
        ends.reserve(1, GFP_ATOMIC)?;
        let place = ends.partition_point(|other| other.id < end.id);
        ends.insert_within_capacity(place, end.clone())?;
        self.with_ports(end.ends.local.port(), end.ends.remote.port())
            .add(1, Relaxed);
        bucket.len.store(ends.len(), Relaxed);
        Ok(())
    }

    /// Returns whether it was there. The caller's reference outlives the table's.
    pub(super) fn remove(&self, end: &Arc<TcpEnd>) -> bool {
        let bucket = self.bucket(&end.ends);
        let mut ends = bucket.ends.lock();
        let before = ends.len();
        ends.retain(|other| other.id != end.id);
        bucket.len.store(ends.len(), Relaxed);
        let removed = ends.len() < before;
        if removed {
            self.with_ports(end.ends.local.port(), end.ends.remote.port())
                .fetch_sub(1, Relaxed);
        }
        removed
    }

    /// The ends from `position` on, each with its own. No lock is held between them.
    pub(super) fn starting_at(
        &self,
        mut position: u64,
    ) -> impl Iterator<Item = (u64, Arc<TcpEnd>)> + '_ {
        core::iter::from_fn(move || loop {
            let (number, first) = (position >> ID_BITS, position & ((1 << ID_BITS) - 1));
            let bucket = self.buckets.get(number as usize)?;
            let later = || {
                let ends = bucket.ends.lock();
                ends.get(ends.partition_point(|end| end.id < first))
                    .cloned()
            };
            if let Some(end) = (bucket.len.load(Relaxed) > 0).then(later).flatten() {
                position = ((number << ID_BITS) | end.id) + 1;
                return Some((position - 1, end));
            }
            position = (number + 1) << ID_BITS;
        })
    }

    pub(super) fn all(&self) -> impl Iterator<Item = Arc<TcpEnd>> + '_ {
        self.starting_at(0).map(|(_, end)| end)
    }

    fn find(&self, ends: &Endpoints, wanted: impl Fn(&TcpEnd) -> bool) -> Option<Arc<TcpEnd>> {
        if self
            .with_ports(ends.local.port(), ends.remote.port())
            .load(Relaxed)
            == 0
        {
            return None;
        }
        self.bucket(ends)
            .ends
            .lock()
            .iter()
            .rfind(|end| wanted(end))
            .cloned()
    }

    #[inline]
    fn with_ports(&self, local: u16, remote: u16) -> &Atomic<u32> {
        &self.by_ports
            [top_bits(((u64::from(local) << 16) | u64::from(remote)).wrapping_mul(self.secret))]
    }

    fn bucket(&self, ends: &Endpoints) -> &Bucket {
        // Folding the whole product lets every bit of a word reach the top.
        let mix = |hash: u64, word: u64| {
            let product = u128::from(hash ^ word) * u128::from(self.secret);
            (product >> 64) as u64 ^ product as u64
        };
        let ports = (u64::from(ends.local.port()) << 16) | u64::from(ends.remote.port());
        let hash = [ends.local.ip(), ends.remote.ip()].into_iter().fold(
            mix(self.secret, ports),
            |hash, ip| match ip {
                IpAddr::V4(ip) => mix(hash, ip.to_bits().into()),
                IpAddr::V6(ip) => mix(mix(hash, (ip.to_bits() >> 64) as u64), ip.to_bits() as u64),
            },
        );
        &self.buckets[top_bits(hash)]
    }
}

#[inline]
fn top_bits(hash: u64) -> usize {
    (hash >> (u64::BITS - BUCKET_BITS)) as usize
}
