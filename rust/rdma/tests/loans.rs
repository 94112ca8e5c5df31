// SPDX-License-Identifier: GPL-2.0

//! Sending from a caller's pages.

use super::loopback::{pair, End, DEPTH};
use core::ops::Range;
use kernel::page::PAGE_SIZE;
use kernel::prelude::*;
use knet::tests::Lender;

const TEXT: &[u8] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZ";

fn allow(end: &mut End, bytes: usize) -> Result {
    let tag = end.ledger.tag()?;
    end.qp()?.allow_loans(bytes, tag)
}

fn lend(end: &mut End, lender: &Lender, bytes: Range<usize>) -> Result {
    end.qp()?.lend(lender.fragment(bytes)?)
}

#[kunit_tests(rdma_loans)]
mod suite {
    use super::*;

    #[test]
    fn loans_and_copies_keep_their_order_wherever_messages_are_cut() -> Result {
        let ((mut near, mut far), lender) = (pair()?, Lender::new(TEXT)?);
        far.post_receives(DEPTH)?;
        near.supply(&[3; 2])?;
        allow(&mut near, 2 * PAGE_SIZE)?;
        near.write(b"abc")?;
        lend(&mut near, &lender, 0..6)?;
        // A larger allowance moves the loans that wait.
        allow(&mut near, 4 * PAGE_SIZE)?;
        lend(&mut near, &lender, 20..23)?;
        near.write(b"defghij")?;
        lend(&mut near, &lender, 25..26)?;
        for whole in [&b"abcAB"[..], b"CD", b"EFUVWd", b"efghijZ"] {
            near.send(b"", whole.len())?;
            assert_eq!(far.received()?.filled(), whole);
        }
        assert_eq!(near.qp()?.send().unsent(), 0);
        Ok(())
    }

    #[test]
    fn a_page_is_held_until_all_that_was_lent_is_acknowledged() -> Result {
        let ((mut near, mut far), lender) = (pair()?, Lender::new(TEXT)?);
        far.post_receives(2)?;
        allow(&mut near, PAGE_SIZE)?;
        lend(&mut near, &lender, 0..8)?;
        near.send(b"", 5)?;
        assert_eq!((near.sent()?, lender.loans()), (5, 1));
        near.send(b"", 3)?;
        assert_eq!(lender.loans(), 1);
        assert_eq!((near.sent()?, lender.loans()), (3, 0));
        Ok(())
    }

    #[test]
    fn a_message_takes_no_more_loans_than_the_device_gathers() -> Result {
        let ((mut near, mut far), lender) = (pair()?, Lender::new(TEXT)?);
        far.post_receives(1)?;
        allow(&mut near, TEXT.len() * PAGE_SIZE)?;
        (0..TEXT.len()).try_for_each(|at| lend(&mut near, &lender, at..at + 1))?;
        let most = near.qp()?.send().gatherable();
        assert!((1..=16).contains(&most));
        assert_eq!(near.send(b":", most + 1), Err(EINVAL));
        near.send(b":", most)?;
        assert_eq!(far.received()?.filled()[1..], TEXT[..most]);
        Ok(())
    }

    #[test]
    fn a_refused_loan_leaves_the_page_alone() -> Result {
        let (mut end, lender) = (End::lone()?, Lender::new(TEXT)?);
        assert_eq!(lend(&mut end, &lender, 0..1), Err(ENOBUFS));
        allow(&mut end, PAGE_SIZE)?;
        lend(&mut end, &lender, 0..2)?;
        // The first has too many bytes, and the second finds no place.
        assert_eq!(lend(&mut end, &lender, 1..PAGE_SIZE), Err(ENOBUFS));
        assert!(lend(&mut end, &lender, 0..1).is_err());
        assert_eq!((end.qp()?.send().unsent(), lender.loans()), (2, 1));
        Ok(())
    }

    #[test]
    fn a_trim_ends_the_allowance_only_if_nothing_is_lent() -> Result {
        let (mut end, lender) = (End::lone()?, Lender::new(TEXT)?);
        allow(&mut end, PAGE_SIZE)?;
        end.qp()?.trim();
        // What is left is the buffer of the headers.
        assert_eq!((end.qp()?.send().allowance(), end.ledger.live()), (0, 1));
        allow(&mut end, PAGE_SIZE)?;
        lend(&mut end, &lender, 0..1)?;
        end.qp()?.trim();
        assert_eq!(
            (end.qp()?.send().allowance(), lender.loans()),
            (PAGE_SIZE, 1)
        );
        assert!(end.closes_cleanly());
        assert_eq!(lender.loans(), 0);
        Ok(())
    }
}
