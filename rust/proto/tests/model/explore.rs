// SPDX-License-Identifier: GPL-2.0

//! Running a model under stateright.

use stateright::{Checker, Expectation, HasDiscoveries, Model, Property};
use std::fmt::Debug;
use std::hash::Hash;

/// A search that takes this many steps has found a run that never ends.
const MAX_STEPS: usize = 10_000_000;

/// One state of a model.
pub trait World: Clone + Debug + Hash + PartialEq + Send + Sync + 'static {
    type Step: Clone + Debug + PartialEq;

    /// Lists all that can happen next.
    fn steps(&self, steps: &mut Vec<Self::Step>);

    fn take(&mut self, step: Self::Step);

    /// What must hold in every state.
    fn rules() -> Vec<Claim<Self>>;
}

pub type Claim<W> = Property<Search<W>>;

pub struct Search<W: World> {
    starts: Vec<W>,
    claims: Vec<Claim<W>>,
}

impl<W: World> Model for Search<W> {
    type State = W;
    type Action = W::Step;

    fn init_states(&self) -> Vec<W> {
        self.starts.clone()
    }

    fn actions(&self, world: &W, steps: &mut Vec<W::Step>) {
        world.steps(steps);
    }

    fn next_state(&self, world: &W, step: W::Step) -> Option<W> {
        let mut next = world.clone();
        next.take(step);
        Some(next)
    }

    fn properties(&self) -> Vec<Claim<W>> {
        self.claims.clone()
    }
}

/// Visits every state that `starts` lead to, and checks the world's rules there.
/// `claims` adds to them, above all the examples that keep a rule from being vacuous.
pub fn explore<W: World>(starts: impl IntoIterator<Item = W>, claims: Vec<Claim<W>>) {
    let search = Search {
        starts: starts.into_iter().collect(),
        claims: W::rules().into_iter().chain(claims).collect(),
    };
    let checker = (search.checker().target_state_count(MAX_STEPS))
        .finish_when(HasDiscoveries::AnyFailures)
        .spawn_bfs()
        .join();
    let (states, steps) = (checker.unique_state_count(), checker.state_count());
    println!("{states} states, {} steps deep", checker.max_depth());

    let mut found = checker.discoveries();
    let (examples, rules): (Vec<_>, Vec<_>) = (checker.model().claims.iter())
        .partition(|claim| claim.expectation == Expectation::Sometimes);
    let mut broken = Vec::new();
    for rule in rules {
        if let Some(path) = found.remove(rule.name) {
            println!("{}: ends in {:?}", rule.name, path.last_state());
            println!("after {:?}", path.into_actions());
            broken.push(rule.name);
        }
    }
    assert!(broken.is_empty(), "broken: {broken:?}");
    assert!(steps < MAX_STEPS, "the search was cut short");
    let unseen: Vec<_> = (examples.iter().map(|example| example.name))
        .filter(|name| !found.contains_key(name))
        .collect();
    assert!(unseen.is_empty(), "never happened: {unseen:?}");
}
