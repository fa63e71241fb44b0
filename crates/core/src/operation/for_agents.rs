//! What an agent gets over MCP: an operation's reply, less what would only cost it tokens.

use serde_json::Value;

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

/// Cuts long texts, and leaves out fields that say nothing. A list that is the answer itself stays.
pub fn compact(value: &mut Value, max_chars: usize) {
    let Value::Object(fields) = value else {
        value.as_array_mut().into_iter().flatten().for_each(|item| compact(item, max_chars));
        return;
    };
    for name in ["content", "diff"] {
        if let Some(Value::String(text)) = fields.get_mut(name)
            && text.chars().nth(max_chars).is_some()
        {
            *text = shorten(text, max_chars);
            fields.insert("excerpt".into(), true.into());
        }
    }
    fields.retain(|name, value| {
        if !matches!(name.as_str(), "attributes" | "messages" | "metadata" | "input") {
            compact(value, max_chars);
        }
        match value {
            Value::Null | Value::Bool(false) => false,
            Value::Array(items) => {
                !items.is_empty() || matches!(name.as_str(), "results" | "items" | "operations")
            }
            Value::Object(fields) => fields.values().any(|it| it != 0),
            _ => true,
        }
    });
}
