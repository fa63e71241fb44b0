//! A change to memories is worked out as a [`ChangeSet`], which is then applied or stored as a [`Proposal`].

mod change_set;
#[cfg(test)]
mod change_set_tests;
mod diff;
mod proposal;
mod stored;
mod three_way;
mod vote;

pub use self::{
    change_set::{Action, ChangeSet, Route, Step},
    diff::{by_words, changed_lines, diff},
    proposal::{Changed, Proposal, ProposalStatus, Target},
    stored::StoredState,
    three_way::{CarriedOver, carry_over},
    vote::{Verdict, Vote},
};
