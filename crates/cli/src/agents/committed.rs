//! Reads back what `init` wrote into a repository.

use std::path::Path;

use anyhow::Result;
use clap::ValueEnum;
use serde_json::Value;
use teamlore_core::projects::ProjectRef;

use super::{editors::Editor, settings_files::server_entry, setup::LOCAL_FOLDER};
use crate::{
    checkout::{Checkout, guard},
    local::memory_files::MemoryFiles,
    logins::Server,
    settings::setting,
};

pub struct CommittedSettings {
    pub project: Option<ProjectRef>,
    pub url: Option<String>,
    /// Whether editors reach the server by its URL, and not through `teamlore mcp`.
    pub is_by_url: bool,
    /// The team has chosen files alone.
    pub has_no_server: bool,
}

/// Returns Teamlore's entry in one of the editor's files, or in what `--local` wrote in its place.
fn entry_of(editor: Editor, root: &Path) -> Option<Value> {
    let layout = editor.layout();
    let entry_in = |file: &str| {
        let text = guard::read(&root.join(file)).ok()?;
        server_entry(file, &text, layout.section)
    };
    layout
        .files
        .iter()
        .find_map(|file| entry_in(file).or_else(|| entry_in(&format!("{LOCAL_FOLDER}/{file}"))))
}

/// Returns the settings in the first editor's file that names Teamlore.
pub fn committed_settings(root: &Path) -> Option<CommittedSettings> {
    let entry = Editor::value_variants().iter().find_map(|&editor| entry_of(editor, root))?;
    let words = ["command", "args"].iter().filter_map(|&field| entry[field].as_array()).flatten();
    let words = Vec::from_iter(words.filter_map(Value::as_str));
    let value_of = |flag: &str| words.iter().skip_while(|&&word| word != flag).nth(1).copied();
    let header = ["headers", "http_headers"]
        .iter()
        .find_map(|&field| entry[field]["Teamlore-Project"].as_str());
    Some(CommittedSettings {
        project: header.or(value_of("--project")).and_then(|name| name.parse().ok()),
        url: entry["url"].as_str().or(value_of("--url")).map(String::from),
        is_by_url: entry["url"].is_string(),
        has_no_server: words.contains(&"--no-server"),
    })
}

/// The names that the server tries for a checkout's project.
pub fn project_of(checkout: &Checkout) -> Option<ProjectRef> {
    let committed = committed_settings(&checkout.root).and_then(|settings| settings.project);
    checkout.project_or(committed.filter(|name| *name != ProjectRef::WholeOrg))
}

/// Whether the environment names a server, which outweighs a repository's choice of none.
pub fn is_server_named() -> bool {
    setting("TEAMLORE_URL").or(setting("TEAMLORE_TOKEN")).is_some()
}

/// Whether the repository is set up for no server. A sign-in may be for other work altogether, which
/// must not get this repository's memories.
pub fn keeps_off_servers(root: &Path) -> bool {
    !is_server_named() && committed_settings(root).is_some_and(|it| it.has_no_server)
}

/// Returns the checkout's memory files if they stand in for a server: there is no sign-in to the
/// one at `url`, or the repository is set up for none.
pub fn files_alone(checkout: &Checkout, url: Option<&str>) -> Result<Option<MemoryFiles>> {
    let Some(files) = MemoryFiles::of(checkout) else { return Ok(None) };
    let is_signed_in = Server::find(url)?.has_credential()?;
    let is_alone = !is_signed_in || (url.is_none() && keeps_off_servers(&checkout.root));
    Ok(is_alone.then_some(files))
}

/// [`files_alone`], for a command's working folder.
pub fn files_alone_here() -> Result<Option<MemoryFiles>> {
    Checkout::here().map_or(Ok(None), |checkout| files_alone(&checkout, None))
}
