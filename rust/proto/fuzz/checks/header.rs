// SPDX-License-Identifier: GPL-2.0

//! The header of a native message.

use proto::wire::Header;

pub(super) fn is_well_formed(message: &[u8]) -> bool {
    matches!(
        message,
        [1, 0..=7, _, _, 12..=24, _, _, _, _, ..] | [2, 0..=7, _, _, 12..=24, _, _, _]
    )
}

pub fn check(message: &[u8]) -> bool {
    // A count is any eight bytes between the header and the payload.
    let counted = Header::decode_on(message, Header::COUNTED_LEN, false).ok();
    let uncounted = message
        .get(16..)
        .map(|payload| [&message[..8], payload].concat());
    assert_eq!(
        counted,
        uncounted.and_then(|rest| Header::decode(&rest).ok())
    );

    let decoded = Header::decode(message);
    assert_eq!(decoded.is_ok(), is_well_formed(message));
    let Ok(header) = decoded else { return false };

    let flags = [header.flags.ping, header.flags.fin, header.flags.reset];
    assert_eq!(flags, [1, 2, 4].map(|bit| message[1] & bit != 0));
    assert_eq!(header.data, message[0] == 1);
    let numbers = [header.data_credits, header.control_credits, header.order];
    assert_eq!(numbers, message[2..5]);
    assert_eq!(header.sequence.to_le_bytes(), message[6..8]);

    let mut canonical = message[..Header::LEN].to_vec();
    canonical[5] &= 1;
    assert_eq!(header.encode(), *canonical);
    true
}
