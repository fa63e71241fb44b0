//! The tools that an agent is shown. The list is paid for in every conversation, so it is short.

use rmcp::model::{Tool, ToolAnnotations};
use serde_json::{Map, Value, json};
use teamlore_core::{Error, Result, access::Actor, operation::Effect};

use crate::{Endpoint, operations};

pub(super) const EXECUTE: &str = "execute";
/// Claude Code shows other tools only once the model has searched for them.
const ALWAYS_LOADED: [&str; 3] = ["context", "recall", "remember"];

/// The operations that are listed as tools, and the arguments shown for each. Unlisted arguments
/// are still accepted.
const LISTED: [(&str, &[&str]); 12] = [
    ("context", &["task", "project", "paths", "branch", "already_read"]),
    ("recall", &["query", "project", "status", "kinds", "tags", "since", "limit", "max_tokens"]),
    (
        "remember",
        &[
            "content",
            "kind",
            "title",
            "tags",
            "importance",
            "project",
            "anchors",
            "when",
            "warn_on",
            "branch",
            "visibility",
            "supersedes",
        ],
    ),
    ("reconcile", &["id", "other", "verdict"]),
    ("revise", &["id", "version", "content", "title", "tags", "reason"]),
    ("mend", &["id", "version", "content", "anchors", "retire"]),
    ("forget", &["id", "version", "query", "min_score", "reason"]),
    ("feedback", &["id", "vote", "note"]),
    ("browse_memory", &["project", "status", "tags", "cursor", "limit"]),
    ("memory_summary", &["project"]),
    ("review", &["id", "status", "version", "note"]),
    ("discover", &["query", "name"]),
];

pub(super) fn list(actor: &Actor) -> Vec<Tool> {
    let listed = LISTED.iter().filter_map(|(name, arguments)| {
        let entry = operations::named(name).ok().filter(|it| actor.can(it.spec.scope))?;
        let mut schema = entry.input.clone();
        schema["properties"].as_object_mut()?.retain(|name, _| arguments.contains(&name.as_str()));
        Some(tool(entry.spec.name, &entry.description, schema, entry.spec.effect))
    });
    let execute = json!({
        "type": "object",
        "required": ["operation"],
        "properties": { "operation": { "type": "string" }, "arguments": { "type": "object" } },
    });
    let description = "Run an operation that `discover` showed.";
    listed.chain([tool(EXECUTE, description, execute, Effect::Destroys)]).collect()
}

fn tool(name: &'static str, description: &str, schema: Value, effect: Effect) -> Tool {
    let annotations = match effect {
        Effect::Reads => ToolAnnotations::new().read_only(true),
        _ => ToolAnnotations::new().destructive(effect == Effect::Destroys),
    };
    let schema: Map<String, Value> = serde_json::from_value(schema).unwrap_or_default();
    // Left unsaid, `openWorldHint` is true, and Codex then asks before every call.
    let tool = Tool::new(name, description.to_owned(), schema)
        .with_annotations(annotations.open_world(false));
    if !ALWAYS_LOADED.contains(&name) {
        return tool;
    }
    tool.with_meta(Map::from_iter([("anthropic/alwaysLoad".to_owned(), true.into())]).into())
}

/// Returns the operation that a tool call stands for, and its input.
pub(super) fn resolve(
    name: &str,
    mut arguments: Map<String, Value>,
) -> Result<(&'static Endpoint, Value)> {
    if name != EXECUTE {
        return Ok((operations::named(name)?, arguments.into()));
    }
    let operation = arguments.remove("operation");
    let input = arguments.remove("arguments").filter(|input| !input.is_null());
    match operation {
        Some(Value::String(name)) if arguments.is_empty() => {
            Ok((operations::named(&name)?, input.unwrap_or_else(|| json!({}))))
        }
        _ => {
            Err(Error::invalid("`execute` takes `operation`, a name, and `arguments`, an object."))
        }
    }
}
