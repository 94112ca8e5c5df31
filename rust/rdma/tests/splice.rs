// SPDX-License-Identifier: GPL-2.0

//! Sending from a caller's pages.

use super::loopback::{pair, End, DEPTH, FETCHED};
use crate::{Allowance, Urgency};
use core::ops::Range;
use kernel::page::PAGE_SIZE;
use kernel::prelude::*;
use knet::tests::PageOwner;

const TEXT: &[u8] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZ";

fn allow(end: &mut End, bytes: usize) -> Result {
    let allowance = Allowance::new(bytes, 0, Urgency::Optional, end.ledger.tag()?)?;
    end.bytes.allow(allowance);
    Ok(())
}

fn splice(end: &mut End, page_owner: &PageOwner, bytes: Range<usize>) -> Result {
    end.bytes.splice(page_owner.fragment(bytes)?)
}

#[kunit_tests(rdma_splice)]
mod suite {
    use super::*;

    #[test]
    fn splices_and_copies_keep_their_order_wherever_messages_are_cut() -> Result {
        let ((mut near, mut far), page_owner) = (pair()?, PageOwner::new(TEXT)?);
        far.post_receives(DEPTH)?;
        near.supply(&[3; 2])?;
        allow(&mut near, 2 * PAGE_SIZE)?;
        near.write(b"abc")?;
        splice(&mut near, &page_owner, 0..6)?;
        // A larger allowance moves the spliced pages that wait.
        allow(&mut near, 4 * PAGE_SIZE)?;
        splice(&mut near, &page_owner, 20..23)?;
        near.write(b"defghij")?;
        splice(&mut near, &page_owner, 25..26)?;
        for whole in [&b"abcAB"[..], b"CD", b"EFUVWd", b"efghijZ"] {
            near.send(b"", whole.len())?;
            assert_eq!(far.received()?.filled(), whole);
        }
        assert_eq!(near.gatherable(), 0);
        Ok(())
    }

    #[test]
    fn a_page_is_held_until_all_that_was_spliced_is_acknowledged() -> Result {
        let ((mut near, mut far), page_owner) = (pair()?, PageOwner::new(TEXT)?);
        far.post_receives(2)?;
        allow(&mut near, PAGE_SIZE)?;
        splice(&mut near, &page_owner, 0..5 + FETCHED)?;
        near.send(b"", 5)?;
        assert_eq!((near.sent()?, page_owner.spliced_pages()), (5, 1));
        near.send(b"", FETCHED)?;
        // The buffer has a reference, and so has the send.
        assert_eq!(page_owner.spliced_pages(), 2);
        assert_eq!((near.sent()?, page_owner.spliced_pages()), (FETCHED, 0));
        Ok(())
    }

    #[test]
    fn a_message_takes_no_more_pages_than_the_device_gathers() -> Result {
        let ((mut near, mut far), page_owner) = (pair()?, PageOwner::new(TEXT)?);
        far.post_receives(1)?;
        allow(&mut near, TEXT.len() * PAGE_SIZE)?;
        (0..TEXT.len()).try_for_each(|at| splice(&mut near, &page_owner, at..at + 1))?;
        let most = near.gatherable();
        assert!((1..=16).contains(&most));
        assert_eq!(near.send(b":", most + 1), Err(EINVAL));
        near.send(b":", most)?;
        assert_eq!(far.received()?.filled()[1..], TEXT[..most]);
        Ok(())
    }

    #[test]
    fn a_refused_splice_leaves_the_page_alone() -> Result {
        let (mut end, page_owner) = (End::lone()?, PageOwner::new(TEXT)?);
        assert_eq!(splice(&mut end, &page_owner, 0..1), Err(ENOBUFS));
        allow(&mut end, PAGE_SIZE)?;
        splice(&mut end, &page_owner, 0..2)?;
        // The first has too many bytes, and the second finds no place.
        assert_eq!(splice(&mut end, &page_owner, 1..PAGE_SIZE), Err(ENOBUFS));
        assert!(splice(&mut end, &page_owner, 0..1).is_err());
        assert_eq!((end.gatherable(), page_owner.spliced_pages()), (2, 1));
        Ok(())
    }

    #[test]
    fn a_trim_ends_the_allowance_only_if_nothing_is_spliced() -> Result {
        let (mut end, page_owner) = (End::lone()?, PageOwner::new(TEXT)?);
        allow(&mut end, PAGE_SIZE)?;
        end.bytes.trim();
        // What is left is the buffer of the headers.
        assert_eq!((end.bytes.allowance(), end.ledger.live()), (0, 1));
        allow(&mut end, PAGE_SIZE)?;
        splice(&mut end, &page_owner, 0..1)?;
        end.bytes.trim();
        assert_eq!(
            (end.bytes.allowance(), page_owner.spliced_pages()),
            (PAGE_SIZE, 1)
        );
        assert!(end.closes_cleanly());
        assert_eq!(page_owner.spliced_pages(), 0);
        Ok(())
    }
}
