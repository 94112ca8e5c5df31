// SPDX-License-Identifier: GPL-2.0

//! Heartbeats that cost the same however many links a server has.
//!
//! A poll looks at every member several times. While all of a crowd is linked to one server and
//! nothing happens, one link's answers say all that there is to know. So that link is asked again and
//! again, and the others are looked at only once it has failed to answer.

use super::member::MemberState;
use super::{Cx, Handle, Health, MemberList, PeerCommand, PeerMachine};
use crate::settings::Setting;
use crate::time::{earliest, Time};

/// With no more members than this, a whole poll costs little.
const FEW: usize = 16;

impl<R: MemberList> PeerMachine<R> {
    /// Stands for [`Self::poll`], if nothing but the time has changed since the last call of either.
    pub fn poll_again(&mut self, cx: &mut Cx<'_, R>) -> Option<Time> {
        match self.witness.and_then(|index| self.ask_witness(cx, index)) {
            Some(next_beat) => earliest([Some(next_beat), self.poll_neighbours(cx)]),
            None => self.poll(cx),
        }
    }

    /// The index of the one member that has been asked, if all are linked to one server that is up.
    pub(super) fn find_witness(&self) -> Option<usize> {
        let members = self.member_list.all();
        if members.len() <= FEW || self.health != Health::Up || self.rails.is_some() {
            return None;
        }
        let (server, mut witness) = (members.first()?.linked()?.path.server(), None);
        for (index, member) in members.iter().enumerate() {
            if member.linked_to(server)?.pinged.is_some() && witness.replace(index).is_some() {
                return None;
            }
        }
        witness
    }

    /// Says when to call again, unless the witness has not answered or this call is late.
    fn ask_witness(&mut self, cx: &mut Cx<'_, R>, index: usize) -> Option<Time> {
        let (interval, timeout) = (
            self.settings.enabled(Setting::Heartbeat)?,
            self.settings.heartbeat_timeout(),
        );
        let is_late = cx.now - self.next_beat? > timeout / 4;
        let patience = interval.min(timeout).min(self.alarm_patience());
        let member = self.member_list.all_mut().get_mut(index)?;
        let (heard, MemberState::Linked(link)) = (member.handle.heard(), &mut member.state) else {
            return None;
        };
        let next = match link.pinged {
            _ if is_late => return None,
            Some(pinged) if pinged > heard => Some(pinged + patience).filter(|it| cx.now < *it)?,
            _ if cx.now + interval / 8 < heard + interval => {
                link.pinged = None;
                heard + interval
            }
            _ => {
                link.pinged = Some(cx.now);
                member.send_command(cx, PeerCommand::Ping);
                cx.now + patience
            }
        };
        Some(*self.next_beat.insert(next))
    }
}
