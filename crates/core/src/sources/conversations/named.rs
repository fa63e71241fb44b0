//! Picks out the services and teams that a statement names, and how they relate.

use std::sync::LazyLock;

use crate::text::pattern;
use regex::Regex;

use super::{NamedEntity, NamedRelationship};

const TYPES: &str = "service|team|api|worker|database|queue|cluster|library";
/// Words that stand before "service" without naming one.
const NOT_NAMES: &str = "the a an this that our your their its each every any no another other same new old whole own one which \
    public internal external test local production staging main of to in on for and or per";

static RELATIONSHIP: LazyLock<Regex> = LazyLock::new(|| {
    let thing = r"(?:[Tt]he )?`?([\w][\w-]*)`?";
    let verbs = "depends on|calls|talks to|reads from|writes to|owns|maintains|is owned by|is maintained by|belongs to";
    pattern(&format!(r"{thing}(?: ({TYPES}))? ({verbs}) {thing}(?: ({TYPES}))?\b"))
});

static TYPED: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"\b[Tt]he `?([\w][\w-]*)`? (service|team)\b"));

fn is_name(word: &str) -> bool {
    word.len() > 2
        && !NOT_NAMES
            .split_whitespace()
            .chain(TYPES.split('|'))
            .any(|it| it.eq_ignore_ascii_case(word))
}

pub fn find<'a>(
    statements: impl Iterator<Item = &'a str>,
) -> (Vec<NamedEntity>, Vec<NamedRelationship>) {
    let mut entities = Vec::<NamedEntity>::new();
    let mut relationships = Vec::new();
    let mut add = |name: &str, kind: &str| {
        if !entities.iter().any(|it| it.name.eq_ignore_ascii_case(name)) {
            entities.push(NamedEntity { name: name.into(), kind: kind.into() });
        }
    };
    for statement in statements {
        TYPED
            .captures_iter(statement)
            .filter(|it| is_name(&it[1]))
            .for_each(|it| add(&it[1], &it[2]));
        for found in RELATIONSHIP.captures_iter(statement) {
            // A bare word is a name only if it looks like one.
            let end = |name: usize| {
                let word = found.get(name)?;
                let kind = found.get(name + 1).map(|it| it.as_str());
                let is_capital = word.start() > 0 && word.as_str().starts_with(char::is_uppercase);
                let is_named = kind.is_some() || word.as_str().contains('-') || is_capital;
                (is_named && is_name(word.as_str())).then_some((word.as_str(), kind))
            };
            let (Some(mut from), Some(mut to)) = (end(1), end(4)) else { continue };
            let verb = &found[3];
            if verb.ends_with(" by") || verb == "belongs to" {
                (from, to) = (to, from);
            }
            let is_ownership = ["own", "maintain", "belong"].iter().any(|it| verb.contains(it));
            add(from.0, from.1.unwrap_or(if is_ownership { "team" } else { "service" }));
            add(to.0, to.1.unwrap_or("service"));
            let kind = if is_ownership { "owns".into() } else { verb.replace(' ', "_") };
            relationships.push(NamedRelationship { from: from.0.into(), kind, to: to.0.into() });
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
