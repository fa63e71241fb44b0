//! How far a query reaches through the graph from the entities that it names.

use std::collections::HashMap;

use super::Relationship;
use crate::{id::EntityId, text::terms::Terms};

/// The closeness of an entity that the query names. It is low, because its memories match by keyword
/// anyway.
const NAMED_CLOSENESS: f32 = 0.5;
/// An entity that is less close than this does not count as reached.
const MIN_CLOSENESS: f32 = 0.12;

// Each of these factors lowers the closeness of the entity at the far end of a relationship.

/// The relationship is followed from its `to` to its `from`.
const BACKWARDS_FACTOR: f32 = 0.8;
/// The query has no word of the relationship's type.
const NOT_ASKED_FACTOR: f32 = 0.35;
/// The relationship starts from an entity that an earlier step reached.
const LATER_STEP_FACTOR: f32 = 0.9;

/// How a query leads to one entity.
#[derive(Clone, Debug)]
pub struct Reach {
    /// From 0 to 1.
    pub closeness: f32,
    /// The way there, such as `checkout depends_on ledger`.
    pub path: String,
    /// The query asks about a relationship on the way, so the answer is probably at this end.
    pub asked: bool,
}

pub type Reached = HashMap<EntityId, Reach>;

impl Reach {
    pub fn named(name: String) -> Self {
        Self { closeness: NAMED_CLOSENESS, path: name, asked: false }
    }
}

/// Whether a step starts from the entities that the query names, or from those reached since.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Hop {
    First,
    Later,
}

/// Follows each relationship one step from what is already reached. After the first step, it goes
/// on only where the query asks about this relationship or one on the way to it.
pub fn step(reached: &mut Reached, relationships: &[Relationship], query: &Terms, hop: Hop) {
    let is_first = hop == Hop::First;
    let before = reached.clone();
    for relationship in relationships {
        let Relationship { from, from_name, kind, to, to_name, strength, .. } = relationship;
        let kind_terms = Terms::of(&kind.replace('_', " "));
        let is_asked = kind_terms.0.keys().any(|term| query.0.contains_key(term));
        let asked_factor = if is_asked { 1.0 } else { NOT_ASKED_FACTOR };
        // Even a relationship of strength 0 counts half.
        let strength_factor = 0.5 + 0.5 * *strength as f32;
        for (near, far, direction_factor) in [(from, to, 1.0), (to, from, BACKWARDS_FACTOR)] {
            let Some(so_far) = before.get(near) else { continue };
            if before.contains_key(far) {
                continue;
            }
            let asked = is_asked || so_far.asked;
            if !is_first && !asked {
                continue;
            }
            let start = if is_first { 1.0 } else { LATER_STEP_FACTOR * so_far.closeness };
            let closeness = start * direction_factor * asked_factor * strength_factor;
            let edge = format!("{from_name} {kind} {to_name}");
            let path = if is_first { edge } else { format!("{}; {edge}", so_far.path) };
            let is_closest = reached.get(far).is_none_or(|known| known.closeness < closeness);
            if closeness >= MIN_CLOSENESS && is_closest {
                reached.insert(far.clone(), Reach { closeness, path, asked });
            }
        }
    }
}
