//! Finding operations by name or by words.

use std::cmp::Reverse;

use teamlore_core::{
    Result,
    operation::catalog::{Catalog, Discover, OperationInfo},
    text::{terms::Terms, tidy},
};

use crate::{Endpoint, app::context::Context, operations};

const MAX_MATCHES: usize = 4;

pub(crate) async fn discover(cx: Context, input: Discover) -> Result<Catalog> {
    let allowed = operations::all().iter().filter(|entry| entry.admit(&cx.actor).is_ok());
    let operations = match (tidy(input.name), tidy(input.query)) {
        (Some(name), _) => vec![explain(operations::named(&name)?)],
        (None, Some(query)) => {
            let wanted = Terms::of(&query);
            let shared = |text: &str| {
                Terms::of(text).0.keys().filter(|term| wanted.0.contains_key(*term)).count()
            };
            // A word in the name counts twice as much as one in the description.
            let score = |entry: &Endpoint| 2 * shared(entry.spec.name) + shared(&entry.description);
            let mut matches: Vec<&Endpoint> = allowed.filter(|entry| score(entry) > 0).collect();
            matches.sort_by_cached_key(|entry| Reverse(score(entry)));
            matches.into_iter().take(MAX_MATCHES).map(explain).collect()
        }
        (None, None) => allowed.map(outline).collect(),
    };
    Ok(Catalog { operations })
}

fn outline(entry: &Endpoint) -> OperationInfo {
    OperationInfo {
        name: entry.spec.name.into(),
        description: entry.description.clone(),
        scope: entry.spec.scope,
        route: format!("{} {}", entry.spec.method, entry.spec.path),
        input: None,
    }
}

fn explain(entry: &Endpoint) -> OperationInfo {
    OperationInfo { input: Some(entry.input.clone()), ..outline(entry) }
}
