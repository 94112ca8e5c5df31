// SPDX-License-Identifier: GPL-2.0

//! At whatever stage a connection is dropped, it frees each of its buffers once, and
//! only when the queue pair has gone.

use super::loopback::{pair, saying, End, Listener, DEPTH};
use kernel::prelude::*;
use knet::tests::idle_work;

/// Gives it a buffer of each kind: headers, receives, a filled chunk and a spare one.
fn load(end: &mut End) -> Result {
    end.post_receives(DEPTH)?;
    end.supply(&[3, 3])?;
    end.write(b"abcdef")?;
    end.qp()?.allocate_region()?;
    (end.ledger.live() == DEPTH + 3).then_some(()).ok_or(EFAULT)
}

#[kunit_tests(rdma_teardown)]
mod suite {
    use super::*;

    #[test]
    fn an_end_that_never_connected_closes_cleanly() -> Result {
        let mut end = End::lone()?;
        load(&mut end)?;
        assert!(end.closes_cleanly());
        Ok(())
    }

    /// On iWARP the drop waits until the request times out.
    #[test]
    fn an_end_whose_request_is_out_closes_cleanly() -> Result {
        let mut listener = Listener::new(idle_work()?)?;
        let (mut near, (mut far, _)) = (listener.dial(&[])?, listener.request()?);
        far.allocate_resources()?;
        load(&mut near).and(load(&mut far))?;
        assert!(near.closes_cleanly() && far.closes_cleanly());
        Ok(())
    }

    #[test]
    fn an_end_that_has_just_replied_closes_cleanly() -> Result {
        let mut listener = Listener::new(idle_work()?)?;
        let (mut near, (mut far, _)) = (listener.dial(&[])?, listener.request()?);
        far.allocate_resources()?;
        load(&mut near).and(load(&mut far))?;
        far.link.accept(&saying(&[]), 0)?;
        assert!(far.closes_cleanly() && near.closes_cleanly());
        Ok(())
    }

    #[test]
    fn an_established_end_closes_cleanly_and_then_the_other() -> Result {
        let (mut near, mut far) = pair()?;
        load(&mut near).and(load(&mut far))?;
        assert!(far.closes_cleanly());
        near.expect(sys::RDMA_CM_EVENT_DISCONNECTED)?;
        assert_eq!(near.ledger.live(), DEPTH + 3);
        assert!(near.closes_cleanly());
        Ok(())
    }

    #[test]
    fn ends_with_completions_that_were_never_taken_close_cleanly() -> Result {
        let (mut near, mut far) = pair()?;
        load(&mut near).and(load(&mut far))?;
        for end in [&mut near, &mut far] {
            end.qp()?.register_region()?;
            (1..DEPTH).try_for_each(|_| end.send(b"header", 2))?;
        }
        assert!(near.closes_cleanly() && far.closes_cleanly());
        Ok(())
    }

    /// With no receive at the other end, RoCE sends it again for ever.
    #[test]
    fn an_end_whose_send_cannot_arrive_closes_cleanly() -> Result {
        let (mut near, _far) = pair()?;
        load(&mut near)?;
        near.send(b"header", 6)?;
        knet::tests::settle();
        assert_eq!(near.ledger.live(), DEPTH + 3);
        assert!(near.closes_cleanly());
        Ok(())
    }
}
