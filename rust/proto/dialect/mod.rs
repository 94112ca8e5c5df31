// SPDX-License-Identifier: GPL-2.0

//! The dialects: the ways in which a link's messages can be framed and paced.
//!
//! Each dialect is one module. It gives a [`Profile`], which says what a link must allocate,
//! and implements [`Flow`], which says what a message means and what to post next.

pub mod beegfs;
mod flow;
pub mod native;
mod profile;
mod regions;

pub use flow::{Backlog, Flow, Received, Transmit};
pub use profile::Profile;

use crate::cause::Cause;
use crate::settings::PeerSettings;
use crate::wire::{
    Dialect, Errand, Hello, Offer, Proposal, RailRequest, Side, Sizes, Terms, Violation,
};
use beegfs::BeegfsFlow;
use core::net::IpAddr;
use core::ops::{Deref, DerefMut};
use native::NativeFlow;

/// The [`Flow`] of either dialect. This crate does not allocate, so it cannot box one.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum AnyFlow {
    Native(NativeFlow),
    Beegfs(BeegfsFlow),
}

impl AnyFlow {
    /// There is none if we did not propose the dialect of `theirs`.
    pub(crate) fn new(side: Side, ours: &Proposal, theirs: &Terms) -> Option<Self> {
        Some(match (theirs, side) {
            (Terms::Native(hello), Side::Connector) => {
                Self::Native(NativeFlow::connector(&ours.native?, hello))
            }
            (Terms::Native(hello), Side::Acceptor) => {
                Self::Native(NativeFlow::acceptor(&ours.native?, hello))
            }
            (Terms::Beegfs(offer), _) => Self::Beegfs(BeegfsFlow::new(offer.sizes)),
        })
    }
}

/// Gives [`AnyFlow`] these methods of [`Flow`] with no indirect call.
macro_rules! direct {
    ($(fn $name:ident($this:ident: $receiver:ty $(, $argument:ident: $type:ty)*) $(-> $result:ty)?;)*) => {
        impl AnyFlow {$(
            #[inline]
            pub(crate) fn $name($this: $receiver $(, $argument: $type)*) $(-> $result)? {
                match $this {
                    Self::Native(flow) => flow.$name($($argument),*),
                    Self::Beegfs(flow) => flow.$name($($argument),*),
                }
            }
        )*}
    };
}

// Those that each message needs. The kernel's defences make an indirect call slow.
direct! {
    fn handle_message(self: &mut Self, message: &[u8], unsent: usize) -> Result<Received, Violation>;
    fn released(self: &mut Self);
    fn poll_transmit(self: &mut Self, backlog: Backlog, order: u8) -> Option<Transmit>;
    fn finished(self: &Self) -> bool;
    fn outcome(self: &Self) -> Option<Result<(), Cause>>;
    fn is_at_rest(self: &Self) -> bool;
    fn adapter_answers(self: &Self) -> bool;
    fn ended(self: &Self) -> bool;
    fn may_write(self: &Self) -> bool;
    fn awaits_reader(self: &Self) -> bool;
    fn is_resumable(self: &Self) -> bool;
    fn their_window(self: &Self) -> usize;
    fn has_receipt(self: &Self) -> bool;
}

impl Deref for AnyFlow {
    type Target = dyn Flow;

    fn deref(&self) -> &Self::Target {
        match self {
            Self::Native(flow) => flow,
            Self::Beegfs(flow) => flow,
        }
    }
}

impl DerefMut for AnyFlow {
    fn deref_mut(&mut self) -> &mut Self::Target {
        match self {
            Self::Native(flow) => flow,
            Self::Beegfs(flow) => flow,
        }
    }
}

impl Terms {
    /// What a link on these terms is like.
    pub fn profile(&self) -> Profile {
        match self {
            Self::Native(hello) => native::profile(hello),
            Self::Beegfs(offer) => beegfs::profile(offer),
        }
    }
}

impl RailRequest {
    /// The request that asks who is there, and whether it has `home`.
    pub fn survey(home: IpAddr) -> Self {
        Self {
            errand: Errand::Survey,
            home,
            hello: native::hello(0, 0, 0),
        }
    }
}

impl Proposal {
    /// The request of a connector whose node is `node`. `sequence` should be random.
    pub fn request(node: u64, sequence: u16, settings: &PeerSettings) -> Self {
        let offer = Offer {
            sizes: settings.sizes,
            ..Offer::default()
        };
        let hello = Hello {
            lowers_mtu: true,
            regions: true,
            // With a choice of dialects, the receives are posted only once the reply has made it.
            either_first: settings.dialect == Some(Dialect::Native),
            ack_exponent: settings.ack_exponent(),
            ..native::hello(node, sequence, settings.link_timeout())
        };
        Self {
            native: (settings.dialect != Some(Dialect::Beegfs)).then_some(hello),
            beegfs: (settings.dialect != Some(Dialect::Native)).then_some(offer),
        }
    }

    /// A listener's reply to a request for `terms`.
    pub fn reply(node: u64, sequence: u16, terms: &Terms) -> Self {
        match terms {
            Terms::Native(theirs) => Self {
                native: Some(Hello {
                    resumable: theirs.resumable,
                    regions: theirs.regions,
                    either_first: theirs.either_first && !theirs.resumable,
                    ..native::hello(node, sequence, theirs.link_timeout)
                }),
                beegfs: None,
            },
            Terms::Beegfs(theirs) => Self {
                native: None,
                beegfs: Some(*theirs),
            },
        }
    }

    /// A request that only asks whether anything listens. A BeeGFS server knows no probes
    /// and accepts it, so it is asked for the least memory.
    pub fn probe(node: u64) -> Self {
        Self {
            native: Some(Hello {
                probe: true,
                ..native::hello(node, 0, 0)
            }),
            beegfs: Some(Offer {
                sizes: Sizes::LEAST,
                ..Offer::default()
            }),
        }
    }

    /// The profile of each dialect that is proposed, the preferred one first.
    pub fn profiles(&self) -> impl Iterator<Item = Profile> {
        let proposed = [
            self.native.map(Terms::Native),
            self.beegfs.map(Terms::Beegfs),
        ];
        proposed.into_iter().flatten().map(|terms| terms.profile())
    }

    /// Withdraws the proposal of regions, for a device that cannot use them.
    pub fn forgo_regions(&mut self) {
        if let Some(hello) = &mut self.native {
            hello.regions = false;
        }
    }

    /// Has the connector send first, as iWARP requires.
    pub fn let_connector_send_first(&mut self) {
        if let Some(hello) = &mut self.native {
            hello.either_first = false;
        }
    }

    /// Gives the address and the key of our readable region to the dialects that need one.
    /// With none, those dialects are no longer proposed.
    pub fn set_region(&mut self, region: Option<(u64, u32)>) {
        self.beegfs = (self.beegfs.zip(region)).map(|(offer, (address, key))| Offer {
            address,
            key,
            ..offer
        });
    }
}
