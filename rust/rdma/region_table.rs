// SPDX-License-Identifier: GPL-2.0

//! The regions of one connection: on offer, with a reader, or waiting to be offered again.

use crate::domain::RegionAccess;
use crate::{Region, RegisteredRegion, Urgency};
use kernel::prelude::*;

/// None of its methods sleeps, but dropping it does.
///
/// # Examples
///
/// ```ignore
/// let must_grow = !qp.regions().has_spare(order) && qp.regions().bytes() < MOST;
/// ```
pub struct RegionTable<T> {
    regions: KVec<KBox<RegisteredRegion<T>>>,
    offers: u64,
}

impl<T> RegionTable<T> {
    pub(crate) const EMPTY: Self = Self {
        regions: KVec::new(),
        offers: 0,
    };

    /// How many bytes they hold together.
    pub fn bytes(&self) -> usize {
        self.regions.iter().map(|region| 1 << region.order).sum()
    }

    /// Whether one of this order could be offered now.
    pub fn has_spare(&self, order: u8) -> bool {
        self.regions.iter().any(|region| is_spare(region, order))
    }

    /// Whether there is none.
    pub fn is_empty(&self) -> bool {
        self.regions.is_empty()
    }

    /// Returns `region` if there is no memory to list it.
    pub(crate) fn add(
        &mut self,
        region: KBox<RegisteredRegion<T>>,
    ) -> Option<KBox<RegisteredRegion<T>>> {
        if self.regions.reserve(1, Urgency::Optional.flags()).is_err() {
            return Some(region);
        }
        self.regions
            .push_within_capacity(region)
            .err()
            .map(|refused| refused.0)
    }

    /// The index of one that is closed and not of `order`, or is revoked. A request may still name
    /// that unless the send queue `is_empty`.
    pub(crate) fn surplus(&self, order: Option<u8>, is_empty: bool) -> Option<usize> {
        self.regions.iter().position(|region| match region.access {
            RegionAccess::Offered(_) => false,
            RegionAccess::Revoked => is_empty,
            RegionAccess::Closed => Some(region.order) != order,
        })
    }

    pub(crate) fn remove(&mut self, index: usize) -> Option<KBox<RegisteredRegion<T>>> {
        let region = self.regions.remove(index).ok();
        if self.regions.is_empty() {
            self.regions = KVec::new();
        }
        region
    }

    pub(crate) fn revoke(&mut self) {
        for region in self.regions.iter_mut() {
            region.access = region.access.max(RegionAccess::Revoked);
        }
    }

    /// Readies a spare one of this order for the other end. Returns the key that it had before, and
    /// the request that opens it.
    pub(crate) fn open(&mut self, order: u8) -> Option<(u32, sys::ib_reg_wr)> {
        let region = (self.regions.iter_mut()).find(|region| is_spare(region, order))?;
        self.offers += 1;
        // SAFETY: A spare region is here, and free.
        Some((region.key(), unsafe { region.open(self.offers) }))
    }

    /// The memory of the oldest one on offer, if `key` is its.
    ///
    /// # Safety
    ///
    /// A completion has said that `key` is invalidated.
    pub(crate) unsafe fn close(&mut self, key: u32) -> Option<Region<T>> {
        let oldest = (self.regions.iter_mut().min_by_key(|region| region.access))
            .filter(|region| region.access < RegionAccess::Revoked)?;
        // SAFETY: The caller guarantees that this key is no longer valid.
        (oldest.key() == key).then(|| unsafe { oldest.close() })?
    }

    /// Takes back a region that has been read. One of another connection is dropped.
    pub(crate) fn put_back(&mut self, region: Region<T>) {
        if let Some(registered) = self.regions.iter_mut().find(|it| it.is_of(&region)) {
            registered.region = Some(region);
        }
    }
}

fn is_spare<T>(registered: &RegisteredRegion<T>, order: u8) -> bool {
    registered.order == order
        && registered.access == RegionAccess::Closed
        && registered.region.as_ref().is_some_and(Region::is_free)
}
