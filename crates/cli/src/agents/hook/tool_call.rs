//! What an agent's tool call means: that it opened or edited files, or that a command failed.

use std::path::Path;

use regex::regex;
use serde_json::Value;
use teamlore_core::{code::failures::Fault, limits};

use super::event::{Moment, text};

/// A change that a tool makes to one file.
#[derive(Debug, PartialEq)]
pub struct Edit {
    pub path: String,
    /// `None` if the whole file is written.
    pub old: Option<String>,
    pub new: String,
}

const NEW_TEXT_FIELDS: &[&str] =
    &["new_string", "newString", "new_str", "content", "file_text", "new_source", "code"];
const OLD_TEXT_FIELDS: &[&str] = &["old_string", "oldString", "old_str"];
const PATH_FIELDS: &[&str] = &["file_path", "filePath", "notebook_path", "absolute_path", "path"];
/// A tool that changes files has one of these in its name.
const EDITING_WORDS: [&str; 5] = ["edit", "write", "replace", "create", "patch"];
/// Codex has no tool for reading files, and runs these.
const FILE_PRINTERS: [&str; 7] = ["cat", "sed", "nl", "head", "tail", "bat", "Get-Content"];

/// What these print may quote an error, and is none.
const LOOKING_PROGRAMS: [&str; 10] =
    ["rg", "grep", "ls", "find", "wc", "echo", "printf", "pwd", "sort", "jq"];
const LOOKING_VERBS: [&str; 6] = ["diff", "log", "show", "grep", "status", "blame"];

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
    let patched_pattern = regex!(r"(?m)^\*\*\* (?:Update|Add) File: (.+)$");
    if let Some(path) = text(input, PATH_FIELDS) {
        return vec![path.into()];
    }
    if let Some(list) = input["files"].as_array().or(input["replacements"].as_array()) {
        let paths = list.iter().filter_map(|item| item.as_str().or(text(item, PATH_FIELDS)));
        return paths.map(String::from).collect();
    }
    patched_pattern
        .captures_iter(&all_text(input))
        .map(|found| found[1].trim().to_owned())
        .collect()
}

/// Returns what an editing tool's input does to the file at `path`.
fn edit_of(path: &str, input: &Value) -> Edit {
    let all = all_text(input);
    // A patch has a section for each file, which starts like `*** Update File: PATH`.
    let is_its_section = |section: &&str| {
        let heading = section.lines().next().unwrap_or_default();
        heading.split_once(" File: ").is_some_and(|(_, named)| named.trim() == path)
    };
    if let Some(section) = all.split("\n*** ").find(is_its_section) {
        let lines = section.lines();
        let marked = |mark| {
            Vec::from_iter(lines.clone().filter_map(|line| line.strip_prefix(mark))).join("\n")
        };
        return Edit { path: path.into(), old: Some(marked('-')), new: marked('+') };
    }
    let steps = input["edits"]
        .as_array()
        .or(input["replacements"].as_array())
        .map_or(std::slice::from_ref(input), Vec::as_slice);
    let steps = steps.iter().filter(|step| text(step, PATH_FIELDS).is_none_or(|own| own == path));
    let joined =
        |fields| Vec::from_iter(steps.clone().filter_map(|step| text(step, fields))).join("\n");
    let old = joined(OLD_TEXT_FIELDS);
    Edit {
        path: path.into(),
        old: if old.is_empty() { None } else { Some(old) },
        new: joined(NEW_TEXT_FIELDS),
    }
}

/// Returns the files that a command prints, and whether it does nothing that could fail a build.
fn printed_files(command: &str, folder: &Path) -> (Vec<String>, bool) {
    let mut folder = folder.to_owned();
    let mut paths = Vec::new();
    let mut only_looks = true;
    for part in command.split(['|', ';', '&', '\n']).take(limits::LIST_ITEMS) {
        let mut words = part
            .split_whitespace()
            .map(|word| word.trim_matches(['\'', '"', '(', ')']))
            .take(limits::LIST_ITEMS);
        match words.next() {
            None => {}
            Some("cd") => folder.push(words.next().unwrap_or_default()),
            Some(program) if FILE_PRINTERS.contains(&program) => {
                let files = words
                    .take_while(|word| !word.starts_with('>'))
                    .map(|word| folder.join(word))
                    .filter(|path| path.is_file());
                paths.extend(files.map(|path| path.to_string_lossy().into_owned()));
            }
            Some("git") => {
                only_looks &= words.next().is_some_and(|verb| LOOKING_VERBS.contains(&verb));
            }
            // This is what is left of `2>&1`.
            Some("1") => {}
            Some(program) => only_looks &= LOOKING_PROGRAMS.contains(&program),
        }
    }
    (paths, only_looks)
}

