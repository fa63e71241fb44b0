//! The tools that an agent is shown. The list is paid for in every conversation, so it is short.

use rmcp::model::{Tool, ToolAnnotations};
use serde_json::{Map, Value, json};
use teamlore_core::{
    Error, Result,
    access::Actor,
    memories::GetMemory,
    operation::{Effect, Operation},
    search::recall::Hit,
    text::shorten,
};

use crate::{Entry, operations};

pub(super) const EXECUTE: &str = "execute";
/// Claude Code shows other tools only once the model has searched for them.
const ALWAYS_LOADED: [&str; 3] = ["context", "recall", "remember"];
/// The most characters of a memory's text that are returned when it is read by its id.
pub(super) const MAX_CHARS: usize = 60_000;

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

/// The instruction files that a client reads unasked, by a word of the name that it gives.
const INSTRUCTION_FILES: [(&str, &[&str]); 5] = [
    ("claude-code", &["CLAUDE.md", ".claude/CLAUDE.md"]),
    ("codex", &["AGENTS.md"]),
    ("cursor", &["AGENTS.md"]),
    ("opencode", &["AGENTS.md"]),
    ("gemini", &["GEMINI.md"]),
];

/// Has a briefing leave out what the client's instruction files say, unless the call names those itself.
pub(super) fn assume_instructions_read(client: &str, input: &mut Value) {
    let client = client.to_lowercase();
    let files = INSTRUCTION_FILES.iter().find(|(name, _)| client.contains(name));
    if let (Some((_, files)), Some(input)) = (files, input.as_object_mut())
        && !input.contains_key("known_blocks")
    {
        input.entry("already_read").or_insert(json!(files));
    }
}

/// Unless the call says how many hits it wants, has a recall give only strong ones. Returns whether it did.
pub(super) fn default_to_strong_hits(input: &mut Value) -> bool {
    let Some(input) = input.as_object_mut() else { return false };
    let is_default =
        ["limit", "only_strong"].iter().all(|name| input.get(*name).is_none_or(Value::is_null));
    if is_default {
        input.insert("only_strong".into(), true.into());
    }
    is_default
}

/// Takes out of a recall's hits what an agent seldom acts on.
pub(super) fn shorten_hits(reply: &mut Value) {
    for hit in
        reply["results"].as_array_mut().into_iter().flatten().filter_map(Value::as_object_mut)
    {
        hit.retain(|name, _| !["score", "confidence", "author", "tags"].contains(&name.as_str()));
        if let Some(Value::String(time)) = hit.get_mut("created_at") {
            time.truncate("2026-03-01".len());
        }
    }
}

/// Returns the operation that a tool call stands for, and its input.
pub(super) fn resolve(
    name: &str,
    mut arguments: Map<String, Value>,
) -> Result<(&'static Entry, Value)> {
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

/// How much of a memory's text a reply to this tool call may hold. An agent's context is small.
pub(super) fn max_chars(entry: Option<&Entry>) -> usize {
    match entry {
        Some(entry) if entry.spec.name == GetMemory::SPEC.name => MAX_CHARS,
        _ => Hit::WHOLE_CHARS + 1_000,
    }
}

/// Cuts long texts, and leaves out fields that say nothing. A list that is the answer itself stays.
pub(super) fn compact(value: &mut Value, max_chars: usize) {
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
