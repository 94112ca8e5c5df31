// SPDX-License-Identifier: GPL-2.0

//! How bytes become messages.

use super::loopback::{pair, End, DEPTH, FETCHED};
use crate::SendBuffer;
use kernel::prelude::*;

const TEXT: &[u8] = b"abcdefghijklmnopqrstuvwxyz0123456789ABCD";

/// The bytes that can be gathered next and that are posted, and the requests in flight.
fn counts(end: &mut End) -> Result<(usize, u64, usize)> {
    let in_flight = end.qp()?.send().in_flight();
    Ok((end.gatherable(), end.posted - end.completed, in_flight))
}

#[kunit_tests(rdma_send_queue)]
mod suite {
    use super::*;

    #[test]
    fn messages_are_cut_wherever_the_chunks_end() -> Result {
        let (mut near, mut far) = pair()?;
        far.post_receives(DEPTH)?;
        near.supply(&[3; 4])?;
        near.write(&TEXT[..30])?;
        let messages: [(&[u8], usize, &[u8]); DEPTH] = [
            (b"1:", 3, b"1:abc"),
            (b"2:", 15, b"2:defghijklmnopqr"),
            (b"3:", 0, b"3:"),
            (b"", 12, b"stuvwxyz0123"),
        ];
        for (header, len, _) in messages {
            near.send(header, len)?;
        }
        assert_eq!(counts(&mut near)?, (0, 30, DEPTH));
        for (_, len, whole) in messages {
            assert_eq!(far.received()?.filled(), whole);
            assert_eq!(near.sent()?, len);
        }
        assert_eq!(counts(&mut near)?, (0, 0, 0));
        Ok(())
    }

    #[test]
    fn one_completion_ends_every_send_of_a_chain() -> Result {
        let (mut near, mut far) = pair()?;
        far.post_receives(DEPTH)?;
        near.supply(&[3; 2])?;
        near.write(&TEXT[..10])?;
        let mut qp = near.link.qp_mut().ok_or(ENOTCONN)?;
        let mut chain = qp.begin_chain();
        for offsets in [0..1, 1..3, 3..6, 6..10] {
            near.posted = offsets.end;
            chain.send(b"", &near.bytes, offsets)?;
        }
        knet::tests::settle();
        assert!(far.qp()?.poll().is_none());
        drop(chain);
        for (len, whole) in (1..).zip([&b"a"[..], b"bc", b"def", b"ghij"]) {
            assert_eq!(far.received()?.filled(), whole);
            assert_eq!(near.sent()?, len);
        }
        assert_eq!(counts(&mut near)?, (0, 0, 0));
        Ok(())
    }

    #[test]
    fn a_message_takes_no_more_chunks_than_the_device_gathers() -> Result {
        let (mut near, mut far) = pair()?;
        far.post_receives(2)?;
        near.supply(&[1; 20])?;
        near.write(TEXT)?;
        let most = near.gatherable();
        assert!((2..=32).contains(&most));
        assert_eq!(near.send(b"", most + 1), Err(EINVAL));
        near.send(b"", 1)?;
        assert_eq!(near.gatherable(), most - 1);
        near.send(b"", most - 1)?;
        assert_eq!(far.received()?.filled(), &TEXT[..1]);
        assert_eq!(far.received()?.filled(), &TEXT[1..most]);
        Ok(())
    }

    #[test]
    fn bytes_outlive_their_connection_and_can_be_sent_on_another() -> Result {
        let ((mut old, _dead), (mut near, mut far)) = (pair()?, pair()?);
        old.supply(&[3; 2])?;
        old.write(&TEXT[..12])?;
        old.send(b"", 10)?;
        drop(old.link);
        (near.bytes, near.posted) = (old.bytes, 4);
        far.post_receives(1)?;
        near.send(b"", 8)?;
        assert_eq!(far.received()?.filled(), &TEXT[4..12]);
        Ok(())
    }

    #[test]
    fn bytes_that_have_been_released_cannot_be_sent_again() -> Result {
        let mut end = End::lone()?;
        end.supply(&[3; 2])?;
        end.write(&TEXT[..12])?;
        end.bytes.release(9);
        assert_eq!((end.gatherable(), end.send(b"", 1)), (0, Err(EINVAL)));
        end.posted = 8;
        assert_eq!(end.gatherable(), 4);
        Ok(())
    }

    #[test]
    fn a_refused_post_changes_nothing() -> Result {
        let (mut near, mut far) = pair()?;
        far.post_receives(DEPTH)?;
        near.supply(&[3])?;
        near.write(b"abcde")?;
        assert_eq!(near.send(&[0; 65], 1), Err(EINVAL));
        assert_eq!(near.send(b"", 6), Err(EINVAL));
        for header in 0..DEPTH as u8 {
            near.send(&[header; 64], 1)?;
        }
        assert!(!near.qp()?.send().can_post());
        assert_eq!(near.send(&[0xff; 64], 1), Err(EINVAL));
        assert_eq!(counts(&mut near)?, (1, DEPTH as u64, DEPTH));
        for (header, byte) in (0..).zip(*b"abcd") {
            let message = far.received()?;
            assert_eq!(
                message.filled().split_last(),
                Some((&byte, &[header; 64][..]))
            );
        }
        Ok(())
    }

    #[test]
    fn bytes_that_the_device_refuses_are_kept_until_it_is_gone() -> Result {
        let mut end = End::lone()?;
        end.supply(&[9])?;
        end.write(&[1; FETCHED])?;
        assert!(end.send(b"1:", FETCHED).is_err());
        assert_eq!(counts(&mut end)?, (0, FETCHED as u64, 1));
        // The send alone holds the chunk now. The other buffer is that of the headers.
        end.bytes = SendBuffer::NONE;
        end.qp()?.sweep();
        assert_eq!(end.ledger.live(), 2);
        assert!(end.closes_cleanly());
        Ok(())
    }