/// Returns a command's output, if it failed.
fn failed_output(result: &Value) -> Option<String> {
    // Gemini's result has this field.
    if let Some(report) = result["llmContent"].as_str() {
        let (output, code) = report.rsplit_once("\nExit Code: ")?;
        let (_, output) = output.split_once("Output: ")?;
        let has_failed = !code.starts_with('0');
        return has_failed.then(|| end_of(output).into());
    }
    if let Some(report) = result["text_result_for_llm"].as_str() {
        let (output, code) = report.rsplit_once("completed with exit code ")?;
        // The code stands in a tag after the output: `<shellId: 0 completed with exit code 1>`.
        let output = end_of(output.rsplit_once('<').map_or(output, |(output, _)| output));
        let has_failed = !code.starts_with('0') || !Fault::in_log(output).is_empty();
        return has_failed.then(|| output.trim().into());
    }
    let output = all_text(result);
    let output = end_of(&output);
    let has_failed = match result["exitCode"].as_i64() {
        Some(1..) => true,
        // Most agents give only the output, and a pipe into `tail` hides the exit code.
        _ => !Fault::in_log(output).is_empty(),
    };
    has_failed.then(|| output.trim().into())
}

pub fn moment(event: &Value, folder: &Path) -> Moment {
    let input = &event["tool_input"];
    let tool = text(event, &["tool_name"]).unwrap_or_default().to_lowercase();
    // A search's `path` is where it looks, and that file may never be opened.
    let is_search = ["grep", "glob", "search", "list"].iter().any(|word| tool.contains(word))
        && !tool.contains("replace");
    let paths = if is_search { Vec::new() } else { named_files(input) };
    if !paths.is_empty() {
        let is_edit = EDITING_WORDS.iter().any(|word| tool.contains(word));
        let edits = if is_edit {
            paths.iter().map(|path| edit_of(path, input)).collect()
        } else {
            Vec::new()
        };
        return Moment::Files { paths, edits };
    }
    let Some(command) = text(input, &["command"]) else { return Moment::Other };
    let (paths, only_looks) = printed_files(command, folder);
    let opened =
        if paths.is_empty() { Moment::Other } else { Moment::Files { paths, edits: Vec::new() } };
    // A file may well quote an error.
    if only_looks {
        return opened;
    }
    // Cursor's result is JSON in a string.
    let from_cursor = event["tool_output"]
        .as_str()
        .map(|output| serde_json::from_str(output).unwrap_or_else(|_| Value::from(output)));
    let result =
        from_cursor.as_ref().or(event.get("tool_result")).unwrap_or(&event["tool_response"]);
    failed_output(result).map_or(opened, Moment::Failure)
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
            ("Bash", json!({ "command": "cd src && rg -n main . ; sed -n 1,9p lib.rs" }), false),
            ("editFiles", json!({ "files": ["src/lib.rs"] }), true),
            ("multi_replace", json!({ "replacements": [{ "filePath": "src/lib.rs" }] }), true),
            ("view_image", json!({ "filePath": "src/lib.rs" }), false),
        ] {
            let event =
                json!({ "tool_name": tool, "tool_input": input, "tool_response": "error: quoted" });
            let Moment::Files { paths, edits } = moment_of(event) else { panic!("{tool}") };
            assert!(
                paths.len() == 1 && paths[0].ends_with("src/lib.rs") && edits.is_empty() != is_edit,
                "{tool}"
            );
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
            ("tool_output", cursor(0), true),
            (
                "tool_result",
                json!({ "text_result_for_llm": format!("{error}\n<shellId: 0 completed with exit code 1>") }),
                true,
            ),
            ("tool_response", json!(error), true),
            ("tool_response", json!("3 passed"), false),
        ] {
            let event = json!({ "tool_input": { "command": "make 2>&1 | tail" }, field: result });
            let expected = if has_failed { Moment::Failure(error.into()) } else { Moment::Other };
            assert_eq!(moment_of(event), expected, "{result}");
        }
    }

    #[test]
    fn a_patch_gives_each_file_its_own_lines() {
        let patch = "*** Begin Patch\n*** Update File: a.tsx\n+x\n*** Update File: a.ts\n-w\n+y\n*** End Patch";
        let edit = edit_of("a.ts", &json!({ "command": patch }));
        assert_eq!((edit.old.as_deref(), edit.new.as_str()), (Some("w"), "y"));
    }
}
