// SPDX-License-Identifier: GPL-2.0

//! Regions that the other end fills by RDMA WRITE.

use super::loopback::{pair, End};
use crate::{Completion, Region};
use kernel::page::{PAGE_SHIFT, PAGE_SIZE};
use kernel::prelude::*;

const PAGE: u8 = PAGE_SHIFT as u8;
/// A region has two pages that do not lie together.
const ORDER: u8 = PAGE + 1;

fn add_region(end: &mut End) -> Result {
    let region = Region::new(ORDER, PAGE, || end.ledger.buffer(PAGE))?;
    let registered = end.qp()?.domain().register(region)?;
    end.qp()?
        .add_region(registered)
        .map_or(Ok(()), |_| Err(ENOMEM))
}

/// Opens a region of `far`, and gives its key once a message has told `near` that it is valid.
fn offer(far: &mut End, near: &mut End) -> Result<u32> {
    let mut qp = far.qp()?;
    let key = qp.begin_chain().open_region(ORDER)?.ok_or(ENOENT)?;
    near.post_receives(1)?;
    far.send(b"offer", 0)?;
    near.received()?;
    far.sent()?;
    far.post_receives(1).map(|()| key)
}

/// A connection whose acceptor has a region, and may speak.
fn pair_with_region() -> Result<(End, End)> {
    let (mut near, mut far) = pair()?;
    far.post_receives(1)?;
    near.send(b"first", 0)?;
    far.received()?;
    near.sent()?;
    near.supply(&[ORDER + 1])?;
    add_region(&mut far).map(|()| (near, far))
}

/// Places `len` bytes, of which the first page is all `byte` and the next all one more.
fn place(near: &mut End, key: u32, byte: u8, len: usize) -> Result {
    for start in (0..len).step_by(64) {
        near.write(&[byte + (start / PAGE_SIZE) as u8; 64][..64.min(len - start)])?;
    }
    let offsets = near.posted..near.posted + len as u64;
    near.posted = offsets.end;
    let mut qp = near.link.qp_mut().ok_or(ENOTCONN)?;
    let mut chain = qp.begin_chain();
    chain.place(b"placed", &near.bytes, offsets, key)?;
    chain.post()
}

fn placed(far: &mut End) -> Result<Region<super::ledger::Tag>> {
    match far.completion()? {
        Completion::Placed(message, region) if message.filled() == b"placed" => Ok(region),
        _ => Err(EPROTO),
    }
}

#[kunit_tests(rdma_regions)]
mod suite {
    use super::*;

    #[test]
    fn a_region_is_filled_read_and_offered_again_under_another_key() -> Result {
        let (mut near, mut far) = pair_with_region()?;
        let mut last_key = 0;
        for (byte, len) in [(1, PAGE_SIZE + 100), (5, 2 * PAGE_SIZE), (9, 300)] {
            let key = offer(&mut far, &mut near)?;
            assert!(core::mem::replace(&mut last_key, key) != key);
            assert!(!far.qp()?.regions().has_spare(ORDER));
            place(&mut near, key, byte, len)?;
            let mut region = placed(&mut far)?;
            assert_eq!(near.sent()?, len);
            region.set_len(len);
            let (first, second) = (region.filled_from(0), region.filled_from(PAGE_SIZE));
            assert_eq!(first.len() + second.len(), len);
            assert!(first.iter().all(|it| *it == byte) && second.iter().all(|it| *it == byte + 1));
            far.qp()?.put_back_region(region);
        }
        assert!(near.closes_cleanly() && far.closes_cleanly());
        Ok(())
    }

    #[test]
    fn a_region_that_is_being_read_cannot_be_written_and_outlives_its_connection() -> Result {
        let (mut near, mut far) = pair_with_region()?;
        let key = offer(&mut far, &mut near)?;
        place(&mut near, key, 1, 300)?;
        let mut region = placed(&mut far)?;
        near.sent()?;
        far.post_receives(1)?;
        place(&mut near, key, 2, 300)?;
        assert!(!matches!(far.completion(), Ok(Completion::Placed(..))));
        drop(far);
        region.set_len(300);
        assert_eq!(region.filled_from(0), [1; 300]);
        Ok(())
    }

    #[test]
    fn a_region_is_not_offered_while_a_fragment_of_it_is_left() -> Result {
        let (mut near, mut far) = pair_with_region()?;
        let key = offer(&mut far, &mut near)?;
        place(&mut near, key, 1, 2 * PAGE_SIZE)?;
        let mut region = placed(&mut far)?;
        region.set_len(2 * PAGE_SIZE);
        let second = &region.buffers()[1];
        let fragment = second.fragment(second.filled()).ok_or(EINVAL)?;
        let mut qp = far.qp()?;
        qp.put_back_region(region);
        assert_eq!(qp.begin_chain().open_region(ORDER), Ok(None));
        drop(fragment);
        assert!(qp.begin_chain().open_region(ORDER)?.is_some());
        Ok(())
    }

    #[test]
    fn a_region_on_offer_is_given_up_only_once_it_is_revoked() -> Result {
        let (mut near, mut far) = pair_with_region()?;
        offer(&mut far, &mut near)?;
        let live = far.ledger.live();
        assert!(far.qp()?.take_surplus_region(None).is_none());
        far.qp()?.revoke_regions();
        assert!(!far.qp()?.regions().has_spare(ORDER));
        assert!(far.qp()?.take_surplus_region(Some(ORDER)).is_some());
        assert_eq!(far.ledger.live(), live - 2);
        Ok(())
    }

    #[test]
    fn a_region_of_another_connection_is_refused() -> Result {
        let (mut one, mut other) = (End::lone()?, End::lone()?);
        let region = Region::new(ORDER, PAGE, || one.ledger.buffer(PAGE))?;
        let registered = one.qp()?.domain().register(region)?;
        assert!(other.qp()?.add_region(registered).is_some());
        Ok(())
    }

    #[test]
    fn a_buffer_that_was_dropped_is_freed_by_a_sweep() -> Result {
        let (mut near, mut far) = pair()?;
        far.post_receives(1)?;
        near.send(b"x", 0)?;
        drop(far.received()?);
        let live = far.ledger.live();
        far.qp()?.sweep();
        assert_eq!(far.ledger.live(), live - 1);
        Ok(())
    }
}
