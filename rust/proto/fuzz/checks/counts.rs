// SPDX-License-Identifier: GPL-2.0

//! A resumable stream whose other end sends any counts, among writes and changes of link.

use super::private_data::{number, HELLO};
use super::DEEP;
use proto::cause::{Cause, Ending};
use proto::connection::{Connection, LinkEvent, LinkProtocol, StreamOptions};
use proto::dialect::Transmit;
use proto::time::Time;
use proto::wire::{Hello, Proposal, Side, Terms, Violation};

const NOW: Time = Time(0);
const FIN: u8 = 2;

/// The stream as the other end sees it.
#[derive(Default)]
struct Ledger {
    written: u64,
    /// The other end's last count, and whether it has sent its fin.
    count: u64,
    ended: bool,
    /// The count that would cover all that we have sent.
    sent: u64,
    link: LinkLedger,
}

#[derive(Default)]
struct LinkLedger {
    /// Where our next byte is from, once the link has had a count.
    offset: Option<u64>,
    sequence: u16,
    /// The data and control credits that the other end has yet to grant.
    owed: [u8; 2],
    in_flight: Vec<usize>,
}

fn link() -> LinkProtocol {
    let hello = Hello {
        resumable: true,
        control_credits: 100,
        ..HELLO
    };
    let ours = Proposal {
        native: Some(hello),
        beegfs: None,
    };
    LinkProtocol::new(
        NOW,
        Side::Acceptor,
        (&ours, &Terms::Native(hello)),
        0,
        false,
    )
    .unwrap()
}

/// Each two bytes are a message or a call.
pub fn check(input: &[u8]) -> bool {
    let options = StreamOptions {
        send_buffer: usize::MAX,
        send_buffer_grows: false,
        receive_buffer: None,
        low_water: 1,
        keepalive: None,
        user_timeout: None,
    };
    let mut stream = Connection::accept(NOW, options, link());
    stream.handle_link_event(NOW, LinkEvent::Established);
    let (mut ledger, mut messages) = (Ledger::default(), 0);
    for step in input.chunks_exact(2) {
        match step[0] % 8 {
            0..3 if !ledger.receive(&mut stream, step) => break,
            0..3 => messages += 1,
            3 | 4 if !stream.shut().1 => {
                ledger.written += u64::from(step[1]) + 1;
                stream.handle_write(NOW, usize::from(step[1]) + 1);
            }
            5 => (ledger.link.in_flight.drain(..))
                .for_each(|payload| stream.handle_completion(NOW, payload)),
            6 => {
                assert!(stream.handle_successor(link()).is_some());
                ledger.link = LinkLedger::default();
                ledger.link.owed[0] = 2;
            }
            7 => _ = stream.shutdown(false, true),
            _ => {}
        }
        ledger.transmit(&mut stream);
        assert!(stream.released() <= ledger.count.min(ledger.written));
        if let Some(ending) = stream.poll_ending() {
            assert_eq!((ending, ledger.count), (Ending::Clean, ledger.written + 2));
            break;
        }
    }
    messages >= DEEP && ledger.count > 0
}

impl Ledger {
    fn is_settled(&self) -> bool {
        self.ended && self.count > self.written
    }

    /// Makes a control message whose count is mostly right. Returns false if it ends the stream.
    fn receive(&mut self, stream: &mut Connection, step: &[u8]) -> bool {
        let near = u64::from(step[1] >> 2);
        let count = match step[1] & 3 {
            0 => self.count.wrapping_add(near),
            1 => (self.sent + 2).wrapping_sub(near),
            2 => self.sent,
            _ => self.count.wrapping_sub(near),
        };
        let was_settled = self.is_settled();
        self.ended |= step[0] & 8 != 0;
        let [data, control] = std::mem::take(&mut self.link.owed);
        let [low, high] = self.link.sequence.to_le_bytes();
        let flags = if step[0] & 8 != 0 { FIN } else { 0 };
        let header = [2, flags, data, control, 12, 0, low, high];
        self.link.sequence = self.link.sequence.wrapping_add(1);
        stream.handle_message(NOW, &[header, count.to_le_bytes()].concat());
        stream.handle_reposted();

        let may_settle = self.ended && self.sent > self.written;
        if !(self.count..=self.sent + u64::from(may_settle)).contains(&count) {
            let ending = match was_settled {
                true => Ending::Clean,
                false => Ending::Failed(Cause::Protocol(Violation::Count)),
            };
            assert_eq!(stream.poll_ending(), Some(ending));
            return false;
        }
        assert_eq!(stream.poll_ending(), None);
        self.count = count;
        if self.link.offset.is_none() {
            // What the first count leaves out has been lost, and counts as never sent.
            self.sent = count.min(self.written + 1);
            self.link.offset = Some(count.min(self.written));
        }
        true
    }

    fn transmit(&mut self, stream: &mut Connection) {
        loop {
            let (from, gatherable) = (stream.sent().posted, stream.sent().unsent().min(100));
            let Some(Transmit::Send {
                header, payload, ..
            }) = stream.poll_transmit(gatherable, 12..=12)
            else {
                return;
            };
            assert_eq!(Some(from), self.link.offset, "sent from the wrong place");
            let count = u64::from(self.ended) + u64::from(self.is_settled());
            assert_eq!(number(&header[8..]), count);
            let to = from + payload as u64;
            self.link.offset = Some(to);
            self.sent = self.sent.max(to + u64::from(header[1] & FIN != 0));
            self.link.owed[usize::from(payload == 0)] += 1;
            self.link.in_flight.push(payload);
        }
    }
}
