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

/// Returns the settings in the first editor's file that names Teamlore.
pub fn committed_settings(root: &Path) -> Option<CommittedSettings> {
    let entry_of = |editor: &Editor| {
        let layout = editor.layout();
        let in_file =
            |file: &&str| server_entry(file, &guard::read(&root.join(file)).ok()?, layout.section);
        let in_local_copy = |file: &&str| in_file(&format!("{LOCAL_FOLDER}/{file}").as_str());
        layout.files.iter().find_map(|file| in_file(file).or_else(|| in_local_copy(file)))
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
    let is_alone = !is_signed_in || url.is_none() && keeps_off_servers(&checkout.root);
    Ok(is_alone.then_some(files))
}

/// [`files_alone`], for a command's working folder.
pub fn files_alone_here() -> Result<Option<MemoryFiles>> {
    Checkout::here().map_or(Ok(None), |checkout| files_alone(&checkout, None))
}
