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

fn input(value: &Value) -> CstInputValue {
    match value {
        Value::String(text) => CstInputValue::String(text.clone()),
        Value::Array(items) => CstInputValue::Array(items.iter().map(input).collect()),
        Value::Object(fields) => CstInputValue::Object(
            fields.iter().map(|(name, it)| (name.clone(), input(it))).collect(),
        ),
        number => CstInputValue::Number(number.to_string()),
    }
}

fn object_in(parent: &CstObject, name: &str) -> Result<CstObject> {
    parent.object_value_or_create(name).with_context(|| format!("`{name}` is not an object"))
}

fn set(object: &CstObject, name: &str, value: &Value) -> Result<()> {
    match (value, object.get(name)) {
        (Value::Object(fields), Some(_)) => {
            return fields
                .iter()
                .try_for_each(|(inner, it)| set(&object_in(object, name)?, inner, it));
        }
        (_, Some(old))
            if old.value().and_then(|it| it.to_serde_value()).as_ref() == Some(value) => {}
        (_, Some(old)) => old.set_value(input(value)),
        (_, None) => drop(object.append(name, input(value))),
    }
    Ok(())
}

fn edit_json(text: &str, edit: impl FnOnce(&CstObject) -> Result<()>) -> Result<String> {
    let body = text.trim_start_matches('\u{feff}');
    let root = CstRootNode::parse(
        if body.trim().is_empty() { "{\n}\n" } else { body },
        &ParseOptions::default(),
    )?;
    edit(&root.object_value_or_create().context("it is not a JSON object")?)?;
    Ok(format!("{}{root}", &text[..text.len() - body.len()]))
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
                old.get(name).and_then(|it| it.value()?.to_serde_value()).as_ref()
                    == entry.get(name)
            };
            if !["url", "serverUrl", "command", "args"].iter().all(is_same) {
                let is_stale = |field: &CstObjectProp| {
                    field
                        .name()
                        .and_then(|it| it.decoded_value().ok())
                        .is_some_and(|it| is_about_connecting(&it))
                };
                old.properties().into_iter().filter(is_stale).for_each(CstObjectProp::remove);
            }
        }
        set(&servers, NAME, entry)
    })
}

fn is_our_hook(hook: &CstObject) -> bool {
    let written = hook.get("command").and_then(|field| field.value()?.to_serde_value());
    written.as_ref().and_then(Value::as_str).is_some_and(|written| {
        ["teamlore hook --url ", "teamlore hook --agent "]
            .iter()
            .any(|start| written.starts_with(start))
            && (written.ends_with("; exit 0") || written.ends_with("2>/dev/null || true"))
    })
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
            match grouped
                .filter_map(|hook| hook.as_object())
                .chain(items.iter().cloned())
                .find(is_our_hook)
            {
                Some(hook) => set(&hook, "command", &command.into())?,
                None => drop(list.append(input(&file.entry(command, tools)))),
            }
        }
        Ok(())
    })
}

