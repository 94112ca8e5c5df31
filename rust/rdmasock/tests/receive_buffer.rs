// SPDX-License-Identifier: GPL-2.0

//! Bytes that wait for their reader, and the buffers that hold them.

use super::memory;
use crate::memory::{ChargedBuffer, SocketMemory};
use crate::stream::ReceiveBuffer;
use kernel::prelude::*;
use kernel::sync::Arc;
use proto::dialect::Profile;
use proto::wire::{Offer, Terms};
use rdma::Urgency;

/// Each message starts with a header of two bytes.
const HEADER_LEN: usize = 2;
const NEVER_MERGE: usize = usize::MAX;

fn receive_buffer(data_messages: usize, merge_from: usize) -> Result<ReceiveBuffer> {
    ReceiveBuffer::new(&Profile {
        data_messages,
        merge_from,
        header_len: HEADER_LEN,
        ..Terms::Beegfs(Offer::default()).profile()
    })
}

/// A buffer of eight bytes that starts with `bytes`.
fn message(memory: &Arc<SocketMemory>, bytes: &[u8]) -> Result<ChargedBuffer> {
    let mut buffer = memory.buffer(3, -1, Urgency::Needed)?;
    let fill = |room: &mut [u8]| {
        room.copy_from_slice(bytes);
        true
    };
    buffer
        .append(bytes.len(), fill)
        .then_some(buffer)
        .ok_or(ENOSPC)
}

#[kunit_tests(rdmasock_receive_buffer)]
mod suite {
    use super::*;

    #[test]
    fn a_peek_skips_headers_and_what_has_been_read() -> Result {
        let (memory, mut received) = (memory()?, receive_buffer(2, NEVER_MERGE)?);
        received.push(message(&memory, b"1:abc")?, || None)?;
        received.push(message(&memory, b"2:de")?, || None)?;
        received.consume(1);
        let expected: [&[u8]; 6] = [b"bc", b"c", b"de", b"e", b"", b""];
        assert!((0..6).map(|skip| received.peek(skip)).eq(expected));
        Ok(())
    }

    #[test]
    fn a_buffer_comes_back_with_its_last_byte() -> Result {
        let (memory, mut received) = (memory()?, receive_buffer(2, NEVER_MERGE)?);
        for bytes in [b"1:abc", b"2:def"] {
            assert!(received.push(message(&memory, bytes)?, || None)?.is_none());
        }
        assert!(received.consume(2).is_none() && received.is_full());
        assert!(received
            .consume(9)
            .is_some_and(|message| message.buffer.filled() == b"1:abc"));
        assert_eq!(
            (received.peek(0), received.peek(3)),
            (&b"def"[..], &b""[..])
        );
        assert!(!received.is_full());
        Ok(())
    }

    #[test]
    fn in_a_crowd_a_payload_that_fits_joins_the_last_and_frees_its_buffer() -> Result {
        let (memory, mut received) = (memory()?, receive_buffer(4, 2)?);
        let mut merged = |bytes| {
            received
                .push(message(&memory, bytes)?, || None)
                .map(|spare| spare.is_some())
        };
        assert!(!merged(b"1:a")? && !merged(b"2:bc")?);
        assert!(merged(b"3:def")? && !merged(b"4:gh")?);
        let expected: [&[u8]; 3] = [b"a", b"bcdef", b"gh"];
        assert_eq!([0, 1, 6].map(|skip| received.peek(skip)), expected);
        assert_eq!((received.peek(8).len(), memory.used()), (0, 3 * 8));
        Ok(())
    }

    #[test]
    fn in_a_crowd_a_full_message_moves_to_a_larger_buffer_for_the_next_to_join() -> Result {
        let (memory, mut received) = (memory()?, receive_buffer(3, 1)?);
        let larger = || memory.buffer(4, -1, Urgency::Needed).ok();
        for (bytes, freed) in [
            (b"1:abcdef", false),
            (b"2:ghijkl", false),
            (b"3:mnopqr", true),
        ] {
            assert_eq!(
                received.push(message(&memory, bytes)?, larger)?.is_some(),
                freed
            );
        }
        assert_eq!(
            (received.peek(6), memory.used()),
            (&b"ghijklmnopqr"[..], 8 + 16)
        );
        Ok(())
    }

    #[test]
    fn a_message_with_no_room_is_not_kept() -> Result {
        let (memory, mut received) = (memory()?, receive_buffer(1, NEVER_MERGE)?);
        received.push(message(&memory, b"1:abc")?, || None)?;
        let refused = received.push(message(&memory, b"2:def")?, || None);
        assert_eq!(refused.err(), Some(ENOSPC));
        assert_eq!((received.peek(0), memory.used()), (&b"abc"[..], 8));
        drop(received);
        assert_eq!(memory.used(), 0);
        Ok(())
    }
}
