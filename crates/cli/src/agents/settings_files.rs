//! Edits editors' settings, keeping the user's other settings, comments and layout.

use anyhow::{Context, Result};
use jsonc_parser::{
    ParseOptions,
    cst::{CstInputValue, CstNode, CstObject, CstObjectProp, CstRootNode},
};
use serde_json::Value;
use toml_edit::{DocumentMut, Item, TableLike};

use super::{hook::Agent, hook_files::HookFile};

pub const NAME: &str = "teamlore";
/// None of them changes what is confirmed.
const ALLOWED_TOOLS: [&str; 4] = ["context", "recall", "remember", "mend"];

/// The fields that say how to connect, or with what credential. An entry's others, such as `disabled`, are the user's.
fn is_about_connecting(field: &str) -> bool {
    ["type", "url", "command", "args", "env", "header", "auth", "token"]
        .iter()
        .any(|word| field.to_lowercase().contains(word))
}

fn field_name(field: &CstObjectProp) -> String {
    field.name().and_then(|name| name.decoded_value().ok()).unwrap_or_default()
}

fn field_value(field: &CstObjectProp) -> Option<Value> {
    field.value()?.to_serde_value()
}

fn json_input(value: &Value) -> CstInputValue {
    match value {
        Value::String(text) => CstInputValue::String(text.clone()),
        Value::Array(items) => CstInputValue::Array(items.iter().map(json_input).collect()),
        Value::Object(fields) => CstInputValue::Object(
            fields.iter().map(|(name, it)| (name.clone(), json_input(it))).collect(),
        ),
        number => CstInputValue::Number(number.to_string()),
    }
}

fn object_in(parent: &CstObject, name: &str) -> Result<CstObject> {
    parent.object_value_or_create(name).with_context(|| format!("`{name}` is not an object"))
}

/// An object is set field by field, so that the user's other fields in it stay.
fn set(object: &CstObject, name: &str, value: &Value) -> Result<()> {
    let Some(old) = object.get(name) else {
        object.append(name, json_input(value));
        return Ok(());
    };
    if let Value::Object(fields) = value {
        for (inner_name, inner_value) in fields {
            set(&object_in(object, name)?, inner_name, inner_value)?;
        }
    } else if field_value(&old).as_ref() != Some(value) {
        old.set_value(json_input(value));
    }
    Ok(())
}

fn edit_json(text: &str, edit: impl FnOnce(&CstObject) -> Result<()>) -> Result<String> {
    let body = text.trim_start_matches('\u{feff}');
    let byte_order_mark = &text[..text.len() - body.len()];
    let json = if body.trim().is_empty() { "{\n}\n" } else { body };
    let root = CstRootNode::parse(json, &ParseOptions::default())?;
    edit(&root.object_value_or_create().context("it is not a JSON object")?)?;
    Ok(format!("{byte_order_mark}{root}"))
}

/// Teamlore's entry in a JSON or TOML file of MCP servers.
pub fn server_entry(file: &str, text: &str, section: &str) -> Option<Value> {
    if !file.ends_with(".toml") {
        return json_field(text, section, NAME);
    }
    let settings: Value = toml_edit::de::from_str(text).ok()?;
    settings.get(section)?.get(NAME).cloned()
}

fn json_field(text: &str, section: &str, name: &str) -> Option<Value> {
    let root =
        CstRootNode::parse(text.trim_start_matches('\u{feff}'), &ParseOptions::default()).ok()?;
    root.object_value()?.object_value(section)?.get(name)?.value()?.to_serde_value()
}

pub fn with_json_server(text: &str, section: &str, entry: &Value) -> Result<String> {
    edit_json(text, |root| {
        let servers = object_in(root, section)?;
        if let Some(old) = servers.object_value(NAME) {
            // A credential that was meant for another server must not go to this one.
            let is_same = |name: &&str| {
                let old_value = old.get(name).and_then(|field| field_value(&field));
                old_value.as_ref() == entry.get(name)
            };
            if !["url", "serverUrl", "command", "args"].iter().all(is_same) {
                for field in old.properties() {
                    if is_about_connecting(&field_name(&field)) {
                        field.remove();
                    }
                }
            }
        }
        set(&servers, NAME, entry)
    })
}

