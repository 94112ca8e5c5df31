// SPDX-License-Identifier: GPL-2.0

//! The claim, by which the two ends of a link prove that they are those of a TCP connection.

use super::end::TcpEnd;
use super::state::CarryState;
use crate::clock;
use crate::stream::{Stream, TakenMessage};
use kernel::sync::Arc;
use proto::carry::{Claim, Endpoints, LinkEnd, Reason, Verdict};
use proto::wire::Side;

/// So many bytes have come of a claim, or of its answer.
pub(super) struct ClaimReader([u8; Claim::LEN], usize);

impl ClaimReader {
    pub(super) const NEW: Self = Self([0; Claim::LEN], 0);

    /// Takes what `message` has of it, and gives it once it is whole.
    pub(super) fn read(&mut self, message: &mut TakenMessage) -> Result<Option<Claim>, LinkEnd> {
        let Self(bytes, len) = self;
        let payload = &message.message.buffer.filled()[message.payload_start..];
        let part = &payload[..payload.len().min(Claim::LEN - *len)];
        bytes[*len..][..part.len()].copy_from_slice(part);
        *len += part.len();
        message.payload_start += part.len();
        let claim = (*len == Claim::LEN).then(|| Claim::decode(bytes));
        claim
            .transpose()
            .map_err(|_| LinkEnd::Fallback(Reason::Refused))
    }
}

/// The two ends of the link of `stream`, and the index of its interface.
pub(super) fn addresses(stream: &Stream) -> Result<(Endpoints, u32), LinkEnd> {
    let ((local, interface), remote) = stream
        .local()
        .zip(stream.remote())
        .ok_or(LinkEnd::Fallback(Reason::LinkFailed))?;
    Ok((Endpoints { local, remote }, interface))
}

/// A claim about `end` that says `verdict`, with its proof for the link of `stream`.
pub(super) fn signed(stream: &Stream, end: &TcpEnd, verdict: Verdict) -> Result<Claim, LinkEnd> {
    let (link, _) = addresses(stream)?;
    let client = end.side == Side::Connector;
    let (sent, received) = end
        .sock
        .first_sequence_numbers(client)
        .ok_or(LinkEnd::Fallback(Reason::Unmatched))?;
    let (key, link_client, client) = match client {
        true => (Claim::key(sent, received), link.local, end.ends.local),
        false => (Claim::key(received, sent), link.remote, end.ends.remote),
    };
    let mut claim = Claim {
        verdict,
        client_port: client.port(),
        server_port: end.server().port(),
        proof: 0,
    };
    claim.proof = knet::context::siphash(&claim.proven(link_client.port()).to_le_bytes(), key);
    Ok(claim)
}

/// Fails unless `answer` accepts the claim of a client's `end`, and proves its server.
pub(super) fn check_answer(
    namespace: &CarryState,
    stream: &Stream,
    end: &TcpEnd,
    answer: Claim,
) -> Result<(), LinkEnd> {
    if answer.verdict == Verdict::NoRule {
        namespace.with_server(end, |record| {
            record.handle_no_rule(clock::now(), end.server().port())
        });
        return Err(LinkEnd::Fallback(Reason::Refused));
    }
    (answer == signed(stream, end, Verdict::Accepted)?)
        .then_some(())
        .ok_or(LinkEnd::Fallback(Reason::Unmatched))
}

/// The server's end that `claim` proves itself for, if there is one, and the answer that accepts it.
pub(super) fn acceptance(
    namespace: &CarryState,
    stream: &Stream,
    claim: Claim,
) -> Option<(Arc<TcpEnd>, Claim)> {
    let end = namespace
        .table
        .at(&named(stream, claim).ok()?)
        .filter(|end| {
            end.side == Side::Acceptor && signed(stream, end, Verdict::Asked) == Ok(claim)
        })?;
    let answer = signed(stream, &end, Verdict::Accepted).ok()?;
    Some((end, answer))
}

/// The answer that refuses `claim`.
pub(super) fn refusal(
    namespace: &CarryState,
    stream: &Stream,
    claim: Claim,
) -> Result<Claim, LinkEnd> {
    let server = named(stream, claim)?.local;
    Ok(Claim {
        verdict: match namespace.rules.lock().serves(server) {
            true => Verdict::Unmatched,
            false => Verdict::NoRule,
        },
        proof: 0,
        ..claim
    })
}

/// The connection that `claim` names, as its server sees it.
fn named(stream: &Stream, claim: Claim) -> Result<Endpoints, LinkEnd> {
    let (link, _) = addresses(stream)?;
    Ok(Endpoints {
        local: (link.local.ip(), claim.server_port).into(),
        remote: (link.remote.ip(), claim.client_port).into(),
    })
}
