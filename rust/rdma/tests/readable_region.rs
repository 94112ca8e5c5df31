// SPDX-License-Identifier: GPL-2.0

//! What a readable region's key opens. A refused read ends its connection.

use super::ledger::{copy, peek};
use super::loopback::{pair, saying, End, Listener, DEPTHS, HEADERS};
use crate::{Completion, RemoteRegion};
use kernel::prelude::*;
use knet::tests::idle_work;

fn light(end: &mut End) -> Result<RemoteRegion> {
    let remote = end.qp()?.allocate_region()?;
    end.qp()?.register_region()?;
    matches!(end.completion()?, Completion::Registered)
        .then_some(remote)
        .ok_or(EPROTO)
}

#[track_caller]
fn can_read(end: &mut End, remote: RemoteRegion) -> Result<bool> {
    end.qp()?.begin_chain().read_region(remote)?;
    match end.completion()? {
        Completion::Read => Ok(true),
        Completion::Failed(_) => Ok(false),
        _ => Err(EPROTO),
    }
}

#[kunit_tests(rdma_readable_region)]
mod suite {
    use super::*;

    #[test]
    fn a_registered_region_reads_as_eight_zeros() -> Result {
        let mut listener = Listener::new(idle_work()?)?;
        let (mut near, (mut far, _)) = (listener.dial(&[])?, listener.request()?);
        // The first request's bytes land at the start of the headers.
        let mut headers = far.ledger.buffer(HEADERS)?;
        let start = headers.as_ptr();
        assert!(headers.append(9, copy(&[1; 9])));
        far.link.create_qp(DEPTHS, headers)?;
        far.link.accept(&saying(&[]), 0)?;
        near.expect(sys::RDMA_CM_EVENT_ESTABLISHED)?;
        far.expect(sys::RDMA_CM_EVENT_ESTABLISHED)?;
        assert!(can_read(&mut far, light(&mut near)?)?);
        // SAFETY: The connection still has the buffer.
        let landed = unsafe { peek(start) };
        assert_eq!(landed, [0, 0, 0, 0, 0, 0, 0, 0, 1]);
        Ok(())
    }

    #[test]
    fn a_region_cannot_be_read_until_it_is_registered() -> Result {
        let (mut near, mut far) = pair()?;
        assert!(!can_read(&mut near, far.qp()?.allocate_region()?)?);
        Ok(())
    }

    #[test]
    fn no_byte_beside_a_region_can_be_read() -> Result {
        for offset in [-1, 1] {
            let (mut near, mut far) = pair()?;
            let mut remote = light(&mut far)?;
            assert!(can_read(&mut near, remote)?);
            remote.address = remote.address.wrapping_add_signed(offset);
            assert!(!can_read(&mut near, remote)?);
        }
        Ok(())
    }

    #[test]
    fn another_connection_cannot_read_a_region() -> Result {
        let ((mut near, mut far), (mut stranger, _its_far)) = (pair()?, pair()?);
        let remote = light(&mut far)?;
        assert!(!can_read(&mut stranger, remote)?);
        assert!(can_read(&mut near, remote)?);
        Ok(())
    }

    #[test]
    fn the_address_of_a_region_gives_away_no_pointer() -> Result {
        let address = End::lone()?.qp()?.allocate_region()?.address;
        assert_eq!(
            address >> kernel::page::PAGE_SHIFT,
            1 << 32 >> kernel::page::PAGE_SHIFT
        );
        Ok(())
    }

    #[test]
    fn a_region_can_be_discarded_only_until_it_is_registered() -> Result {
        let (mut near, mut far) = pair()?;
        far.qp()?.allocate_region()?;
        far.qp()?.discard_region();
        assert_eq!(far.qp()?.register_region(), Err(EINVAL));
        let remote = light(&mut far)?;
        far.qp()?.discard_region();
        assert_eq!(far.qp()?.allocate_region().err(), Some(EEXIST));
        assert!(can_read(&mut near, remote)?);
        Ok(())
    }
}
