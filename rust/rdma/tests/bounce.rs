// SPDX-License-Identifier: GPL-2.0

//! With bounce buffers, a soft device sees memory only as hardware is bound to.

#[cfg(bounce)]
#[kernel::prelude::kunit_tests(rdma_bounce)]
mod suite {
    use crate::dma::Mapping;
    use crate::tests::ledger::{copy, peek};
    use crate::tests::loopback::{pair_waking, End};
    use kernel::prelude::*;
    use knet::tests::Worker;
    use knet::work::WorkQueue;

    #[test]
    fn a_write_after_mapping_does_not_reach_the_device() -> Result {
        let end = End::lone()?;
        let device = end.link.id().device().ok_or(ENODEV)?;
        let mut buffer = end.ledger.buffer(3)?;
        assert!(buffer.append(6, copy(b"before")));
        let start = buffer.as_ptr();
        // SAFETY: The buffer and the device outlive the mapping. The write that is
        // forbidden goes to other memory than the device's, which a soft device names
        // by its pointer.
        let seen = unsafe {
            let mapping = Mapping::new(device.as_ptr(), start, 6, sys::DMA_TO_DEVICE)?;
            start.copy_from(b"after!".as_ptr(), 6);
            peek(mapping.range().address as *const u8)
        };
        assert_eq!((&seen, buffer.filled()), (b"before", &b"after!"[..]));
        Ok(())
    }

    #[test]
    fn received_bytes_appear_only_when_the_completion_is_taken() -> Result {
        static QUEUE: WorkQueue = WorkQueue::closed();
        let worker = Worker::new(&QUEUE)?;
        let (mut near, mut far) = pair_waking(worker.work.clone())?;
        let buffer = far.ledger.buffer(3)?;
        let (start, runs) = (buffer.as_ptr(), worker.runs_so_far());
        far.qp()?.post_receive(buffer)?;
        near.send(b"news", 0)?;
        worker.ended().reaches(runs + 1)?;
        // SAFETY: The connection has the buffer.
        let early = unsafe { peek(start) };
        assert_eq!(early, [0; 8]);
        let message = far.received()?;
        // SAFETY: It is the buffer of `message`.
        let late = unsafe { peek(start) };
        assert_eq!((message.filled(), &late), (&b"news"[..], b"news\0\0\0\0"));
        Ok(())
    }
}
