//! The files that a report sends: memory files, and what memories were imported from.
//!
//! They are read from git's objects, since only what was merged may be confirmed.

use std::collections::{BTreeMap, HashMap, HashSet};

use anyhow::{Context, Result};
use itertools::Itertools;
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
pub struct ChangedFiles {
    pub files: Vec<BranchFile>,
    /// Memory files only.
    pub deleted: Vec<String>,
    /// The instruction files that are new, and that nobody has imported.
    pub not_imported: Vec<String>,
}

/// The files of one request.
pub struct FileBatch {
    pub files: Vec<BranchFile>,
    pub deleted: Vec<String>,
}

/// Returns the files as the server last had them. A repository with a new address is known by its history.
pub async fn last_reported(
    client: &Client,
    checkout: &Checkout,
    project: &Option<ProjectRef>,
) -> Result<FileList> {
    let repositories = checkout.remotes.iter().map(ToString::to_string).collect();
    let list = client.call(&ListFiles { project: project.clone(), repositories }).await?;
    if list.commit.is_some() {
        return Ok(list);
    }
    let mut others = list.other_repositories.iter();
    let Some((name, _)) = others.find(|(_, commit)| checkout.has_commit(commit)) else {
        return Ok(list);
    };
    let input = ListFiles { project: project.clone(), repositories: vec![name.clone()] };
    Ok(client.call(&input).await?)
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
    let mut hidden = HashSet::new();
    for (path, attribute, value) in listed.split('\0').tuples() {
        let hides = match attribute {
            "diff" => value == "unset",
            _ => !matches!(value, "unspecified" | "unset" | "false"),
        };
        if hides {
            hidden.insert(path.to_owned());
        }
    }
    Ok(hidden)
}

/// Fills in each file's text, or marks it as unreadable.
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

/// Whether `path` is a Markdown file that is not followed, in the folder of one that is.
fn is_beside(followed: &[String], path: &String) -> bool {
    path.ends_with(".md")
        && !followed.contains(path)
        && followed.iter().any(|other| folder_of(other) == folder_of(path))
}

fn branch_file(checkout: &Checkout, path: &str, blob: &str) -> BranchFile {
    BranchFile {
        path: path.into(),
        blob: Some(blob.into()),
        origin: Some(checkout.origin_of(path)),
        ..BranchFile::default()
    }
}

/// Changes the blobs of `HEAD` into those of the working tree.
fn add_uncommitted(
    checkout: &Checkout,
    tree: &Tree,
    blobs: &mut BTreeMap<String, String>,
) -> Result<()> {
    for path in checkout.touched_since("HEAD")? {
        if !tree.has_file(&path) {
            blobs.remove(&path);
        } else if !checkout.root.join(&path).is_symlink() {
            blobs.insert(path, UNCOMMITTED.into());
        }
    }
    Ok(())
}

/// Returns the file that the imported file at `old` has been renamed to, if it has a blob.
fn renamed_import(
    checkout: &Checkout,
    blobs: &BTreeMap<String, String>,
    old: &str,
    new: &str,
) -> Result<Option<BranchFile>> {
    let committed = committed_blobs(checkout, [new].into_iter())?.remove(new);
    let Some(blob) = committed.as_ref().or(blobs.get(new)) else { return Ok(None) };
    Ok(Some(BranchFile {
        follows: Some(old.into()),
        is_renamed: true,
        ..branch_file(checkout, new, blob)
    }))
}

/// Returns those of `candidates` that are decision records, and stand beside one that is followed.
fn new_decision_records(
    checkout: &Checkout,
    followed: &[String],
    mut candidates: Vec<BranchFile>,
) -> Result<Vec<BranchFile>> {
    if candidates.is_empty() {
        return Ok(Vec::new());
    }
    let is_decision = |file: &BranchFile| format_of(&file.path, &file.text) == Format::Decision;
    let mut siblings = Vec::from_iter(followed.iter().map(|path| branch_file(checkout, path, "")));
    read(checkout, &mut siblings)?;
    read(checkout, &mut candidates)?;
    let siblings = siblings.iter().filter(|file| is_decision(file));
    let by_folder =
        HashMap::<_, _>::from_iter(siblings.map(|file| (folder_of(&file.path), &file.path)));
    let mut records = Vec::new();
    for record in candidates.into_iter().filter(is_decision) {
        if let Some(&sibling) = by_folder.get(folder_of(&record.path)) {
            records.push(BranchFile { follows: Some(sibling.clone()), ..record });
        }
    }
    Ok(records)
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
    let beside_followed = Vec::from_iter(added.iter().filter(|path| is_beside(followed, path)));
    let wanted = followed.iter().chain(beside_followed.clone()).map(String::as_str);
    let mut blobs = committed_blobs(checkout, wanted)?;
    if touched.is_some() {
        add_uncommitted(checkout, tree, &mut blobs)?;
    }
    let is_touched = |path: &String| touched.is_none_or(|touched| touched.contains(path));
    let is_new = |path: &String, blob: &str| {
        is_touched(path) && last.files.get(path).is_none_or(|old| old != blob)
    };
    let is_gone = |path: &&String| !blobs.contains_key(*path) && is_touched(path);

    let mut files = Vec::new();
    for (path, blob) in blobs.iter().filter(|(path, blob)| is_new(path, blob)) {
        if path.contains(char::is_control) || visible(path) != *path {
            output::warn(&format!(
                "{path:?} is left out, since its name has a character that cannot be seen"
            ));
        } else if is_memory_file(path) || followed.contains(path) {
            files.push(branch_file(checkout, path, blob));
        }
    }
    let deleted =
        last.files.keys().filter(|path| is_memory_file(path)).filter(is_gone).cloned().collect();
    let mut deleted_imports = Vec::new();
    for path in followed.iter().filter(is_gone).filter(|path| is_new(path, DELETED)) {
        if let Some(new) = tree.renamed(path).filter(|new| !followed.contains(new)) {
            files.extend(renamed_import(checkout, &blobs, path, &new)?);
        } else if last.files.contains_key(path) || checkout.has_ever_had(path) {
            // Otherwise it was imported on a branch that has not been merged.
            deleted_imports.push(branch_file(checkout, path, DELETED));
        }
    }
    read(checkout, &mut files)?;

    let is_sent = |path: &String| files.iter().any(|file| file.path == *path);
    let not_imported = added
        .iter()
        .filter(|path| is_instruction_file(path) && !followed.contains(path) && !is_sent(path))
        .cloned()
        .collect();
    let unsent = beside_followed.into_iter().filter(|path| !is_sent(path));
    let candidates =
        unsent.filter_map(|path| Some(branch_file(checkout, path, blobs.get(path)?))).collect();
    files.extend(new_decision_records(checkout, followed, candidates)?);
    // Last, so that blocks which moved to another file are followed there first.
    files.extend(deleted_imports);
    Ok(ChangedFiles { files, deleted, not_imported })
}

impl ChangedFiles {
    /// Splits them into requests, of which there is at least one. The deletions go with the last.
    pub fn in_batches(self) -> Vec<FileBatch> {
        let mut batches = Vec::new();
        let mut files = Vec::new();
        let mut bytes = 0;
        for file in self.files {
            if files.len() == MAX_FILES || bytes > limits::BODY_BYTES / 4 {
                batches.push(FileBatch { files: std::mem::take(&mut files), deleted: Vec::new() });
                bytes = 0;
            }
            bytes += file.text.len() + 3 * file.path.len();
            files.push(file);
        }
        batches.push(FileBatch { files, deleted: self.deleted });
        batches
    }
}
