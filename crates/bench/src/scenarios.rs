//! A call that works for every operation, from `scenarios.txt`.

use itertools::Itertools;
use regex::{Captures, regex};
use serde_json::{Value, json};
use teamlore_api::Endpoint;
use teamlore_client::Client;
use teamlore_core::{id::random_text, memories::Anchor};

const SCENARIOS: &str = include_str!("scenarios.txt");
/// It needs a webhook outside this machine.
const LEFT_OUT: [&str; 1] = ["send_digest"];

pub struct Scenario {
    pub entry: &'static Endpoint,
    template: &'static str,
    keep_as: Option<&'static str>,
}

/// Finds an operation by name, and panics if there is none.
pub fn entry(operation: &str) -> &'static Endpoint {
    let found = teamlore_api::operations().iter().find(|entry| entry.spec.name == operation);
    found.unwrap_or_else(|| panic!("no operation is named {operation}"))
}

pub async fn call(
    client: &Client,
    entry: &Endpoint,
    input: Value,
) -> teamlore_client::Result<Value> {
    client.call_route(&format!("{} {}", entry.spec.method, entry.spec.path), input).await
}

/// Reads `OPERATION {INPUT}` or `OPERATION as NAME {INPUT}`.
fn parse_line(line: &'static str) -> Option<Scenario> {
    let (head, template) = line.split_at(line.find('{')?);
    let words = head.split_whitespace().collect_vec();
    Some(Scenario { entry: entry(words[0]), template, keep_as: words.get(2).copied() })
}

/// The file's lines in order, and then each other operation with no input.
pub fn all() -> Vec<Scenario> {
    let mut scenarios = SCENARIOS
        .lines()
        .filter(|line| !line.starts_with('#'))
        .filter_map(parse_line)
        .collect_vec();
    for entry in teamlore_api::operations() {
        let name = entry.spec.name;
        if !LEFT_OUT.contains(&name) && scenarios.iter().all(|it| it.entry.spec.name != name) {
            scenarios.push(Scenario { entry, template: "{}", keep_as: None });
        }
    }
    scenarios
}

/// What one scenario leaves for the next.
#[derive(Default)]
pub struct Variables {
    kept: Value,
    texts_used: usize,
}

impl Variables {
    pub fn keep(&mut self, scenario: &Scenario, reply: Value) {
        if let Some(name) = scenario.keep_as {
            self.kept[name] = reply;
        }
    }

    pub fn input(
        &mut self,
        scenario: &Scenario,
        query: impl FnMut() -> String,
    ) -> serde_json::Result<Value> {
        serde_json::from_str(&self.expand(scenario.template, query))
    }

    /// Fills in a template's variables, as JSON. `query` gives a new question.
    pub fn expand(&mut self, template: &str, mut query: impl FnMut() -> String) -> String {
        let replace = |found: &Captures| {
            // The pattern's first group is a version in quotes, which becomes a number without them.
            if let Some(version) = found.get(1) {
                return self.kept_at(version.as_str()).to_string();
            }
            // The second is the name of a new value, and the third a path into a kept reply.
            let text = match found.get(2) {
                Some(name) => self.new_value(name.as_str(), &mut query),
                None => self.kept_at(&found[3]).as_str().unwrap_or_default().to_owned(),
            };
            // The template has the quotes already.
            let quoted = json!(text).to_string();
            quoted[1..quoted.len() - 1].to_owned()
        };
        let variable = regex!(
            r#""\$(\w+\.[\w.]*version)"|\$(name|text|query|hash|now|anchor)|\$(\w+(?:\.\w+)+)"#
        );
        variable.replace_all(template, replace).into()
    }

    /// Follows a path such as `a.id` into the kept replies.
    fn kept_at(&self, path: &str) -> Value {
        let pointer = format!("/{}", path.replace('.', "/"));
        self.kept.pointer(&pointer).cloned().unwrap_or_default()
    }

    fn new_value(&mut self, name: &str, mut query: impl FnMut() -> String) -> String {
        match name {
            "name" => format!("n{}", random_text(8)),
            "query" => query(),
            "hash" => hex::encode(rand::random::<[u8; 20]>()),
            "anchor" => Anchor { path: "src/lib.rs".into(), quote: None }.key(),
            "now" => chrono::Utc::now().to_rfc3339(),
            // Only `$text` is left.
            _ => {
                self.texts_used += 1;
                format!("{}, as case {} showed.", query(), self.texts_used)
            }
        }
    }
}