fn is_our_hook(hook: &CstObject) -> bool {
    let Some(Value::String(command)) = hook.get("command").and_then(|field| field_value(&field))
    else {
        return false;
    };
    let starts_as_ours = command.starts_with("teamlore hook --url ")
        || command.starts_with("teamlore hook --agent ");
    let ends_as_ours = command.ends_with("; exit 0") || command.ends_with("2>/dev/null || true");
    starts_as_ours && ends_as_ours
}

pub(super) fn with_hooks(text: &str, file: &HookFile, command: &str) -> Result<String> {
    edit_json(text, |root| {
        if file.agent == Agent::Cursor && root.get("version").is_none() {
            set(root, "version", &1.into())?;
        }
        let events = object_in(root, "hooks")?;
        for &(event, tools) in file.events {
            let list = events
                .array_value_or_create(event)
                .with_context(|| format!("`{event}` is not a list"))?;
            // An item is a hook, or a group of them.
            let items = Vec::from_iter(list.elements().iter().filter_map(CstNode::as_object));
            let grouped = items
                .iter()
                .filter_map(|item| item.array_value("hooks"))
                .flat_map(|group| group.elements());
            let mut hooks =
                grouped.filter_map(|hook| hook.as_object()).chain(items.iter().cloned());
            if let Some(hook) = hooks.find(is_our_hook) {
                set(&hook, "command", &command.into())?;
            } else {
                list.append(json_input(&file.entry(command, tools)));
            }
        }
        Ok(())
    })
}

fn add_to_list(object: &CstObject, name: &str, item: &str) -> Result<()> {
    let list =
        object.array_value_or_create(name).with_context(|| format!("`{name}` is not a list"))?;
    if !list.elements().iter().any(|listed| listed.to_serde_value() == Some(item.into())) {
        list.append(json_input(&item.into()));
    }
    Ok(())
}

/// Adds a file to those that OpenCode reads besides AGENTS.md.
pub fn with_instructions(text: &str, file: &str) -> Result<String> {
    edit_json(text, |root| add_to_list(root, "instructions", file))
}

/// Lets Claude Code read memories and store drafts without asking. Unattended, it refuses any tool that is not listed.
pub fn with_allowed_tools(text: &str) -> Result<String> {
    edit_json(text, |root| {
        let permissions = object_in(root, "permissions")?;
        ALLOWED_TOOLS.iter().try_for_each(|tool| {
            add_to_list(&permissions, "allow", &format!("mcp__{NAME}__{tool}"))
        })
    })
}

/// Returns the instruction files that Gemini's settings name in place of GEMINI.md.
pub fn gemini_instructions(text: &str) -> Vec<String> {
    match json_field(text, "context", "fileName") {
        Some(Value::String(name)) => vec![name],
        names => names.and_then(|names| serde_json::from_value(names).ok()).unwrap_or_default(),
    }
}

fn toml_value(value: &Value) -> toml_edit::Value {
    match value {
        Value::Array(items) => items.iter().map(toml_value).collect(),
        Value::Object(fields) => {
            fields.iter().map(|(name, it)| (name.as_str(), toml_value(it))).collect()
        }
        text => text.as_str().unwrap_or_default().into(),
    }
}

fn table_in<'a>(parent: &'a mut dyn TableLike, name: &str) -> Result<&'a mut dyn TableLike> {
    let mut table = toml_edit::Table::new();
    table.set_implicit(true);
    parent
        .entry(name)
        .or_insert(Item::Table(table))
        .as_table_like_mut()
        .with_context(|| format!("`{name}` is not a table"))
}

/// Keeps the comments and spaces around an old value.
fn set_toml(table: &mut dyn TableLike, name: &str, value: &Value) {
    let mut value = toml_value(value);
    if let Some(old) = table.get_mut(name).and_then(Item::as_value_mut) {
        *value.decor_mut() = old.decor().clone();
        *old = value;
    } else {
        table.insert(name, Item::Value(value));
    }
}

