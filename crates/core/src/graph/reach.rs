//! How far a query reaches through the graph from the entities that it names.

use std::collections::HashMap;

use super::Relationship;
use crate::{id::EntityId, text::terms::Terms};

/// The weight of an entity that the query names. It is low, because its memories match by keyword
/// anyway.
const NAMED: f32 = 0.5;
const FAINTEST: f32 = 0.12;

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
        Self { closeness: NAMED, path: name, asked: false }
    }
}

/// Follows each relationship one step from what is already reached.
pub fn step(reached: &mut Reached, relationships: &[Relationship], query: &Terms, is_first: bool) {
    let before = reached.clone();
    for it in relationships {
        let asked =
            Terms::of(&it.kind.replace('_', " ")).0.keys().any(|term| query.0.contains_key(term));
        for (near, far, direction) in [(&it.from, &it.to, 1.0), (&it.to, &it.from, 0.8)] {
            let Some(from) = before.get(near).filter(|_| !before.contains_key(far)) else {
                continue;
            };
            if !is_first && !asked && !from.asked {
                continue;
            }
            let start = if is_first { 1.0 } else { 0.9 * from.closeness };
            let closeness = start
                * direction
                * if asked { 1.0 } else { 0.35 }
                * (0.5 + 0.5 * it.strength as f32);
            let edge = format!("{} {} {}", it.from_name, it.kind, it.to_name);
            let path = if is_first { edge } else { format!("{}; {edge}", from.path) };
            if closeness >= FAINTEST
                && reached.get(far).is_none_or(|known| known.closeness < closeness)
            {
                reached.insert(far.clone(), Reach { closeness, path, asked: asked || from.asked });
            }
        }
    }
}
