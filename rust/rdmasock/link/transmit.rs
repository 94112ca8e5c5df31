// SPDX-License-Identifier: GPL-2.0

//! Posting what a link's connection has due: offers of regions, and messages.

use super::Link;
use crate::clock;
use crate::memory::MemoryCharge;
use kernel::prelude::*;
use proto::connection::{Connection, SendRoom};
use proto::dialect::Transmit;
use proto::pace::{Pace, RegionPlan};
use proto::wire::{RegionOffer, MIN_ORDER};
use rdma::{Chain, RemoteRegion, SendBuffer};

const _: () = assert!(proto::wire::REGION_ADDRESS == rdma::REGION_ADDRESS);

impl Link {
    /// The regions that it should have offered or unread.
    pub(crate) fn plan(&self, connection: &Connection) -> RegionPlan {
        (self.pace).plan(self.largest_region, connection.options.receive_buffer)
    }

    /// Posts every request that `connection` has due, with its bytes from `bytes`.
    #[inline(always)]
    pub(crate) fn transmit(
        &mut self,
        connection: &mut Connection,
        bytes: &SendBuffer<MemoryCharge>,
    ) -> Result {
        let has_regions = (self.endpoint.qp()).is_some_and(|qp| !qp.regions().is_empty());
        match connection.is_at_rest() && !has_regions {
            true => Ok(()),
            false => self.post(connection, bytes),
        }
    }

    #[inline(never)]
    fn post(&mut self, connection: &mut Connection, bytes: &SendBuffer<MemoryCharge>) -> Result {
        let plan = self.pace.is_fast().then(|| self.plan(connection));
        let mut qp = self.endpoint.qp_mut().ok_or(ENOTCONN)?;
        if !qp.regions().is_empty() && !connection.offers_regions() {
            qp.revoke_regions();
        }
        let (smallest, largest) = match (qp.receive().orders(), self.profile.sizes) {
            (Some(orders), None) => orders.into_inner(),
            _ => (MIN_ORDER, MIN_ORDER),
        };
        let mut chain = qp.begin_chain();
        if let Some(plan) = plan {
            offer_regions(&mut chain, connection, plan)?;
        }
        let mut last_payload = None;
        while chain.queue().can_post() {
            let offset = connection.sent().posted;
            let room = room(&chain, connection, bytes, &self.pace);
            match &connection.poll_transmit(room, smallest..=largest) {
                Some(Transmit::Send {
                    header,
                    header_len,
                    payload,
                    region,
                }) => {
                    let (header, offsets) =
                        (&header[..*header_len], offset..offset + *payload as u64);
                    match region {
                        Some(key) => chain.place(header, bytes, offsets, *key)?,
                        None => chain.send(header, bytes, offsets)?,
                    }
                    last_payload = Some(*payload);
                }
                Some(Transmit::Read) => {
                    let (address, key) = self.profile.region.ok_or(EINVAL)?;
                    chain.read_region(RemoteRegion { address, key })?;
                }
                None => break,
            }
        }
        let Some(payload) = last_payload else {
            return chain.post();
        };
        // A control message is never left without a completion, since that might take another.
        let unhurried =
            (connection.unhurried_bytes()).filter(|_| payload > 0 && chain.queue().room() > 1);
        match (self.pace).handle_post(clock::now(), connection.in_flight(), unhurried) {
            true => chain.post(),
            false => chain.post_unsignalled(),
        }
    }
}

#[inline(never)]
fn offer_regions(
    chain: &mut Chain<'_, MemoryCharge>,
    connection: &mut Connection,
    RegionPlan { count, order }: RegionPlan,
) -> Result {
    while (connection.regions_in_use()).is_some_and(|in_use| in_use < count) {
        let Some(key) = chain.open_region(order)? else {
            break;
        };
        let len = 1 << order;
        connection.offer_region(RegionOffer { key, len });
    }
    Ok(())
}

/// Finding the bytes takes a while, so it is done only as far as they may be sent.
fn room(
    chain: &Chain<'_, MemoryCharge>,
    connection: &Connection,
    bytes: &SendBuffer<MemoryCharge>,
    pace: &Pace,
) -> SendRoom {
    let (sent, queue) = (connection.sent(), chain.queue());
    if sent.unsent() == 0 {
        return SendRoom::default();
    }
    if sent.unsent() < 1 << MIN_ORDER {
        return queue.gatherable(bytes, sent.posted).into();
    }
    let (gatherable, placeable) = queue.reach(bytes, sent.posted);
    SendRoom {
        gatherable,
        placeable,
        largest_placement: pace.largest_payload(clock::now()),
    }
}
