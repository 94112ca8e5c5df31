// SPDX-License-Identifier: GPL-2.0

//! Who has a buffer, and how completions are told.

use super::ledger::copy;
use super::loopback::{pair, pair_waking, saying, End, Listener, DEPTH, DEPTHS, HEADERS, RECEIVE};
use crate::{CmId, Completion, Endpoint};
use kernel::prelude::*;
use knet::namespace::Net;
use knet::tests::{idle_work, Worker};
use knet::work::WorkQueue;

/// How many receives are posted, and their orders.
fn posted(end: &mut End) -> Result<(usize, Option<core::ops::RangeInclusive<u8>>)> {
    let qp = end.qp()?;
    Ok((qp.receive().posted(), qp.receive().orders()))
}

#[kunit_tests(rdma_queue_pair)]
mod suite {
    use super::*;

    #[test]
    fn a_posted_buffer_comes_back_with_its_completion_and_only_its_message() -> Result {
        let (mut near, mut far) = pair()?;
        let mut used = far.ledger.buffer(4)?;
        let start = used.as_ptr();
        assert!(used.append(12, copy(b"stale bytes.")));
        far.qp()?.post_receive(used)?;
        far.post_receives(1)?;
        assert!(far.qp()?.poll().is_none());
        assert_eq!(posted(&mut far)?, (2, Some(4..=RECEIVE)));

        near.send(b"a new one", 0)?;
        let message = far.received()?;
        assert_eq!(
            (message.as_ptr(), message.filled()),
            (start, &b"a new one"[..])
        );
        assert_eq!(posted(&mut far)?, (1, Some(RECEIVE..=RECEIVE)));
        assert_eq!(far.ledger.live(), 3);
        drop(message);
        far.qp()?.sweep();
        assert_eq!(far.ledger.live(), 2);
        Ok(())
    }

    #[test]
    fn a_received_buffer_outlives_its_connection() -> Result {
        let (mut near, mut far) = pair()?;
        far.post_receives(DEPTH)?;
        near.send(b"last words", 0)?;
        let message = far.received()?;
        drop(far.link);
        assert_eq!(
            (far.ledger.live(), message.filled()),
            (1, &b"last words"[..])
        );
        drop(message);
        assert!(far.ledger.is_settled());
        Ok(())
    }

    #[test]
    fn a_receive_beyond_the_depth_is_refused_and_freed() -> Result {
        let mut end = End::lone()?;
        assert_eq!(end.post_receives(DEPTH + 1), Err(ENOSPC));
        assert_eq!(end.qp()?.receive().posted(), DEPTH);
        assert_eq!(end.ledger.live(), 1 + DEPTH);
        Ok(())
    }

    #[test]
    fn an_error_completion_is_reported_and_hands_back_no_buffer() -> Result {
        let (mut near, mut far) = pair()?;
        let small = far.ledger.buffer(3)?;
        far.qp()?.post_receive(small)?;
        near.send(b"nine byte", 0)?;
        assert!(matches!(far.completion()?, Completion::Failed(1..)));
        assert_eq!(posted(&mut far)?, (1, Some(3..=3)));
        assert!(far.closes_cleanly() && near.closes_cleanly());
        Ok(())
    }

    #[test]
    fn each_completion_wakes_the_work() -> Result {
        static QUEUE: WorkQueue = WorkQueue::closed();
        let worker = Worker::new(&QUEUE)?;
        let (mut near, mut far) = pair_waking(worker.work.clone())?;
        far.post_receives(2)?;
        for text in [&b"first"[..], b"second"] {
            let runs = worker.runs_so_far();
            near.send(text, 0)?;
            worker.ended().reaches(runs + 1)?;
            assert_eq!(far.received()?.filled(), text);
        }
        Ok(())
    }

    #[test]
    fn a_regular_is_passed_the_interrupts_and_one_that_ignores_them_loses_nothing() -> Result {
        let (mut near, mut far) = pair()?;
        for (messages, is_regular) in [(4, false), (16, true)] {
            for number in 0..messages {
                far.post_receives(1)?;
                near.send(&[number], 0)?;
                assert_eq!((far.received()?.filled(), near.sent()?), (&[number][..], 0));
            }
            assert_eq!(far.qp()?.take_interrupt(), is_regular);
        }
        Ok(())
    }

    #[test]
    fn queue_pairs_share_completion_queues_and_each_gets_its_own_completions() -> Result {
        let mut pairs = KVec::new();
        // There are more than the lab's devices have vectors.
        for _ in 0..6 {
            pairs.push(pair()?, GFP_KERNEL)?;
        }
        for (number, (near, far)) in (0..).zip(pairs.iter_mut()) {
            far.post_receives(1)?;
            near.send(&[number], 0)?;
        }
        // SAFETY: The id is alive, and so is its queue pair.
        let cq = |end: &End| unsafe { (*(*end.link.id().as_ptr()).qp).recv_cq };
        let first = cq(&pairs[0].0);
        let ends = pairs.iter().flat_map(|(near, far)| [near, far]);
        assert!(ends.filter(|end| cq(end) == first).count() > 1);
        // Its completions are left behind, and must reach no other.
        drop(pairs.remove(0)?);
        for (number, (near, far)) in (1..).zip(pairs.iter_mut()) {
            assert_eq!(far.received()?.filled(), [number]);
            assert_eq!(near.sent()?, 0);
            assert!(near.qp()?.poll().is_none() && far.qp()?.poll().is_none());
        }
        Ok(())
    }

    #[test]
    fn a_message_can_be_polled_as_soon_as_the_disconnect_after_it_is_taken() -> Result {
        let (mut near, mut far) = pair()?;
        far.post_receives(1)?;
        near.send(b"last words", 0)?;
        near.sent()?;
        drop(near);
        far.expect(sys::RDMA_CM_EVENT_DISCONNECTED)?;
        assert!(matches!(far.qp()?.poll(), Some(Completion::Received(_))));
        Ok(())
    }

    #[test]
    fn a_queue_pair_needs_a_device_and_a_handshake_needs_a_queue_pair() -> Result {
        let mut link = Endpoint::new(CmId::new(&*Net::initial()?, idle_work()?)?);
        let mut end = End::lone()?;
        let refused = link.create_qp(DEPTHS, end.ledger.buffer(HEADERS)?).err();
        assert_eq!(refused, Some(EINVAL));
        assert_eq!(link.connect(&saying(&[])), Err(EINVAL));
        assert_eq!(link.accept(&saying(&[]), 0), Err(EINVAL));
        assert_eq!(end.allocate_resources(), Err(EINVAL));
        assert_eq!(end.ledger.live(), 1);
        Ok(())
    }

    #[test]
    fn too_little_room_for_headers_leaves_no_queue_pair_behind() -> Result {
        let mut end = End::routed(Listener::new(idle_work()?)?.address)?;
        let headers = end.ledger.buffer(HEADERS - 1)?;
        assert_eq!(end.link.create_qp(DEPTHS, headers).err(), Some(EINVAL));
        // SAFETY: The id is alive.
        assert!(unsafe { (*end.link.id().as_ptr()).qp }.is_null());
        assert_eq!(end.ledger.live(), 0);
        end.allocate_resources()
    }
}
