//! Gives each text and list field of every operation the inputs that make careless code quadratic.

use std::{
    collections::HashSet,
    time::{Duration, Instant},
};

use anyhow::{Result, bail};
use serde_json::{Value, json};
use teamlore_api::Endpoint;
use teamlore_client::{Client, Error};
use teamlore_core::{Code, id::random_text};

use crate::scenarios::{self, Variables};

/// What is repeated, and what ends the text.
pub type Pattern = (&'static str, &'static str);

pub const PATTERNS: [Pattern; 24] = [
    ("<", "teammemory"),
    ("word ", ""),
    ("a", ""),
    (" ", "a"),
    ("\n", "a"),
    ("a/", "b.rs"),
    ("{a,b}*", ""),
    ("[", "](a)"),
    ("*a", ""),
    ("`", "a"),
    ("> ", "a"),
    ("- Never do this.\n", ""),
    ("1. a\n\nSee step 1.\n\n", ""),
    ("# a\n", ""),
    ("```a\n", ""),
    ("<private><a ", ""),
    ("User: We decided to always use a, because b.\n", ""),
    ("error: a at b.rs:1:1\n", ""),
    ("password=a key: ", ""),
    ("https://a:b", "@c"),
    ("aB_c.", ""),
    ("---\na: b\n", ""),
    ("é\u{200d}語", ""),
    ("\\ud800", ""),
];

/// The larger input is this many times the smaller.
pub const FACTOR: usize = 4;

/// Where in an input the repetition goes.
#[derive(Clone)]
struct Field {
    /// Names of fields, and `0` for a list's first item.
    path: Vec<String>,
    /// For a list, the schema of its items, which are then what is repeated.
    items: Option<Value>,
}

pub struct Measurement {
    /// Such as `remember anchors.0.path`.
    pub field: String,
    pub pattern: Pattern,
    /// The larger input's, in characters.
    pub size: usize,
    pub was_accepted: bool,
    pub small: Duration,
    pub large: Duration,
}

impl Measurement {
    /// Shorter times are mostly noise.
    pub fn is_superlinear(&self) -> bool {
        self.large > Duration::from_millis(100) && self.large > 2 * FACTOR as u32 * self.small
    }
}

fn fields(schema: &Value, path: Vec<String>, found: &mut Vec<Field>) {
    let below = |name: &str| [&path[..], &[name.to_owned()]].concat();
    match (schema["type"].as_str(), schema["properties"].as_object()) {
        (Some("object"), Some(properties)) => {
            properties.iter().for_each(|(name, schema)| fields(schema, below(name), found));
        }
        // A free-form object, such as a chat message.
        (Some("object"), None) => found.push(Field { path: below("content"), items: None }),
        (Some("array"), _) => {
            fields(&schema["items"], below("0"), found);
            found.push(Field { path, items: Some(schema["items"].clone()) });
        }
        (Some("string"), _) if schema["enum"].is_null() => found.push(Field { path, items: None }),
        _ => {}
    }
}

/// Returns the place of a field, and makes what is missing on the way to it.
fn place<'a>(input: &'a mut Value, path: &[String]) -> &'a mut Value {
    path.iter().fold(input, |value, name| {
        if name == "0" {
            if value.as_array().is_none_or(Vec::is_empty) {
                *value = json!([null]);
            }
            return &mut value[0];
        }
        if !value.is_object() {
            *value = if name == "quote" { json!({ "path": "a" }) } else { json!({}) };
        }
        &mut value[name]
    })
}

fn filled(base: &Value, field: &Field, (unit, end): Pattern, size: usize) -> Value {
    const ITEM_CHARS: usize = 100;
    // The start differs each time, or a repeat would be answered as a duplicate.
    let text = |chars: usize| {
        format!(
            "{}\n{}{end}",
            random_text(4),
            unit.repeat(chars.saturating_sub(20) / unit.chars().count())
        )
    };
    let mut input = base.clone();
    let slot = place(&mut input, &field.path);
    *slot = match (&field.items, slot.get(0)) {
        (None, _) => text(size).into(),
        (Some(_), Some(first)) => vec![first.clone(); size / ITEM_CHARS].into(),
        (Some(_), None) => (0..size / ITEM_CHARS).map(|_| text(60)).collect(),
    };
    input
}