fn add_to_list(object: &CstObject, name: &str, item: &str) -> Result<()> {
    let list =
        object.array_value_or_create(name).with_context(|| format!("`{name}` is not a list"))?;
    if !list.elements().iter().any(|listed| listed.to_serde_value() == Some(item.into())) {
        list.append(input(&item.into()));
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

pub fn with_toml_server(text: &str, section: &str, entry: &Value) -> Result<String> {
    let mut document: DocumentMut = text.parse()?;
    let before = document.to_string();
    let server = table_in(table_in(document.as_table_mut(), section)?, NAME)?;
    if server.get("url").and_then(Item::as_str) != entry["url"].as_str() {
        let stale = Vec::from_iter(
            server.iter().map(|(name, _)| name.to_owned()).filter(|name| is_about_connecting(name)),
        );
        stale.iter().for_each(|name| drop(server.remove(name)));
    }
    let mut fields: Vec<(Option<&str>, &String, &Value)> = Vec::new();
    for (name, value) in entry.as_object().into_iter().flatten() {
        match value.as_object().filter(|_| server.contains_key(name)) {
            Some(inner) => {
                fields.extend(inner.iter().map(|(inner, it)| (Some(name.as_str()), inner, it)))
            }
            None => fields.push((None, name, value)),
        }
    }
    for (within, name, value) in fields {
        let table = match within {
            Some(within) => table_in(server, within)?,
            None => &mut *server,
        };
        let mut value = toml_value(value);
        match table.get_mut(name).and_then(Item::as_value_mut) {
            Some(old) => {
                *value.decor_mut() = old.decor().clone();
                *old = value;
            }
            None => drop(table.insert(name, Item::Value(value))),
        }
    }
    let after = document.to_string();
    Ok(if after == before {
        text.into()
    } else if text.contains("\r\n") {
        after.replace("\r\n", "\n").replace('\n', "\r\n")
    } else {
        after
    })
}

/// Teamlore's entry in an editor's settings, as text. Fails if the editor could not read them either.
pub fn written_entry(file: &str, text: &str, section: &str) -> Result<Option<String>> {
    if file.ends_with(".toml") {
        return Ok(text
            .parse::<DocumentMut>()?
            .get(section)
            .and_then(|it| it.get(NAME))
            .map(ToString::to_string));
    }
    edit_json(text, |_| Ok(()))?;
    Ok(json_field(text, section, NAME).map(|it| it.to_string()))
}

/// Removes Teamlore's server, hooks and permissions, and what they leave empty. Returns whether `node` itself should go.
fn prune(node: &CstNode, is_section: bool, section: &str) -> bool {
    let mut was_pruned = false;
    if let Some(object) = node.as_object() {
        if is_our_hook(&object) {
            return true;
        }
        for field in object.properties() {
            let name = field.name().and_then(|name| name.decoded_value().ok()).unwrap_or_default();
            if is_section && name == NAME
                || field.value().is_some_and(|value| prune(&value, name == section, section))
            {
                field.remove();
                was_pruned = true;
            }
        }
        // These mean nothing by themselves.
        let is_filler = |field: &CstObjectProp| {
            let name = field.name().and_then(|name| name.decoded_value().ok()).unwrap_or_default();
            let value = field.value().and_then(|value| value.to_serde_value());
            name == "matcher"
                || name == "version"
                || name == "instructions" && value == Some(["CLAUDE.md"].into())
        };
        return was_pruned && object.properties().iter().all(is_filler);
    }
    let Some(list) = node.as_array() else {
        let text = node.to_serde_value();
        return ALLOWED_TOOLS
            .iter()
            .any(|tool| text == Some(format!("mcp__{NAME}__{tool}").into()));
    };
    for item in list.elements().into_iter().filter(|item| prune(item, false, section)) {
        item.remove();
        was_pruned = true;
    }
    was_pruned && list.elements().is_empty()
}

/// Returns a settings file without what `init` put in it, or no text if that was all it held.
pub fn without_teamlore(file: &str, text: &str, section: &str) -> Result<String> {
    if file.ends_with(".toml") {
        let mut document: DocumentMut = text.parse()?;
        let servers = document.get_mut(section).and_then(Item::as_table_like_mut);
        return Ok(match servers.and_then(|servers| servers.remove(NAME)) {
            Some(_) if text.contains("\r\n") => {
                document.to_string().replace("\r\n", "\n").replace('\n', "\r\n")
            }
            Some(_) => document.to_string(),
            None => text.into(),
        });
    }
    // Someone who has only allowed its tools has done that themselves.
    if !text.contains("teamlore hook") && server_entry(file, text, section).is_none() {
        return Ok(text.into());
    }
    let mut is_empty = false;
    let rest = edit_json(text, |root| {
        is_empty = prune(&root.clone().into(), false, section);
        Ok(())
    })?;
    let has_comment = rest.contains('/');
    Ok(if is_empty && !has_comment { String::new() } else { rest })
}
