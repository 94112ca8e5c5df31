// SPDX-License-Identifier: GPL-2.0

//! The queue of fixed capacity.

use super::ledger::Ledger;
use crate::Ring;
use kernel::prelude::*;

#[kunit_tests(rdma_ring)]
mod suite {
    use super::*;

    #[test]
    fn items_keep_their_order_and_their_own_slots_round_the_end() -> Result {
        let mut ring = Ring::new(3)?;
        (0..2).try_for_each(|item| ring.push(item))?;
        for item in 2..10 {
            assert_eq!(ring.next_slot(), item % 3);
            ring.push(item)?;
            assert!(ring.is_full() && ring.iter().copied().eq(item - 2..=item));
            assert_eq!(ring.back_mut().copied(), Some(item));
            assert_eq!((ring.pop(), ring.len()), (Some(item - 2), 2));
        }
        assert_eq!(
            [ring.pop(), ring.pop(), ring.pop()],
            [Some(8), Some(9), None]
        );
        assert!(ring.is_empty() && ring.back_mut().is_none());
        Ok(())
    }

    #[test]
    fn items_are_searched_and_dropped_wherever_the_ring_wraps() -> Result {
        for (head, len) in (0..4).flat_map(|head| (0..=4).map(move |len| (head, len))) {
            for count in 0..=5 {
                let (ledger, mut ring) = (Ledger::new()?, Ring::new(4)?);
                (0..head).try_for_each(|_| ring.push((0, ledger.tag()?)))?;
                ring.drop_oldest(head);
                (0..len).try_for_each(|item| ring.push((item, ledger.tag()?)))?;
                assert_eq!(ring.partition_point(|it| it.0 < count), count.min(len));
                ring.drop_oldest(count);
                assert!(ring.iter().map(|it| it.0).eq(count..len));
                assert_eq!(ledger.live(), len.saturating_sub(count));
                drop(ring);
                assert!(ledger.is_settled());
            }
        }
        Ok(())
    }

    #[test]
    fn a_ring_with_no_room_is_both_full_and_empty() -> Result {
        for mut ring in [Ring::EMPTY, Ring::new(0)?] {
            assert!(ring.is_full() && ring.is_empty());
            assert_eq!((ring.push(1), ring.pop()), (Err(ENOSPC), None));
            assert!(ring.back_mut().is_none() && ring.iter().next().is_none());
        }
        Ok(())
    }

    #[test]
    fn each_item_is_dropped_once_whether_refused_taken_or_left() -> Result {
        let (ledger, mut ring) = (Ledger::new()?, Ring::new(2)?);
        (0..2).try_for_each(|_| ring.push(ledger.tag()?))?;
        assert_eq!(ring.push(ledger.tag()?), Err(ENOSPC));
        assert_eq!(ledger.live(), 2);
        drop(ring.pop());
        assert_eq!(ledger.live(), 1);
        drop(ring);
        assert!(ledger.is_settled());
        Ok(())
    }
}
