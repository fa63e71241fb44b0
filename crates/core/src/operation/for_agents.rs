//! What an agent gets over MCP: an operation's reply, less what would only cost it tokens.

use serde_json::{Map, Value};

use crate::text::shorten;

/// The most characters of a text in an agent's reply. A hit's whole text fits.
const TEXT_CHARS: usize = 3_000;
/// The most characters of a memory's text that an agent gets when it reads the memory by its id.
pub const WHOLE_TEXT_CHARS: usize = 60_000;

/// How an agent's call differs from the same call over REST. Each operation declares its own.
#[derive(Clone, Copy)]
pub struct ForAgents {
    /// Fills in what the call leaves unsaid, given the name of the client.
    pub defaults: fn(input: &mut Value, client: &str),
    /// Takes fields out of the reply, given the input as the agent sent it.
    pub trim: fn(reply: &mut Value, input: &Value),
    /// Longer texts are cut, and marked `excerpt`.
    pub max_chars: usize,
}

impl ForAgents {
    pub const USUAL: Self = Self { defaults: |_, _| {}, trim: |_, _| {}, max_chars: TEXT_CHARS };
}

/// These fields hold a caller's own JSON or a schema, so nothing inside them is cut or left out.
const VERBATIM_FIELDS: [&str; 4] = ["attributes", "messages", "metadata", "input"];
/// These lists are the answer itself, so they stay even when they are empty.
const ANSWER_FIELDS: [&str; 3] = ["results", "items", "operations"];

/// Cuts long texts, and leaves out fields that say nothing.
pub fn compact(value: &mut Value, max_chars: usize) {
    match value {
        Value::Array(items) => {
            for item in items {
                compact(item, max_chars);
            }
        }
        Value::Object(fields) => compact_fields(fields, max_chars),
        _ => {}
    }
}

fn compact_fields(fields: &mut Map<String, Value>, max_chars: usize) {
    for name in ["content", "diff"] {
        if let Some(Value::String(text)) = fields.get_mut(name)
            && text.chars().nth(max_chars).is_some()
        {
            *text = shorten(text, max_chars);
            fields.insert("excerpt".into(), true.into());
        }
    }
    for (name, value) in fields.iter_mut() {
        if !VERBATIM_FIELDS.contains(&name.as_str()) {
            compact(value, max_chars);
        }
    }
    fields.retain(|name, value| says_something(name, value));
}

fn says_something(name: &str, value: &Value) -> bool {
    match value {
        Value::Null | Value::Bool(false) => false,
        Value::Array(items) => !items.is_empty() || ANSWER_FIELDS.contains(&name),
        Value::Object(fields) if VERBATIM_FIELDS.contains(&name) => !fields.is_empty(),
        // An object of counts, such as `feedback`, says nothing while they are all 0.
        Value::Object(fields) => fields.values().any(|count| count != 0),
        _ => true,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_callers_own_zero_stays_and_an_empty_count_goes() {
        let mut reply = serde_json::json!({
            "attributes": { "retries": 0 }, "metadata": {}, "feedback": { "useful": 0 },
        });
        compact(&mut reply, TEXT_CHARS);
        assert_eq!(reply, serde_json::json!({ "attributes": { "retries": 0 } }));
    }
}
