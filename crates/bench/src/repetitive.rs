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

use crate::scenarios::{self, Scenario, Variables};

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
    /// Whether it is a list, whose items are then what is repeated.
    is_list: bool,
}

pub struct Measurement {
    /// Such as `remember anchors.0.path`.
    pub field: String,
    pub pattern: Pattern,
    /// The larger input's, in characters.
    pub size: usize,
    pub was_accepted: bool,
    /// The time for the smaller input.
    pub small: Duration,
    /// The time for the larger input.
    pub large: Duration,
}

impl Measurement {
    /// Whether the time grew over twice as much as the input did.
    pub fn is_superlinear(&self) -> bool {
        // Shorter times are mostly noise.
        const NOISE: Duration = Duration::from_millis(100);
        self.large > NOISE && self.large > 2 * FACTOR as u32 * self.small
    }
}

/// Adds each text and list field of the schema at `path` to `found`.
fn collect_fields(schema: &Value, path: Vec<String>, found: &mut Vec<Field>) {
    let below = |name: &str| [&path[..], &[name.to_owned()]].concat();
    match (schema["type"].as_str(), schema["properties"].as_object()) {
        (Some("object"), Some(properties)) => {
            for (name, schema) in properties {
                collect_fields(schema, below(name), found);
            }
        }
        // A free-form object, such as a chat message.
        (Some("object"), None) => found.push(Field { path: below("content"), is_list: false }),
        (Some("array"), _) => {
            collect_fields(&schema["items"], below("0"), found);
            found.push(Field { path, is_list: true });
        }
        (Some("string"), _) if schema["enum"].is_null() => {
            found.push(Field { path, is_list: false })
        }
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
            // An anchor with a quote needs a path too.
            *value = if name == "quote" { json!({ "path": "a" }) } else { json!({}) };
        }
        &mut value[name]
    })
}

/// Returns `base` with about `size` characters of the pattern in the field.
fn filled(base: &Value, field: &Field, (unit, end): Pattern, size: usize) -> Value {
    const ITEM_CHARS: usize = 100;
    // The start differs each time, or a repeat would be answered as a duplicate.
    let text = |chars: usize| {
        let repeats = chars.saturating_sub(20) / unit.chars().count();
        format!("{}\n{}{end}", random_text(4), unit.repeat(repeats))
    };
    let mut input = base.clone();
    let slot = place(&mut input, &field.path);
    let items = size / ITEM_CHARS;
    *slot = if !field.is_list {
        text(size).into()
    } else if let Some(first) = slot.get(0) {
        vec![first.clone(); items].into()
    } else {
        (0..items).map(|_| text(60)).collect()
    };
    input
}

enum Answer {
    Accepted(Value),
    TooLarge,
    /// For any other reason than its size.
    Refused,
}

/// Makes a call, again with the current version if an earlier one has raised that. A fault is an error.
async fn timed(client: &Client, entry: &Endpoint, mut input: Value) -> Result<(Duration, Answer)> {
    let mut may_retry = true;
    loop {
        let started = Instant::now();
        let problem = match scenarios::call(client, entry, input.clone()).await {
            Ok(reply) => return Ok((started.elapsed(), Answer::Accepted(reply))),
            // The embedder also counts as unavailable for a script that it cannot read.
            Err(Error::Refused(problem))
                if problem.status < 500 || problem.detail.contains("script") =>
            {
                problem
            }
            // Too long for a URL.
            Err(Error::NotTeamlore(_, status)) if status.is_client_error() => {
                return Ok((started.elapsed(), Answer::TooLarge));
            }
            Err(Error::Unreachable(_, error)) if error.is_builder() => {
                return Ok((started.elapsed(), Answer::TooLarge));
            }
            Err(Error::Request(_)) => return Ok((started.elapsed(), Answer::Refused)),
            Err(fault) => {
                bail!("{} failed: {fault}, for {:.200}", entry.spec.name, input.to_string())
            }
        };
        let current = problem.current.as_ref().and_then(|current| current.get("version"));
        match (problem.code, current) {
            (Code::StaleVersion, Some(version)) if may_retry => input["version"] = version.clone(),
            (Code::LimitExceeded | Code::BodyTooLarge, _) => {
                return Ok((started.elapsed(), Answer::TooLarge));
            }
            _ => return Ok((started.elapsed(), Answer::Refused)),
        }
        may_retry = false;
    }
}

/// Times one pattern in one field, at a fraction of `size` and at all of it. Returns the answer to the larger.
async fn measure(
    client: &Client,
    scenario: &Scenario,
    base: &Value,
    field: &Field,
    pattern: Pattern,
    size: usize,
) -> Result<(Measurement, Answer)> {
    let time = |size| timed(client, scenario.entry, filled(base, field, pattern, size));
    let (small, _) = time(size / FACTOR).await?;
    let (large, answer) = time(size).await?;
    let mut measurement = Measurement {
        field: format!("{} {}", scenario.entry.spec.name, field.path.join(".")),
        pattern,
        size,
        was_accepted: matches!(answer, Answer::Accepted(_)),
        small,
        large,
    };
    // A slow call may be noise, so the better of two counts.
    if measurement.is_superlinear() {
        let (again, _) = time(size).await?;
        measurement.large = large.min(again);
    }
    Ok((measurement, answer))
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
            collect_fields(&entry.input, Vec::new(), &mut found);
        }
        for field in &found {
            number += 1;
            for pattern in patterns(number) {
                for &size in sizes {
                    let (measurement, answer) =
                        measure(client, &scenario, &base, field, pattern, size).await?;
                    measured(measurement);
                    match answer {
                        Answer::Accepted(reply) => variables.keep(&scenario, reply),
                        Answer::TooLarge => continue,
                        Answer::Refused => {}
                    }
                    break;
                }
            }
        }
        // Some can be done only once, and then one of the calls above has taken this one's place.
        if let (_, Answer::Accepted(reply)) = timed(client, entry, base).await? {
            variables.keep(&scenario, reply);
        }
    }
    Ok(())
}