    #[test]
    fn a_chunk_is_used_again_only_once_all_of_it_is_acknowledged() -> Result {
        let (mut near, mut far) = pair()?;
        far.post_receives(2)?;
        near.supply(&[3])?;
        near.write(b"abcde")?;
        near.send(b"", 5)?;
        near.write(b"fgh")?;
        near.send(b"", 3)?;
        assert_eq!(far.received()?.filled(), b"abcde");
        assert_eq!(far.received()?.filled(), b"fgh");
        assert_eq!(near.bytes.room(), 0);
        assert_eq!((near.sent()?, near.bytes.room()), (5, 0));
        assert_eq!((near.sent()?, near.bytes.room()), (3, 8));
        Ok(())
    }

    #[test]
    fn a_stream_survives_any_mix_of_writes_posts_and_completions() -> Result {
        let (mut near, mut far) = pair()?;
        far.post_receives(DEPTH)?;
        near.supply(&[2, 3, 4, 4, 5])?;
        let byte = |index: usize| (index % 251) as u8;
        let (mut written, mut read, mut seed) = (0, 0, 1u32);
        let mut below = |bound: usize| {
            seed = seed.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
            (seed >> 16) as usize % bound
        };
        while read < 1000 {
            let in_flight = near.qp()?.send().in_flight();
            match below(4) {
                0 | 1 if near.bytes.room() > 0 => {
                    let bytes: [u8; 32] = core::array::from_fn(|index| byte(written + index));
                    let len = 1 + below(near.bytes.room());
                    near.write(&bytes[..len])?;
                    written += len;
                }
                2 if in_flight < DEPTH && near.gatherable() > 0 => {
                    near.send(b"", 1 + below(near.gatherable()))?;
                }
                3 if in_flight > 0 => {
                    let (len, message) = (near.sent()?, far.received()?);
                    assert!(message
                        .filled()
                        .iter()
                        .copied()
                        .eq((read..read + len).map(byte)));
                    read += len;
                    far.qp()?.post_receive(message)?;
                }
                _ => {}
            }
            let unsent = near.bytes.segments_from(near.posted);
            let skipped = unsent.skipped();
            let unsent = unsent.map(|segment| segment.len()).sum::<usize>() - skipped;
            assert_eq!(
                unsent as u64 + near.posted - near.completed,
                (written - read) as u64
            );
        }
        assert!(near.closes_cleanly() && far.closes_cleanly());
        Ok(())
    }

    #[test]
    fn an_append_that_fails_or_is_reverted_takes_no_chunk() -> Result {
        let mut end = End::lone()?;
        assert!(end.bytes.reserve().is_none());
        end.supply(&[3])?;
        let mut chunk = end.bytes.reserve().ok_or(ENOBUFS)?;
        assert_eq!(chunk.append(9, |_| Ok(())), Err(ENOSPC));
        assert_eq!(chunk.append(8, |_| Err(EFAULT)), Err(EFAULT));
        chunk.append(8, |_| Ok(()))?;
        chunk.revert();
        end.bytes.commit(chunk)?;
        assert_eq!((end.bytes.room(), end.gatherable()), (8, 0));
        assert!(end.bytes.wants_chunk(4));
        Ok(())
    }

    #[test]
    fn a_chunk_that_is_reserved_while_its_bytes_are_released_is_not_lost() -> Result {
        let mut end = End::lone()?;
        end.supply(&[3])?;
        end.write(b"abc")?;
        let mut chunk = end.bytes.reserve().ok_or(ENOBUFS)?;
        end.bytes.release(3);
        chunk.append(5, |_| Ok(()))?;
        end.bytes.commit(chunk)?;
        end.posted = 3;
        assert_eq!((end.gatherable(), end.bytes.room()), (5, 0));
        end.bytes.release(8);
        assert_eq!(end.bytes.room(), 8);
        Ok(())
    }

    #[test]
    fn the_largest_spare_is_used_first_and_a_trim_keeps_the_smallest() -> Result {
        let mut end = End::lone()?;
        end.supply(&[4, 6, 3, 5])?;
        let bytes = &mut end.bytes;
        assert!(bytes.room() == 64 && bytes.wants_chunk(7) && !bytes.wants_chunk(6));
        bytes.trim();
        bytes.trim();
        assert_eq!(bytes.room(), 8);
        // The other is that of the headers.
        assert_eq!(end.ledger.live(), 2);
        Ok(())
    }

    #[test]
    fn a_chunk_beyond_the_forty_eighth_is_freed() -> Result {
        let mut end = End::lone()?;
        end.supply(&[3; 47])?;
        end.write(TEXT)?;
        assert!(end.bytes.wants_chunk(4));
        end.supply(&[3; 2])?;
        assert_eq!(end.ledger.live(), 1 + 48);
        // A larger one takes the place of a spare one.
        end.supply(&[4])?;
        assert!(!end.bytes.wants_chunk(4));
        assert_eq!(end.ledger.live(), 1 + 48);
        end.write(&[0; 47 * 8 + 16 - TEXT.len()])?;
        assert!(!end.bytes.wants_chunk(4));
        end.supply(&[4])?;
        assert_eq!(end.ledger.live(), 1 + 48);
        assert_eq!(end.write(b"a"), Err(ENOBUFS));
        assert!(end.closes_cleanly());
        Ok(())
    }
}