fn with_line_endings_of(old: &str, new: String) -> String {
    if old.contains("\r\n") { new.replace("\r\n", "\n").replace('\n', "\r\n") } else { new }
}

pub fn with_toml_server(text: &str, section: &str, entry: &Value) -> Result<String> {
    let mut document: DocumentMut = text.parse()?;
    let before = document.to_string();
    let server = table_in(table_in(document.as_table_mut(), section)?, NAME)?;
    // A credential that was meant for another server must not go to this one.
    if server.get("url").and_then(Item::as_str) != entry["url"].as_str() {
        let stale = Vec::from_iter(
            server.iter().map(|(name, _)| name.to_owned()).filter(|name| is_about_connecting(name)),
        );
        for name in stale {
            server.remove(&name);
        }
    }
    for (name, value) in entry.as_object().into_iter().flatten() {
        match value {
            // A table that is there already keeps the user's other fields.
            Value::Object(fields) if server.contains_key(name) => {
                for (inner_name, inner_value) in fields {
                    set_toml(table_in(server, name)?, inner_name, inner_value);
                }
            }
            _ => set_toml(server, name, value),
        }
    }
    let after = document.to_string();
    Ok(if after == before { text.into() } else { with_line_endings_of(text, after) })
}

/// Teamlore's entry in an editor's settings, as text. Fails if the editor could not read them either.
pub fn written_entry(file: &str, text: &str, section: &str) -> Result<Option<String>> {
    if file.ends_with(".toml") {
        let document: DocumentMut = text.parse()?;
        let entry = document.get(section).and_then(|servers| servers.get(NAME));
        return Ok(entry.map(ToString::to_string));
    }
    // An edit that changes nothing still fails on text that is no JSON object.
    edit_json(text, |_| Ok(()))?;
    Ok(json_field(text, section, NAME).map(|it| it.to_string()))
}

/// Whether a field means nothing by itself.
fn is_filler(field: &CstObjectProp) -> bool {
    match field_name(field).as_str() {
        "matcher" | "version" => true,
        "instructions" => field_value(field) == Some(["CLAUDE.md"].into()),
        _ => false,
    }
}

/// Removes Teamlore's server, hooks and permissions, and what they leave empty. Returns whether
/// `node` itself should go. `node_name` is the field that holds it, if one does.
fn prune(node: &CstNode, node_name: Option<&str>, section: &str) -> bool {
    let mut was_pruned = false;
    if let Some(object) = node.as_object() {
        if is_our_hook(&object) {
            return true;
        }
        for field in object.properties() {
            let name = field_name(&field);
            let is_our_server = node_name == Some(section) && name == NAME;
            if is_our_server
                || field.value().is_some_and(|value| prune(&value, Some(&name), section))
            {
                field.remove();
                was_pruned = true;
            }
        }
        was_pruned && object.properties().iter().all(is_filler)
    } else if let Some(list) = node.as_array() {
        for item in list.elements() {
            if prune(&item, None, section) {
                item.remove();
                was_pruned = true;
            }
        }
        was_pruned && list.elements().is_empty()
    } else {
        let text = node.to_serde_value();
        ALLOWED_TOOLS.iter().any(|tool| text == Some(format!("mcp__{NAME}__{tool}").into()))
    }
}

/// Returns a settings file without what `init` put in it, or no text if that was all it held.
pub fn without_teamlore(file: &str, text: &str, section: &str) -> Result<String> {
    if file.ends_with(".toml") {
        let mut document: DocumentMut = text.parse()?;
        let servers = document.get_mut(section).and_then(Item::as_table_like_mut);
        return Ok(match servers.and_then(|servers| servers.remove(NAME)) {
            Some(_) => with_line_endings_of(text, document.to_string()),
            None => text.into(),
        });
    }
    // Someone who has only allowed its tools has done that themselves.
    if !text.contains("teamlore hook") && server_entry(file, text, section).is_none() {
        return Ok(text.into());
    }
    let mut is_empty = false;
    let rest = edit_json(text, |root| {
        is_empty = prune(&root.clone().into(), None, section);
        Ok(())
    })?;
    let has_comment = rest.contains('/');
    Ok(if is_empty && !has_comment { String::new() } else { rest })
}
