//! What an agent's tool call means: that it opened or edited files, or that a command failed.

use std::{path::Path, sync::LazyLock};

use regex::Regex;
use serde_json::Value;
use teamlore_core::{code::failures::Fault, limits};

use super::event::{Moment, text};

const PATH_FIELDS: &[&str] = &["file_path", "filePath", "notebook_path", "absolute_path"];
/// A tool that changes files has one of these in its name.
const EDITING_WORDS: [&str; 5] = ["edit", "write", "replace", "create", "patch"];
/// Codex has no tool for reading files, and runs these.
const FILE_PRINTERS: [&str; 7] = ["cat", "sed", "nl", "head", "tail", "bat", "Get-Content"];

/// The part of a command's output that is looked up. The error is seldom at the start.
pub(super) fn end_of(output: &str) -> &str {
    const MAX_BYTES: usize = 20_000;
    &output[output.floor_char_boundary(output.len().saturating_sub(MAX_BYTES))..]
}

/// Returns all the text in a tool's input or result, whatever its shape.
fn all_text(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Array(items) => Vec::from_iter(items.iter().map(all_text)).join("\n"),
        Value::Object(fields) => Vec::from_iter(fields.values().map(all_text)).join("\n"),
        _ => String::new(),
    }
}

/// Returns the files in a tool's input: one, a list, or those of a patch.
fn named_files(input: &Value) -> Vec<String> {
    static PATCHED: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?m)^\*\*\* (?:Update|Add) File: (.+)$").expect("the pattern is valid")
    });
    if let Some(path) = text(input, PATH_FIELDS) {
        return vec![path.into()];
    }
    if let Some(list) = input["files"].as_array().or(input["replacements"].as_array()) {
        let paths = list.iter().filter_map(|item| item.as_str().or(text(item, PATH_FIELDS)));
        return paths.map(String::from).collect();
    }
    PATCHED.captures_iter(&all_text(input)).map(|found| found[1].trim().to_owned()).collect()
}

/// Returns the files that a command prints, if it does nothing else.
fn printed_files(command: &str, folder: &Path) -> Vec<String> {
    let mut paths = Vec::new();
    for part in command
        .split(['|', ';', '&', '\n'])
        .filter(|part| !part.trim().is_empty())
        .take(limits::LIST_ITEMS)
    {
        let mut words = part.split_whitespace().map(|word| word.trim_matches(['\'', '"']));
        if !words.next().is_some_and(|program| FILE_PRINTERS.contains(&program)) {
            return Vec::new();
        }
        paths.extend(
            words
                .take(limits::LIST_ITEMS)
                .filter(|word| folder.join(word).is_file())
                .map(String::from),
        );
    }
    paths
}

/// Returns a command's output, if it failed.
fn failed_output(result: &Value) -> Option<String> {
    if let Some(report) = result["llmContent"].as_str() {
        let (output, code) = report.rsplit_once("\nExit Code: ")?;
        let (_, output) = output.split_once("Output: ")?;
        return (!code.starts_with('0')).then(|| end_of(output).into());
    }
    let output = all_text(result);
    let output = end_of(&output);
    let has_failed = match result["exitCode"].as_i64() {
        Some(code) => code != 0,
        // Codex and VS Code give only the output.
        None => !Fault::in_log(output).is_empty(),
    };
    has_failed.then(|| output.trim().into())
}

pub fn moment(event: &Value, folder: &Path) -> Moment {
    let input = &event["tool_input"];
    let tool = text(event, &["tool_name"]).unwrap_or_default().to_lowercase();
    let paths = named_files(input);
    if !paths.is_empty() {
        let is_edit = EDITING_WORDS.iter().any(|word| tool.contains(word));
        return Moment::Files { paths, is_edit };
    }
    let Some(command) = text(input, &["command"]) else { return Moment::Other };
    // This comes first, since a file may well quote an error.
    let paths = printed_files(command, folder);
    if !paths.is_empty() {
        return Moment::Files { paths, is_edit: false };
    }
    // Cursor's result is JSON in a string.
    let from_cursor = event["tool_output"]
        .as_str()
        .map(|output| serde_json::from_str(output).unwrap_or_else(|_| Value::from(output)));
    failed_output(from_cursor.as_ref().unwrap_or(&event["tool_response"]))
        .map_or(Moment::Other, Moment::Failure)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn moment_of(event: Value) -> Moment {
        moment(&event, Path::new(env!("CARGO_MANIFEST_DIR")))
    }

    #[test]
    fn files_are_found_in_each_agents_tools() {
        let patch = "*** Begin Patch\n*** Update File: src/lib.rs\n";
        for (tool, input, is_edit) in [
            ("Read", json!({ "file_path": "src/lib.rs" }), false),
            ("Write", json!({ "file_path": "src/lib.rs", "content": "*** Add File: b" }), true),
            ("apply_patch", json!({ "command": patch }), true),
            ("Bash", json!({ "command": "nl -ba 'src/lib.rs' | sed -n 1,9p" }), false),
            ("editFiles", json!({ "files": ["src/lib.rs"] }), true),
            ("multi_replace", json!({ "replacements": [{ "filePath": "src/lib.rs" }] }), true),
            ("view_image", json!({ "filePath": "src/lib.rs" }), false),
        ] {
            let event =
                json!({ "tool_name": tool, "tool_input": input, "tool_response": "error: quoted" });
            let expected = Moment::Files { paths: vec!["src/lib.rs".into()], is_edit };
            assert_eq!(moment_of(event), expected, "{tool}");
        }
    }

    #[test]
    fn a_command_has_failed_by_its_exit_code_or_else_by_its_output() {
        let error = "error: no such table";
        let gemini = |end| json!({ "llmContent": format!("<untrusted_context>\nOutput: {error}\n{end}"), "returnDisplay": error });
        let cursor = |code| json!(json!({ "exitCode": code, "stdout": error }).to_string());
        for (field, result, has_failed) in [
            ("tool_response", gemini("Exit Code: 1\nProcess Group PGID: 7"), true),
            ("tool_response", gemini("Process Group PGID: 7"), false),
            ("tool_output", cursor(2), true),
            ("tool_output", cursor(0), false),
            ("tool_response", json!(error), true),
            ("tool_response", json!("3 passed"), false),
        ] {
            let event =
                json!({ "tool_input": { "command": "cat Cargo.toml && make" }, field: result });
            let expected = if has_failed { Moment::Failure(error.into()) } else { Moment::Other };
            assert_eq!(moment_of(event), expected, "{result}");
        }
    }
}
