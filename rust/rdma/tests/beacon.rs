// SPDX-License-Identifier: GPL-2.0

//! What a beacon's key opens. A refused read ends its connection.

use super::ledger::{copy, peek};
use super::loopback::{pair, saying, End, Listener, DEPTHS, HEADERS};
use crate::{Completion, Remote};
use kernel::prelude::*;
use knet::tests::idle_task;

fn light(end: &mut End) -> Result<Remote> {
    let remote = end.qp()?.make_beacon()?;
    end.qp()?.light_beacon()?;
    matches!(end.completion()?, Completion::Lit)
        .then_some(remote)
        .ok_or(EPROTO)
}

#[track_caller]
fn can_read(end: &mut End, remote: Remote) -> Result<bool> {
    end.qp()?.begin_chain().read_beacon(remote)?;
    match end.completion()? {
        Completion::Read => Ok(true),
        Completion::Failed(_) => Ok(false),
        _ => Err(EPROTO),
    }
}

#[kunit_tests(rdma_beacon)]
mod suite {
    use super::*;

    #[test]
    fn a_lit_beacon_reads_as_eight_zeros() -> Result {
        let mut listener = Listener::new(idle_task()?)?;
        let (mut near, (mut far, _)) = (listener.dial(&[])?, listener.request()?);
        // The first request's bytes land at the start of the headers.
        let mut headers = far.ledger.buffer(HEADERS)?;
        let start = headers.as_ptr();
        assert!(headers.append(9, copy(&[1; 9])));
        far.link.create_qp(DEPTHS, headers)?;
        far.link.accept(&saying(&[]))?;
        near.expect(sys::RDMA_CM_EVENT_ESTABLISHED)?;
        far.expect(sys::RDMA_CM_EVENT_ESTABLISHED)?;
        assert!(can_read(&mut far, light(&mut near)?)?);
        // SAFETY: The connection still has the buffer.
        let landed = unsafe { peek(start) };
        assert_eq!(landed, [0, 0, 0, 0, 0, 0, 0, 0, 1]);
        Ok(())
    }

    #[test]
    fn a_beacon_cannot_be_read_until_it_is_lit() -> Result {
        let (mut near, mut far) = pair()?;
        assert!(!can_read(&mut near, far.qp()?.make_beacon()?)?);
        Ok(())
    }

    #[test]
    fn no_byte_beside_a_beacon_can_be_read() -> Result {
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
    fn another_connection_cannot_read_a_beacon() -> Result {
        let ((mut near, mut far), (mut stranger, _its_far)) = (pair()?, pair()?);
        let remote = light(&mut far)?;
        assert!(!can_read(&mut stranger, remote)?);
        assert!(can_read(&mut near, remote)?);
        Ok(())
    }

    #[test]
    fn the_address_of_a_beacon_gives_away_no_pointer() -> Result {
        let address = End::lone()?.qp()?.make_beacon()?.address;
        assert_eq!(
            address >> kernel::page::PAGE_SHIFT,
            1 << 32 >> kernel::page::PAGE_SHIFT
        );
        Ok(())
    }

    #[test]
    fn a_beacon_can_be_discarded_only_until_it_is_lit() -> Result {
        let (mut near, mut far) = pair()?;
        far.qp()?.make_beacon()?;
        far.qp()?.discard_beacon();
        assert_eq!(far.qp()?.light_beacon(), Err(EINVAL));
        let remote = light(&mut far)?;
        far.qp()?.discard_beacon();
        assert_eq!(far.qp()?.make_beacon().err(), Some(EEXIST));
        assert!(can_read(&mut near, remote)?);
        Ok(())
    }
}
