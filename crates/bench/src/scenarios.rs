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

/// The file's lines in order, and then each other operation with no input.
pub fn all() -> Vec<Scenario> {
    let read = |line: &'static str| {
        let (head, template) = line.split_at(line.find('{')?);
        let words = head.split_whitespace().collect_vec();
        Some(Scenario { entry: entry(words[0]), template, keep_as: words.get(2).copied() })
    };
    let mut scenarios =
        SCENARIOS.lines().filter(|line| !line.starts_with('#')).filter_map(read).collect_vec();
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
            let kept = |path: &str| {
                self.kept
                    .pointer(&format!("/{}", path.replace('.', "/")))
                    .cloned()
                    .unwrap_or_default()
            };
            let text = match (found.get(1), found.get(2).map(|name| name.as_str())) {
                (Some(number), _) => return kept(number.as_str()).to_string(),
                (_, None) => kept(&found[3]).as_str().unwrap_or_default().to_owned(),
                (_, Some("name")) => format!("n{}", random_text(8)),
                (_, Some("query")) => query(),
                (_, Some("hash")) => hex::encode(rand::random::<[u8; 20]>()),
                (_, Some("anchor")) => Anchor { path: "src/lib.rs".into(), quote: None }.key(),
                (_, Some("now")) => chrono::Utc::now().to_rfc3339(),
                (_, Some(_)) => {
                    self.texts_used += 1;
                    format!("{}, as case {} showed.", query(), self.texts_used)
                }
            };
            let quoted = json!(text).to_string();
            quoted[1..quoted.len() - 1].to_owned()
        };
        let variable = regex!(
            r#""\$(\w+\.[\w.]*version)"|\$(name|text|query|hash|now|anchor)|\$(\w+(?:\.\w+)+)"#
        );
        variable.replace_all(template, replace).into()
    }
}
