//! The files that a report sends: memory files, and what memories were imported from.
//!
//! They are read from git's objects, since only what was merged may be confirmed.

use std::collections::{BTreeMap, HashMap, HashSet};

use anyhow::{Context, Result};
use teamlore_client::Client;
use teamlore_core::{
    code::files::{
        FOLDER, MAX_FILES, is_memory_file,
        report::{BranchFile, FileList, ListFiles},
    },
    limits,
    projects::ProjectRef,
    sources::imports::{Format, format_of, is_instruction_file},
    text::invisible::visible,
};

use crate::{
    checkout::{Checkout, tree::Tree},
    files::as_typed,
    output,
};

/// The `blob` of an imported file that is gone.
const DELETED: &str = "deleted";
/// The `blob` of a file that a preview reads from the working tree.
const UNCOMMITTED: &str = "uncommitted";

/// What has changed since the last report.
#[derive(Default)]
pub struct ChangedFiles {
    pub files: Vec<BranchFile>,
    /// Memory files only.
    pub deleted: Vec<String>,
    /// The instruction files that are new, and that nobody has imported.
    pub not_imported: Vec<String>,
}

/// Returns the files as the server last had them. A repository with a new address is known by its history.
pub async fn last_reported(
    client: &Client,
    checkout: &Checkout,
    project: &Option<ProjectRef>,
) -> Result<FileList> {
    let repositories = checkout.remotes.iter().map(ToString::to_string).collect();
    let list = client.call(&ListFiles { project: project.clone(), repositories }).await?;
    let mut others = list.other_repositories.iter().filter(|_| list.commit.is_none());
    let Some((name, _)) = others.find(|(_, commit)| checkout.has_commit(commit)) else {
        return Ok(list);
    };
    Ok(client
        .call(&ListFiles { project: project.clone(), repositories: vec![name.clone()] })
        .await?)
}

fn folder_of(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(folder, _)| folder)
}

/// Returns the plain files of `HEAD` under `paths`, each with its blob.
fn committed_blobs<'a>(
    checkout: &Checkout,
    paths: impl Iterator<Item = &'a str>,
) -> Result<BTreeMap<String, String>> {
    let mut arguments = vec!["--literal-pathspecs", "ls-tree", "-r", "-z", "HEAD", "--", FOLDER];
    // The server names these, and git refuses a path outside the checkout.
    arguments.extend(
        paths.filter(|path| !path.is_empty() && !path.starts_with('/') && !path.contains("..")),
    );
    let listed = checkout.git(&arguments).context("git cannot list the commit's files")?;
    // Modes that start with 100 are plain files, as opposed to links and submodules.
    let plain = listed.split('\0').filter(|entry| entry.starts_with("100"));
    let entries = plain.filter_map(|entry| {
        let (object, path) = entry.split_once('\t')?;
        Some((path.to_owned(), object.rsplit(' ').next()?.to_owned()))
    });
    Ok(entries.collect())
}

/// Returns those of `paths` whose text a forge leaves out of a diff, or shows other than it is stored.
fn hidden_from_diffs(checkout: &Checkout, paths: &[&str]) -> Result<HashSet<String>> {
    let attributes =
        ["diff", "linguist-generated", "gitlab-generated", "working-tree-encoding", "filter"];
    let arguments = [&["check-attr", "--cached", "-z", "--stdin"], &attributes[..]].concat();
    let listed = checkout
        .git_with_input(&arguments, paths.join("\0"))
        .context("git cannot read the files' attributes")?;
    let listed = String::from_utf8_lossy(&listed);
    let fields = Vec::from_iter(listed.split('\0'));
    let hides = |found: &&[&str]| match found[1] {
        "diff" => found[2] == "unset",
        _ => !matches!(found[2], "unspecified" | "unset" | "false"),
    };
    Ok(fields.chunks_exact(3).filter(hides).map(|found| found[0].to_owned()).collect())
}

fn read(checkout: &Checkout, files: &mut [BranchFile]) -> Result<()> {
    if files.is_empty() {
        return Ok(());
    }
    let paths = Vec::from_iter(files.iter().map(|file| file.path.as_str()));
    let hidden = hidden_from_diffs(checkout, &paths)?;
    let committed =
        checkout.committed(&Vec::from_iter(paths.iter().map(|&path| ("HEAD", path))))?;
    for (file, mut bytes) in files.iter_mut().zip(committed) {
        file.is_hidden = hidden.contains(&file.path);
        // Git may show a file with such attributes as changed, though nobody has touched it.
        if file.blob.as_deref() == Some(UNCOMMITTED) && !(file.is_hidden && bytes.is_some()) {
            bytes = checkout.read(&file.path).ok().map(String::into_bytes);
        }
        let text = bytes.and_then(as_typed);
        match text.filter(|text| text.len() <= limits::DOCUMENT_CHARS && !text.contains('\0')) {
            Some(text) => file.text = text,
            None => file.is_unreadable = true,
        }
    }
    Ok(())
}

fn added_since(checkout: &Checkout, commit: Option<&str>) -> Vec<String> {
    let arguments = ["diff", "-z", "-M", "--name-only", "--diff-filter=A", "--end-of-options"];
    let added =
        commit.and_then(|commit| checkout.git(&[&arguments[..], &[commit, "HEAD", "--"]].concat()));
    added.unwrap_or_default().split_terminator('\0').map(String::from).collect()
}

