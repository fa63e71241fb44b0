//! Picks out the services and teams that a statement names, and how they relate.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::{NamedEntity, NamedRelationship};
use crate::text::pattern;

const TYPES: &str = "service|team|api|worker|database|queue|cluster|library";
/// Words that stand before "service" without naming one.
const NOT_NAMES: &str = "the a an this that our your their its each every any no another other same new old whole own one which \
    public internal external test local production staging main of to in on for and or per";

/// Its groups are the subject, its type, the verb, the object and its type.
static RELATIONSHIP: LazyLock<Regex> = LazyLock::new(|| {
    let thing = r"(?:[Tt]he )?`?([\w][\w-]*)`?";
    let verbs = "depends on|calls|talks to|reads from|writes to|owns|maintains|is owned by|is maintained by|belongs to";
    pattern(&format!(r"{thing}(?: ({TYPES}))? ({verbs}) {thing}(?: ({TYPES}))?\b"))
});

/// Matches "the checkout service". Its groups are the name and the type.
static TYPED: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"\b[Tt]he `?([\w][\w-]*)`? (service|team)\b"));

fn is_name(word: &str) -> bool {
    word.len() > 2
        && !NOT_NAMES
            .split_whitespace()
            .chain(TYPES.split('|'))
            .any(|other| other.eq_ignore_ascii_case(word))
}

/// The subject or the object of a relationship.
struct Mention<'a> {
    name: &'a str,
    kind: Option<&'a str>,
}

impl<'a> Mention<'a> {
    /// Reads the name in `group`, and its type in the group after that.
    fn in_group(found: &Captures<'a>, group: usize) -> Option<Self> {
        let word = found.get(group)?;
        let name = word.as_str();
        let kind = found.get(group + 1).map(|kind| kind.as_str());
        // A bare word is a name only if it looks like one. At the start, any word has a capital.
        let has_a_capital = word.start() > 0 && name.starts_with(char::is_uppercase);
        let looks_like_a_name = kind.is_some() || name.contains('-') || has_a_capital;
        (looks_like_a_name && is_name(name)).then_some(Self { name, kind })
    }
}

fn add_once(entities: &mut Vec<NamedEntity>, name: &str, kind: &str) {
    if !entities.iter().any(|entity| entity.name.eq_ignore_ascii_case(name)) {
        entities.push(NamedEntity { name: name.into(), kind: kind.into() });
    }
}

pub fn find<'a>(
    statements: impl Iterator<Item = &'a str>,
) -> (Vec<NamedEntity>, Vec<NamedRelationship>) {
    const SUBJECT: usize = 1;
    const VERB: usize = 3;
    const OBJECT: usize = 4;
    let mut entities = Vec::new();
    let mut relationships = Vec::new();
    for statement in statements {
        for found in TYPED.captures_iter(statement) {
            let (_, [name, kind]) = found.extract();
            if is_name(name) {
                add_once(&mut entities, name, kind);
            }
        }
        for found in RELATIONSHIP.captures_iter(statement) {
            let Some(subject) = Mention::in_group(&found, SUBJECT) else { continue };
            let Some(object) = Mention::in_group(&found, OBJECT) else { continue };
            let verb = &found[VERB];
            let is_reversed = verb.ends_with(" by") || verb == "belongs to";
            let (from, to) = if is_reversed { (object, subject) } else { (subject, object) };
            let is_ownership = ["own", "maintain", "belong"].iter().any(|stem| verb.contains(stem));
            let usual_kind = if is_ownership { "team" } else { "service" };
            add_once(&mut entities, from.name, from.kind.unwrap_or(usual_kind));
            add_once(&mut entities, to.name, to.kind.unwrap_or("service"));
            let kind = if is_ownership { "owns".into() } else { verb.replace(' ', "_") };
            relationships.push(NamedRelationship {
                from: from.name.into(),
                kind,
                to: to.name.into(),
            });
        }
    }
    (entities, relationships)
}

#[cfg(test)]
mod tests {
    #[test]
    fn names_and_relationships_are_found_and_plain_words_are_not() {
        for (statement, expected) in [
            (
                "The checkout service depends on `ledger-api`.",
                "checkout service, ledger-api service; checkout depends_on ledger-api",
            ),
            (
                "ledger-api is owned by the Payments team.",
                "Payments team, ledger-api service; Payments owns ledger-api",
            ),
            ("It depends on the weather, and the whole team calls it flaky.", "; "),
        ] {
            let (entities, relationships) = super::find([statement].into_iter());
            let entities =
                Vec::from_iter(entities.iter().map(|it| format!("{} {}", it.name, it.kind)));
            let relationships = Vec::from_iter(
                relationships.iter().map(|it| format!("{} {} {}", it.from, it.kind, it.to)),
            );
            assert_eq!(format!("{}; {}", entities.join(", "), relationships.join(", ")), expected);
        }
    }
}
