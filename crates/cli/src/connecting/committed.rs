//! Reads back what `init` wrote into a repository.

use std::path::Path;

use clap::ValueEnum;
use serde_json::Value;
use teamlore_core::projects::ProjectRef;

use super::{editors::Editor, settings_files::server_entry};
use crate::checkout::guard;

pub struct CommittedSettings {
    pub project: Option<ProjectRef>,
    pub url: Option<String>,
    /// Whether editors reach the server by its URL, and not through `teamlore mcp`.
    pub is_by_url: bool,
}

/// Returns the settings in the first editor's file that names Teamlore.
pub fn committed_settings(root: &Path) -> Option<CommittedSettings> {
    let entry_of = |editor: &Editor| {
        let layout = editor.layout();
        let in_file =
            |file: &&str| server_entry(file, &guard::read(&root.join(file)).ok()?, layout.section);
        layout.files.iter().find_map(in_file)
    };
    let entry = Editor::value_variants().iter().find_map(entry_of)?;
    let words = ["command", "args"].iter().filter_map(|&field| entry[field].as_array()).flatten();
    let words = Vec::from_iter(words.filter_map(Value::as_str));
    let after = |flag: &str| words.iter().skip_while(|&&word| word != flag).nth(1).copied();
    let header = ["headers", "http_headers"]
        .iter()
        .find_map(|&field| entry[field]["Teamlore-Project"].as_str());
    Some(CommittedSettings {
        project: header.or(after("--project")).and_then(|name| name.parse().ok()),
        url: entry["url"].as_str().or(after("--url")).map(String::from),
        is_by_url: entry["url"].is_string(),
    })
}
