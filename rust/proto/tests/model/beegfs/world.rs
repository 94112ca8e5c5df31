// SPDX-License-Identifier: GPL-2.0

//! A conversation of any length between two ends.
//!
//! The link keeps messages in order, so the stream is right as long as each is
//! taken for what it was meant as. No byte need be counted, and the states are finite.

use super::end::{End, Message, Mishap, LONGEST};
use crate::explore::{Claim, World};
use proto::dialect::{beegfs::BeegfsFlow, Flow};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Step {
    Deliver,
    Acknowledge,
    Transfer,
    Take,
    Read,
    Write(u8),
    Ping,
    Close,
}

#[derive(Clone, Debug, PartialEq, Hash)]
pub struct Conversation {
    pub ends: [End; 2],
    /// The callers write only when all that the other wrote has been read.
    pub polite: bool,
    /// Who wrote last, and how many messages of that turn have arrived, up to N + 1.
    pub turn: (usize, u8),
    /// A write has been taken while the other end's data was on its way.
    pub crossed: bool,
    pub mishap: Option<Mishap>,
}

impl Conversation {
    pub fn new(ends: [End; 2], polite: bool) -> Self {
        Self {
            ends,
            polite,
            turn: (0, 0),
            crossed: false,
            mishap: None,
        }
    }

    /// Whether all that `writer` wrote has been read.
    pub fn is_read(&self, writer: usize) -> bool {
        let (from, to) = (&self.ends[writer], &self.ends[1 - writer]);
        let control = |message: &Message| message.control;
        from.unsent == 0 && to.unread == 0 && from.wire.iter().chain(&to.arrived).all(control)
    }

    /// What happens without a further write. Readers may be slow, but they read.
    fn progress(&self, side: usize) -> impl Iterator<Item = Step> {
        let end = &self.ends[side];
        let ours = end.flow().is_some();
        // Out of turn, a message may have to wait for a receive.
        let received = self.ends[1 - side].receives > 0 || !self.crossed;
        // BeeGFS's caller cannot read while its write is blocked.
        let looking = end.unsent == 0 || end.may_send() == 0;
        let steps = [
            (Step::Deliver, !end.wire.is_empty() && received),
            (Step::Acknowledge, end.acks > 0),
            (Step::Transfer, ours && !end.arrived.is_empty()),
            (Step::Take, end.can_take() && looking),
            (Step::Read, end.unread > 0),
        ];
        (steps.into_iter()).filter_map(|(step, possible)| possible.then_some(step))
    }

    pub fn is_stuck(&self) -> bool {
        let at_rest = (0..2).all(|side| self.progress(side).next().is_none());
        self.mishap.is_none() && at_rest && !(self.is_read(0) && self.is_read(1))
    }

    fn happen(&mut self, side: usize, step: Step) -> Result<(), Mishap> {
        let in_turn = self.is_read(1 - side);
        let [first, second] = &mut self.ends;
        let (end, other) = match side {
            0 => (first, second),
            _ => (second, first),
        };
        match step {
            Step::Deliver => {
                let message = end.wire.remove(0);
                other.receives = other.receives.checked_sub(1).ok_or(Mishap::NoReceive)?;
                other.arrived.push(message);
                end.acks += 1;
                if self.polite && !message.control {
                    self.turn.1 = (self.turn.1 + 1).min(end.buffers + 1);
                }
                Ok(())
            }
            Step::Acknowledge => {
                end.acks -= 1;
                end.transfer()
            }
            Step::Transfer => end.transfer(),
            Step::Take => end.take(),
            Step::Read => end.read(),
            // The caller gets EBUSY.
            Step::Write(_) if end.flow().is_some_and(|flow| !flow.may_write()) => Ok(()),
            Step::Write(len) => {
                if self.polite && self.turn.0 != side {
                    self.turn = (side, 0);
                }
                // Our end can always see what it has not read.
                self.crossed |= !in_turn && (end.unread == 0 || end.flow().is_none());
                end.unsent += len;
                end.transfer()
            }
            Step::Ping => end.update_flow_control(BeegfsFlow::ping),
            Step::Close => {
                end.closed = true;
                end.update_flow_control(BeegfsFlow::finish)
            }
        }
    }
}

impl World for Conversation {
    type Step = (usize, Step);

    fn steps(&self, steps: &mut Vec<Self::Step>) {
        if self.mishap.is_some() {
            return;
        }
        let open = !self.ends.iter().any(|end| end.closed);
        for (side, end) in self.ends.iter().enumerate() {
            let mut add = |step| steps.push((side, step));
            self.progress(side).for_each(&mut add);
            let ours = end.flow().is_some();
            if open && (!self.polite || self.is_read(1 - side)) {
                // We queue what is written; BeeGFS blocks until it is posted.
                let room = match ours {
                    true => LONGEST + 1 - end.unsent,
                    false => LONGEST * u8::from(end.unsent == 0),
                };
                (1..=room.min(LONGEST)).map(Step::Write).for_each(&mut add);
            }
            if open && self.polite && side == 0 {
                if self.is_read(1) {
                    add(Step::Close);
                }
                // A heartbeat touches no counter, so one N is enough.
                if end.buffers == 3 {
                    add(Step::Ping);
                }
            }
        }
    }

    fn take(&mut self, (side, step): Self::Step) {
        self.mishap = self.happen(side, step).err();
    }

    fn rules() -> Vec<Claim<Self>> {
        vec![
            Claim::always("in turn, data and control are told apart", |_, w: &Self| {
                w.crossed || !matches!(w.mishap, Some(Mishap::Mistaken(_) | Mishap::LongControl))
            }),
            Claim::always("in turn, the link does not fail", |_, w: &Self| {
                w.crossed || !matches!(w.mishap, Some(Mishap::Detected(_)))
            }),
            Claim::always("in turn, credits do not overrun", |_, w: &Self| {
                w.mishap != Some(Mishap::NoReceive)
            }),
            Claim::always("in turn, credits do not deadlock", |_, w: &Self| {
                w.crossed || !w.is_stuck()
            }),
            Claim::always("nothing is sent over unread data", |_, w: &Self| {
                w.mishap != Some(Mishap::SentOverUnread)
            }),
            Claim::always(
                "a write is refused just while data is unread",
                |_, w: &Self| {
                    let right = |end: &End| {
                        end.flow()
                            .is_none_or(|flow| flow.may_write() == (end.unread == 0))
                    };
                    w.mishap.is_some() || w.ends.iter().all(right)
                },
            ),
            Claim::always("no data is taken while ours waits", |_, w: &Self| {
                let quiet = |end: &End| end.flow().is_none() || end.unread == 0 || end.unsent == 0;
                w.ends.iter().all(quiet)
            }),
            Claim::always(
                "only a single byte can be mistaken",
                |_, w: &Self| !matches!(w.mishap, Some(Mishap::Mistaken(message)) if message.len > 1),
            ),
            Claim::always("a close ends the link once all is posted", |_, w: &Self| {
                let end = &w.ends[0];
                let (is_done, over) = (
                    end.flow().is_some_and(BeegfsFlow::finished),
                    end.closed && end.unsent == 0,
                );
                is_done == over || (over && !end.can_post())
            }),
        ]
    }
}
