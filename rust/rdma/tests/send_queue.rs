// SPDX-License-Identifier: GPL-2.0

//! How bytes become messages.

use super::ledger::copy;
use super::loopback::{pair, End, DEPTH};
use kernel::prelude::*;

const TEXT: &[u8] = b"abcdefghijklmnopqrstuvwxyz0123456789ABCD";

/// The bytes that are unsent and posted, and the requests in flight.
fn counts(end: &mut End) -> Result<(usize, usize, usize)> {
    let qp = end.qp()?;
    Ok((
        qp.send().unsent(),
        qp.send().posted(),
        qp.send().in_flight(),
    ))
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
        let mut qp = near.qp()?;
        let mut chain = qp.begin_chain();
        (1..=DEPTH).try_for_each(|len| chain.send(b"", len))?;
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
    fn a_message_takes_at_most_three_chunks() -> Result {
        let (mut near, mut far) = pair()?;
        far.post_receives(2)?;
        near.supply(&[3; 5])?;
        near.write(TEXT)?;
        assert_eq!(near.qp()?.send().gatherable(), 24);
        assert_eq!(near.send(b"", 25), Err(EINVAL));
        near.send(b"", 7)?;
        assert_eq!(near.qp()?.send().gatherable(), 17);
        near.send(b"", 17)?;
        assert_eq!(near.qp()?.send().gatherable(), 16);
        assert_eq!(far.received()?.filled(), &TEXT[..7]);
        assert_eq!(far.received()?.filled(), &TEXT[7..24]);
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
        assert_eq!(counts(&mut near)?, (1, DEPTH, DEPTH));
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
        end.supply(&[3])?;
        end.write(b"abc")?;
        assert!(end.send(b"1:", 3).is_err());
        assert_eq!(counts(&mut end)?, (0, 3, 1));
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
        assert_eq!(near.qp()?.send().room(), 0);
        assert_eq!((near.sent()?, near.qp()?.send().room()), (5, 0));
        assert_eq!((near.sent()?, near.qp()?.send().room()), (3, 8));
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
            let mut qp = near.qp()?;
            match below(4) {
                0 | 1 if qp.send().room() > 0 => {
                    let bytes: [u8; 32] = core::array::from_fn(|index| byte(written + index));
                    let len = 1 + below(qp.send().room());
                    assert!(qp.append(len, copy(&bytes[..len])));
                    written += len;
                }
                2 if qp.send().can_post() && qp.send().unsent() > 0 => {
                    let len = 1 + below(qp.send().gatherable());
                    near.send(b"", len)?;
                }
                3 if qp.send().in_flight() > 0 => {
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
            assert_eq!(near.qp()?.send().unacknowledged(), written - read);
        }
        assert!(near.closes_cleanly() && far.closes_cleanly());
        Ok(())
    }

    #[test]
    fn an_append_that_fails_takes_no_chunk() -> Result {
        let mut end = End::lone()?;
        assert!(!end.qp()?.append(1, |_| true));
        end.supply(&[3])?;
        let mut qp = end.qp()?;
        assert!(!qp.append(9, |_| true) && !qp.append(8, |_| false));
        assert_eq!((qp.send().room(), qp.send().unsent()), (8, 0));
        assert!(qp.send().lacks(4));
        Ok(())
    }

    #[test]
    fn the_largest_spare_is_used_first_and_a_trim_keeps_the_smallest() -> Result {
        let mut end = End::lone()?;
        end.supply(&[4, 6, 3, 5])?;
        let mut qp = end.qp()?;
        assert!(qp.send().room() == 64 && qp.send().lacks(7) && !qp.send().lacks(6));
        qp.trim();
        qp.trim();
        assert_eq!(qp.send().room(), 8);
        // The other is that of the headers.
        assert_eq!(end.ledger.live(), 2);
        Ok(())
    }

    #[test]
    fn a_chunk_beyond_the_forty_eighth_is_freed() -> Result {
        let mut end = End::lone()?;
        end.supply(&[3; 47])?;
        end.write(TEXT)?;
        assert!(end.qp()?.send().wants_chunk());
        end.supply(&[3; 2])?;
        assert!(!end.qp()?.send().wants_chunk());
        assert_eq!(end.ledger.live(), 1 + 48);
        end.write(&[0; 48 * 8 - TEXT.len()])?;
        assert_eq!(end.write(b"a"), Err(ENOBUFS));
        assert!(end.closes_cleanly());
        Ok(())
    }
}
