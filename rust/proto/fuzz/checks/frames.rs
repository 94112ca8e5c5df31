// SPDX-License-Identifier: GPL-2.0

//! The frames of a carried connection's link, in bytes that are cut anywhere into messages.

use super::private_data::number;
use proto::carry::{Endpoints, Frame, FrameReader, Piece};

const SYN: u8 = 2;
const RST: u8 = 4;

/// What a frame's bytes must give.
#[derive(Debug, PartialEq)]
enum Reading {
    Segment {
        mss: u16,
        /// The type of service and the time to live.
        ip: [u8; 2],
        tcp: Vec<u8>,
        payload: Vec<u8>,
    },
    Reset,
    Fault,
}

/// The first byte chooses the size of the messages.
pub fn check(input: &[u8]) -> bool {
    let Some((&size, rest)) = input.split_first() else {
        return false;
    };
    // Zeros then make the shortest segment.
    let mut bytes = rest.to_vec();
    for (offset, usual) in [(0, 1), (20, 5 << 4)] {
        (bytes.iter_mut().skip(offset).step_by(28)).for_each(|byte| *byte ^= usual);
    }
    let readings = read(&bytes, usize::from(size) + 1);
    assert_eq!(readings, expect(&bytes));
    matches!(readings[..], [Reading::Segment { .. }, _, ..])
}

fn read(bytes: &[u8], message_len: usize) -> Vec<Reading> {
    let ends = Endpoints {
        local: ([192, 0, 2, 1], 0x0304).into(),
        remote: ([192, 0, 2, 2], 0x0102).into(),
    };
    let (mut reader, mut readings) = (FrameReader::default(), Vec::new());
    for mut message in bytes.chunks(message_len) {
        while let Some(piece) = reader.next(&mut message).transpose() {
            match (piece, readings.last_mut()) {
                (Ok(Piece::Frame(Frame::Segment(head))), _) => {
                    readings.push(head.with_headers(&ends, |ip, tcp| {
                        let total = u16::from_be_bytes([ip[2], ip[3]]);
                        assert_eq!(usize::from(total), 20 + tcp.len() + head.payload);
                        Reading::Segment {
                            mss: head.mss,
                            ip: [ip[1], ip[8]],
                            tcp: tcp.to_vec(),
                            payload: Vec::new(),
                        }
                    }));
                }
                (Ok(Piece::Payload(more)), Some(Reading::Segment { payload, .. })) => {
                    payload.extend(more);
                }
                (Ok(Piece::Payload(_)), _) => panic!("a payload with no segment"),
                (Ok(Piece::Frame(Frame::Reset)), _) => readings.push(Reading::Reset),
                (Err(_), _) => {
                    readings.push(Reading::Fault);
                    return readings;
                }
            }
        }
        assert!(message.is_empty(), "bytes were left");
    }
    readings
}

fn expect(mut bytes: &[u8]) -> Vec<Reading> {
    std::iter::from_fn(|| {
        let (reading, rest) = first_frame(bytes)?;
        bytes = rest;
        Some(reading)
    })
    .collect()
}

/// There is none until all of its head has come. Nothing follows a fault.
fn first_frame(bytes: &[u8]) -> Option<(Reading, &[u8])> {
    let (prefix, rest) = bytes.split_at_checked(8)?;
    let tcp_len = match prefix[0] {
        1 => usize::from(rest.get(..20)?[12] >> 4) * 4,
        2 => return Some((Reading::Reset, rest)),
        _ => 0,
    };
    let (tcp, rest) = rest.split_at_checked(tcp_len)?;
    let (len, mss) = (number(&prefix[4..6]) as usize, number(&prefix[6..]) as u16);
    if tcp_len < 20 || len > 65_455 || (1..8).contains(&mss) || tcp[13] & (SYN | RST) == SYN {
        return Some((Reading::Fault, &[]));
    }
    let (payload, rest) = rest.split_at(len.min(rest.len()));
    let segment = Reading::Segment {
        mss,
        ip: [prefix[2], prefix[3]],
        // The ports are the connection's own, whatever the frame says.
        tcp: [&[1, 2, 3, 4], &tcp[4..]].concat(),
        payload: payload.to_vec(),
    };
    Some((segment, rest))
}