/// Makes a call, again with the current version if an earlier one has raised that. A fault is an error.
async fn timed(
    client: &Client,
    entry: &Endpoint,
    mut input: Value,
) -> Result<(Duration, Result<Value, Option<Code>>)> {
    let mut may_retry = true;
    loop {
        let started = Instant::now();
        let problem = match scenarios::call(client, entry, input.clone()).await {
            Ok(reply) => return Ok((started.elapsed(), Ok(reply))),
            // The embedder also counts as unavailable for a script that it cannot read.
            Err(Error::Refused(problem))
                if problem.status < 500 || problem.detail.contains("script") =>
            {
                problem
            }
            // Too long for a URL.
            Err(Error::NotTeamlore(_, status)) if status.is_client_error() => {
                return Ok((started.elapsed(), Err(Some(Code::LimitExceeded))));
            }
            Err(Error::Unreachable(_, error)) if error.is_builder() => {
                return Ok((started.elapsed(), Err(Some(Code::LimitExceeded))));
            }
            Err(Error::Request(_)) => return Ok((started.elapsed(), Err(None))),
            Err(fault) => {
                bail!("{} failed: {fault}, for {:.200}", entry.spec.name, input.to_string())
            }
        };
        let current = problem.current.as_ref().and_then(|current| current.get("version"));
        match current.filter(|_| may_retry && problem.code == Code::StaleVersion) {
            Some(version) => input["version"] = version.clone(),
            None => return Ok((started.elapsed(), Err(Some(problem.code)))),
        }
        may_retry = false;
    }
}

/// Tries `sizes` in order on each field, until one is within its limit. `patterns` gives those for the
/// field of that number.
pub async fn sweep(
    client: &Client,
    sizes: &[usize],
    patterns: impl Fn(usize) -> Vec<Pattern>,
    mut measured: impl FnMut(Measurement),
) -> Result<()> {
    for slug in ["api", "small"] {
        scenarios::call(client, scenarios::entry("create_project"), json!({ "slug": slug }))
            .await?;
    }
    let mut variables = Variables::default();
    let mut swept = HashSet::new();
    let mut number = 0;
    for scenario in scenarios::all() {
        let entry = scenario.entry;
        let base =
            variables.input(&scenario, || format!("why does the {} cache fail", random_text(6)))?;
        let mut found = Vec::new();
        if swept.insert(entry.spec.name) {
            fields(&entry.input, Vec::new(), &mut found);
        }
        for field in &found {
            number += 1;
            for pattern in patterns(number) {
                for &size in sizes {
                    let time = |size| timed(client, entry, filled(&base, field, pattern, size));
                    let (small, _) = time(size / FACTOR).await?;
                    let (large, reply) = time(size).await?;
                    let mut measurement = Measurement {
                        field: format!("{} {}", entry.spec.name, field.path.join(".")),
                        pattern,
                        size,
                        was_accepted: reply.is_ok(),
                        small,
                        large,
                    };
                    if measurement.is_superlinear() {
                        measurement.large = large.min(time(size).await?.0);
                    }
                    measured(measurement);
                    match reply {
                        Ok(reply) => variables.keep(&scenario, reply),
                        Err(Some(Code::LimitExceeded | Code::BodyTooLarge)) => continue,
                        Err(_) => {}
                    }
                    break;
                }
            }
        }
        // Some can be done only once, and then one of the calls above has taken this one's place.
        if let (_, Ok(reply)) = timed(client, entry, base).await? {
            variables.keep(&scenario, reply);
        }
    }
    Ok(())
}
