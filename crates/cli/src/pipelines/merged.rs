//! The files that a report sends: notes, and what memories were imported from.
//!
//! They are read from the commit, never the working tree, since only what was merged may be confirmed.

use std::collections::{HashMap, HashSet};

use anyhow::{Context, Result};
use teamlore_core::{
    code::notes::{BranchFile, is_notes_file},
    limits,
    sources::imports::{Format, format_of},
};

use super::tree::Tree;
use crate::{checkout::Checkout, output, session::as_typed};

fn folder_of(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(folder, _)| folder)
}

fn read(checkout: &Checkout, files: Vec<BranchFile>) -> Result<Vec<BranchFile>> {
    let texts = checkout
        .committed(&Vec::from_iter(files.iter().map(|file| ("HEAD", file.path.as_str()))))?;
    let with_text = |(file, bytes): (BranchFile, Option<Vec<u8>>)| {
        let text = as_typed(bytes?).filter(|text| text.len() <= limits::DOCUMENT_CHARS);
        if text.is_none() {
            eprintln!(
                "warning: {} is left out, since it is not UTF-8 or is over 1 MB",
                output::escape_controls(&file.path)
            );
        }
        Some(BranchFile { text: text?, ..file })
    };
    Ok(files.into_iter().zip(texts).filter_map(with_text).collect())
}

/// `checked` is the commit of the last report.
pub fn files(
    checkout: &Checkout,
    tree: &Tree,
    imported: &[String],
    checked: Option<&str>,
) -> Result<Vec<BranchFile>> {
    let listed = checkout
        .git(&["ls-tree", "-r", "-z", "HEAD"])
        .context("git cannot list the commit's files")?;
    // Modes that start with 100 are plain files, as opposed to links and submodules.
    let plain = listed.split('\0').filter(|entry| entry.starts_with("100"));
    let paths = Vec::from_iter(plain.filter_map(|entry| Some(entry.split_once('\t')?.1)));
    let committed = HashSet::<&str>::from_iter(paths.iter().copied());
    let file = |path: &str| BranchFile {
        path: path.into(),
        text: String::new(),
        origin: Some(checkout.origin_of(path)),
        follows: None,
        is_renamed: false,
    };

    let mut wanted =
        Vec::from_iter(paths.iter().filter(|path| is_notes_file(path)).map(|path| file(path)));
    let mut deleted = Vec::new();
    for path in imported {
        if committed.contains(path.as_str()) {
            wanted.push(file(path));
        } else if let Some(new) = tree.renamed(path).filter(|new| !imported.contains(new)) {
            wanted.push(BranchFile { follows: Some(path.clone()), is_renamed: true, ..file(&new) });
        } else if checkout.has_ever_had(path) {
            // Otherwise it was imported on a branch that has not been merged.
            deleted.push(file(path));
        }
    }
    let mut files = read(checkout, wanted)?;

    let is_decision = |file: &BranchFile| format_of(&file.path, &file.text) == Format::Decision;
    let decision_folders: HashMap<&str, &String> = files
        .iter()
        .filter(|file| is_decision(file))
        .map(|file| (folder_of(&file.path), file.follows.as_ref().unwrap_or(&file.path)))
        .collect();
    let added = checked.and_then(|since| {
        checkout.git(&[
            "diff",
            "-z",
            "-M",
            "--name-only",
            "--diff-filter=A",
            "--end-of-options",
            since,
            "HEAD",
            "--",
        ])
    });
    let beside_decisions = |path: &str| {
        let sibling = decision_folders
            .get(folder_of(path))
            .filter(|_| path.ends_with(".md") && files.iter().all(|file| file.path != path))?;
        Some(BranchFile { follows: Some((*sibling).clone()), ..file(path) })
    };
    let new_records = read(
        checkout,
        added.unwrap_or_default().split('\0').filter_map(beside_decisions).collect(),
    )?;
    files.extend(new_records.into_iter().filter(is_decision));
    // Last, so that blocks which moved to another file are followed there first.
    files.extend(deleted);
    Ok(files)
}

/// Splits the files into groups that each fit one request.
pub fn in_requests(files: Vec<BranchFile>) -> Vec<Vec<BranchFile>> {
    let mut requests = Vec::<Vec<BranchFile>>::new();
    for file in files {
        let has_room = |files: &&mut Vec<BranchFile>| {
            files.len() < limits::LIST_ITEMS
                && files.iter().map(|file| file.text.len()).sum::<usize>() < limits::BODY_BYTES / 4
        };
        match requests.last_mut().filter(has_room) {
            Some(request) => request.push(file),
            None => requests.push(vec![file]),
        }
    }
    requests
}
