// SPDX-License-Identifier: GPL-2.0

//! The events and the requests of an id.

use super::loopback::{saying, End, Listener, TIMEOUT_MS};
use crate::{CmEvent, CmId};
use kernel::prelude::*;
use knet::namespace::Net;
use knet::tests::{idle_work, settle, Worker};
use knet::work::WorkQueue;

/// An id that has been told of `events`, and has taken none.
fn told(events: &[(u32, i32)]) -> Result<CmId> {
    let id = CmId::new(&*Net::initial()?, idle_work()?)?;
    for (kind, status) in events {
        id.events().note(CmEvent::new(*kind, *status));
    }
    Ok(id)
}

fn next(id: &mut CmId) -> Option<(u32, i32)> {
    id.event().map(|event| (event.kind, event.status))
}

#[kunit_tests(rdma_cm)]
mod suite {
    use super::*;

    #[test]
    fn a_handshake_raises_its_events_in_order_with_their_private_data() -> Result {
        let mut listener = Listener::new(idle_work()?)?;
        let mut near = listener.dial(&[0xa5; 56])?;
        let (mut far, request) = listener.request()?;
        assert_eq!(request.data(), [0xa5; 56]);
        assert_eq!(far.link.id().local(), Some(listener.address));
        assert!(near.link.event().is_none());
        far.allocate_resources()?;
        far.link.accept(&saying(&[0x5a; 100]), 0)?;
        let reply = near.expect(sys::RDMA_CM_EVENT_ESTABLISHED)?;
        assert_eq!(reply.data()[..100], [0x5a; 100]);
        assert!(reply.time > request.time);
        assert_eq!(far.link.id().remote(), near.link.id().local());
        far.expect(sys::RDMA_CM_EVENT_ESTABLISHED)?;
        drop(near);
        far.expect(sys::RDMA_CM_EVENT_DISCONNECTED).map(drop)
    }

    #[test]
    fn addresses_are_hidden_until_their_event_is_taken() -> Result {
        let address = Listener::new(idle_work()?)?.address;
        let mut end = End::resolving(address)?;
        settle();
        let id = end.link.id();
        assert!(id.local().is_none() && id.remote().is_none() && id.device().is_none());
        assert_eq!(end.allocate_resources(), Err(EINVAL));
        end.expect(sys::RDMA_CM_EVENT_ADDR_RESOLVED)?;
        assert_eq!(end.link.id().remote(), Some(address));
        end.link.resolve_route(TIMEOUT_MS)
    }

    #[test]
    fn the_first_ending_wins_and_follows_the_progress() -> Result {
        let established = (sys::RDMA_CM_EVENT_ESTABLISHED, 0);
        let moved = (sys::RDMA_CM_EVENT_UNREACHABLE, ETIMEDOUT.to_errno());
        let closed = (sys::RDMA_CM_EVENT_DISCONNECTED, 0);
        for events in [[established, moved, closed], [moved, closed, established]] {
            let mut id = told(&events)?;
            let taken = [next(&mut id), next(&mut id), next(&mut id)];
            assert_eq!(taken, [Some(established), Some(moved), None]);
        }
        Ok(())
    }

    #[test]
    fn a_step_with_an_error_is_an_ending() -> Result {
        let failed = (sys::RDMA_CM_EVENT_ESTABLISHED, EIO.to_errno());
        let mut id = told(&[failed, (sys::RDMA_CM_EVENT_DISCONNECTED, 0)])?;
        assert_eq!([next(&mut id), next(&mut id)], [Some(failed), None]);
        Ok(())
    }

    #[test]
    fn a_dropped_request_is_rejected() -> Result {
        let mut listener = Listener::new(idle_work()?)?;
        let mut near = listener.dial(&[])?;
        drop(listener.request()?);
        near.expect(sys::RDMA_CM_EVENT_REJECTED).map(drop)
    }

    #[test]
    fn a_rejection_carries_its_private_data() -> Result {
        let mut listener = Listener::new(idle_work()?)?;
        let (mut near, (mut far, _)) = (listener.dial(&[])?, listener.request()?);
        far.link.reject(b"not today");
        let rejection = near.expect(sys::RDMA_CM_EVENT_REJECTED)?;
        assert!(rejection.data().starts_with(b"not today"));
        Ok(())
    }

    #[test]
    fn a_port_with_no_listener_rejects() -> Result {
        let mut end = End::routed(Listener::new(idle_work()?)?.address)?;
        end.allocate_resources()?;
        end.link.connect(&saying(&[]))?;
        end.expect(sys::RDMA_CM_EVENT_REJECTED).map(drop)
    }

    #[test]
    fn requests_wait_in_order_and_are_rejected_with_their_listener() -> Result {
        static QUEUE: WorkQueue = WorkQueue::closed();
        let worker = Worker::new(&QUEUE)?;
        let mut listener = Listener::new(worker.work.clone())?;
        let _first = listener.dial(b"first")?;
        worker.ended().reaches(1)?;
        let mut second = listener.dial(b"second")?;
        worker.ended().reaches(2)?;
        assert!(listener.request()?.1.data().starts_with(b"first"));
        assert!(second.link.event().is_none());
        drop(listener);
        second.expect(sys::RDMA_CM_EVENT_REJECTED).map(drop)
    }

    #[test]
    fn events_wake_the_work_that_the_id_was_handed_to() -> Result {
        static QUEUE: WorkQueue = WorkQueue::closed();
        let worker = Worker::new(&QUEUE)?;
        let mut listener = Listener::new(idle_work()?)?;
        listener.id.hand_to(worker.work.clone());
        let _near = listener.dial(&[])?;
        worker.ended().reaches(1)?;
        assert!(listener.id.request().is_some());
        Ok(())
    }
}
