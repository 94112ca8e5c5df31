// SPDX-License-Identifier: GPL-2.0

//! The paths to a peer's servers, when either end has more than one port.
//!
//! A stream's *home* is the address that it was connected to, and its server is whoever had that
//! address then. A *path* leads from one local port to one port of that server. The one to the home
//! itself is *direct*. In the order in which they build on each other:
//!
//! - `chart` is the list of paths;
//! - `health` finds out which of them work;
//! - `placement` says which one each link should take.
//!
//! A path fails only if another shows that the server lives. So the server itself is judged as
//! soon with many paths as with one.

mod chart;
mod health;
mod placement;

pub use chart::Rails;
pub use health::{PathFinding, PathProbe, PathStatus};
pub use placement::{Destination, Placement, WayChoice};
