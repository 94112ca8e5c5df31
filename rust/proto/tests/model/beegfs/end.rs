// SPDX-License-Identifier: GPL-2.0

//! One end of a BeeGFS link: ours, or BeeGFS's own as its flow control is described.

use proto::dialect::beegfs::{Arrival, BeegfsFlow, Post};
use proto::dialect::Backlog;
use proto::dialect::Flow;
use proto::wire::{Sizes, Violation};

/// The longest message. One byte can be taken for a control message, and two cannot.
pub const LONGEST: u8 = 2;

#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub struct Message {
    pub len: u8,
    /// What its sender meant. The wire does not carry this.
    pub control: bool,
}

const CONTROL: Message = Message {
    len: proto::dialect::beegfs::CONTROL.len() as u8,
    control: true,
};

/// What ends a run.
#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub enum Mishap {
    /// Our end fails the link.
    Detected(Violation),
    /// BeeGFS's end does.
    LongControl,
    /// A message was taken for the other kind.
    Mistaken(Message),
    NoReceive,
    SentOverUnread,
}

#[derive(Clone, Debug, PartialEq, Hash)]
pub enum Counters {
    Ours(BeegfsFlow),
    Theirs { may_send: u8, until_control: u8 },
}

#[derive(Clone, Debug, PartialEq, Hash)]
pub struct End {
    pub counters: Counters,
    /// N, which is also the depth of the send queue.
    pub buffers: u8,
    pub receives: u8,
    pub unsent: u8,
    /// Sends that have not arrived.
    pub wire: Vec<Message>,
    /// Work requests whose acknowledgement is on its way.
    pub acks: u8,
    /// Completed receives that nothing has looked at.
    pub arrived: Vec<Message>,
    /// Data messages that are known as such, and not read to their end.
    pub unread: u8,
    pub closed: bool,
}

impl End {
    pub fn ours(buffers: u8) -> Self {
        let sizes = Sizes::default().with(Some(buffers.into()), None).unwrap();
        Self {
            counters: Counters::Ours(BeegfsFlow::new(sizes)),
            ..Self::theirs(buffers)
        }
    }

    pub fn theirs(buffers: u8) -> Self {
        Self {
            counters: Counters::Theirs {
                may_send: buffers - 1,
                until_control: buffers - 1,
            },
            buffers,
            receives: buffers,
            unsent: 0,
            wire: Vec::new(),
            acks: 0,
            arrived: Vec::new(),
            unread: 0,
            closed: false,
        }
    }

    pub fn flow(&self) -> Option<&BeegfsFlow> {
        match &self.counters {
            Counters::Ours(flow) => Some(flow),
            Counters::Theirs { .. } => None,
        }
    }

    pub fn can_post(&self) -> bool {
        self.wire.len() as u8 + self.acks < self.buffers
    }

    pub fn may_send(&self) -> u32 {
        match &self.counters {
            Counters::Ours(flow) => flow.credits().0,
            Counters::Theirs { may_send, .. } => (*may_send).into(),
        }
    }

    pub fn update_flow_control(&mut self, update: fn(&mut BeegfsFlow)) -> Result<(), Mishap> {
        if let Counters::Ours(flow) = &mut self.counters {
            update(flow);
        }
        self.transmit()
    }

    /// Our end takes its completions at once, and posts what is due.
    pub fn transfer(&mut self) -> Result<(), Mishap> {
        if let Counters::Ours(flow) = &mut self.counters {
            for message in self.arrived.drain(..) {
                let arrival = flow.receive(message.len.into(), self.unsent.into());
                let control = arrival.map_err(Mishap::Detected)? == Arrival::Control;
                if control != message.control {
                    return Err(Mishap::Mistaken(message));
                }
                self.receives += u8::from(control);
                self.unread += u8::from(!control);
            }
        }
        self.transmit()
    }

    pub fn transmit(&mut self) -> Result<(), Mishap> {
        while self.can_post() {
            let Some(post) = self.next_post() else { break };
            match post {
                Post::Read => self.acks += 1,
                _ if self.flow().is_some() && self.unread > 0 => {
                    return Err(Mishap::SentOverUnread)
                }
                Post::Control => self.wire.push(CONTROL),
                Post::Data(len) => {
                    let (len, control) = (len as u8, false);
                    self.unsent -= len;
                    self.wire.push(Message { len, control });
                }
            }
        }
        Ok(())
    }

    fn next_post(&mut self) -> Option<Post> {
        let gatherable = self.unsent.min(LONGEST).into();
        match &mut self.counters {
            Counters::Ours(flow) => flow.transmit(Backlog {
                len: self.unsent.into(),
                gatherable,
                corked: false,
                ..Backlog::default()
            }),
            Counters::Theirs {
                may_send,
                until_control,
            } => {
                let post = match (*until_control, *may_send) {
                    (0, _) => Post::Control,
                    (_, 1..) if gatherable > 0 => Post::Data(gatherable),
                    _ => return None,
                };
                (*may_send, *until_control) = (*may_send - 1, self.buffers - 1);
                Some(post)
            }
        }
    }

    /// Whether BeeGFS's end could take a message. It has one thread, which a
    /// control message that cannot be posted holds up.
    pub fn can_take(&self) -> bool {
        let free =
            matches!(self.counters, Counters::Theirs { until_control, .. } if until_control > 0);
        free && self.unread == 0 && !self.arrived.is_empty()
    }

    /// BeeGFS's end counts a message when its reader starts on it, or when its
    /// writer has run out. The receive of data is posted again only later.
    pub fn take(&mut self) -> Result<(), Mishap> {
        let message = self.arrived.remove(0);
        let Counters::Theirs {
            may_send,
            until_control,
        } = &mut self.counters
        else {
            unreachable!();
        };
        let control = *may_send == 0;
        if control && message.len != 1 {
            return Err(Mishap::LongControl);
        } else if control != message.control {
            return Err(Mishap::Mistaken(message));
        }
        (*may_send, *until_control) = (self.buffers - 1, *until_control - 1);
        *(if control {
            &mut self.receives
        } else {
            &mut self.unread
        }) += 1;
        self.transmit()
    }

    /// The reader comes to the end of a message.
    pub fn read(&mut self) -> Result<(), Mishap> {
        (self.unread, self.receives) = (self.unread - 1, self.receives + 1);
        self.update_flow_control(BeegfsFlow::released)
    }
}