/// Returns what a report of `HEAD` would send. For a pull request, `touched` are the paths that it
/// changes since the commit `since`, and its uncommitted changes count too.
pub fn changed(
    checkout: &Checkout,
    tree: &Tree,
    last: &FileList,
    since: Option<&str>,
    touched: Option<&[String]>,
) -> Result<ChangedFiles> {
    let followed = &last.imported_files;
    let added = added_since(checkout, since);
    let is_beside_followed = |path: &&String| {
        path.ends_with(".md")
            && !followed.contains(path)
            && followed.iter().any(|other| folder_of(other) == folder_of(path))
    };
    let beside_followed = Vec::from_iter(added.iter().filter(is_beside_followed));
    let mut blobs = committed_blobs(
        checkout,
        followed.iter().chain(beside_followed.clone()).map(String::as_str),
    )?;
    if touched.is_some() {
        for path in checkout.touched_since("HEAD")? {
            if !tree.has_file(&path) {
                blobs.remove(&path);
            } else if !checkout.root.join(&path).is_symlink() {
                blobs.insert(path, UNCOMMITTED.into());
            }
        }
    }
    let is_touched = |path: &String| touched.is_none_or(|touched| touched.contains(path));
    let is_new = |path: &String, blob: &str| {
        is_touched(path) && last.files.get(path).is_none_or(|old| old != blob)
    };
    let file = |path: &String, blob: &str| BranchFile {
        path: path.clone(),
        blob: Some(blob.into()),
        origin: Some(checkout.origin_of(path)),
        ..BranchFile::default()
    };

    let mut changed = ChangedFiles::default();
    for (path, blob) in blobs.iter().filter(|(path, blob)| is_new(path, blob)) {
        if path.contains(char::is_control) || visible(path) != *path {
            output::warn(&format!(
                "{path:?} is left out, since its name has a character that cannot be seen"
            ));
        } else if is_memory_file(path) || followed.contains(path) {
            changed.files.push(file(path, blob));
        }
    }
    let is_gone = |path: &&String| !blobs.contains_key(*path) && is_touched(path);
    changed.deleted =
        last.files.keys().filter(|path| is_memory_file(path)).filter(is_gone).cloned().collect();
    let mut deleted_imports = Vec::new();
    for path in followed.iter().filter(is_gone).filter(|path| is_new(path, DELETED)) {
        if let Some(new) = tree.renamed(path).filter(|new| !followed.contains(new)) {
            let blob = committed_blobs(checkout, [new.as_str()].into_iter())?.remove(&new);
            if let Some(blob) = blob.or_else(|| blobs.get(&new).cloned()) {
                changed.files.push(BranchFile {
                    follows: Some(path.clone()),
                    is_renamed: true,
                    ..file(&new, &blob)
                });
            }
        } else if last.files.contains_key(path) || checkout.has_ever_had(path) {
            // Otherwise it was imported on a branch that has not been merged.
            deleted_imports.push(file(path, DELETED));
        }
    }
    read(checkout, &mut changed.files)?;

    let is_sent = |path: &String| changed.files.iter().any(|file| file.path == *path);
    let candidates = beside_followed.into_iter().filter(|path| !is_sent(path));
    let mut records =
        Vec::from_iter(candidates.filter_map(|path| Some(file(path, blobs.get(path)?))));
    changed.not_imported = added
        .iter()
        .filter(|path| is_instruction_file(path) && !followed.contains(path) && !is_sent(path))
        .cloned()
        .collect();
    if !records.is_empty() {
        // A new decision record is followed if it stands beside one that is.
        let is_decision = |file: &BranchFile| format_of(&file.path, &file.text) == Format::Decision;
        let mut siblings = Vec::from_iter(followed.iter().map(|path| file(path, "")));
        read(checkout, &mut siblings)?;
        read(checkout, &mut records)?;
        let siblings = siblings.iter().filter(|file| is_decision(file));
        let siblings =
            HashMap::<_, _>::from_iter(siblings.map(|file| (folder_of(&file.path), &file.path)));
        for record in records.into_iter().filter(is_decision) {
            if let Some(&sibling) = siblings.get(folder_of(&record.path)) {
                changed.files.push(BranchFile { follows: Some(sibling.clone()), ..record });
            }
        }
    }
    // Last, so that blocks which moved to another file are followed there first.
    changed.files.extend(deleted_imports);
    Ok(changed)
}

impl ChangedFiles {
    /// Splits them into requests, of which there is at least one. The deletions go with the last.
    pub fn in_requests(self) -> Vec<(Vec<BranchFile>, Vec<String>)> {
        let mut requests = Vec::new();
        let mut files = Vec::new();
        let mut bytes = 0;
        for file in self.files {
            if files.len() == MAX_FILES || bytes > limits::BODY_BYTES / 4 {
                requests.push((std::mem::take(&mut files), Vec::new()));
                bytes = 0;
            }
            bytes += file.text.len() + 3 * file.path.len();
            files.push(file);
        }
        requests.push((files, self.deleted));
        requests
    }
}
