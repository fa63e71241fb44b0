//! Reads another product's store from disk.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use teamlore_core::{
    graph::Relate,
    sources::{
        bulk_import::ImportItem,
        other_products::{
            Reading, mem0,
            note_files::{self, NoteFile},
        },
    },
};
use walkdir::WalkDir;

use super::forgetful;
use crate::checkout::guard;
use crate::files;

#[derive(Clone, Copy, ValueEnum, strum::Display)]
#[strum(serialize_all = "kebab-case")]
pub enum Product {
    /// What mem0's `get_all` returns, saved as JSON.
    Mem0,
    /// forgetful.db, or its folder.
    Forgetful,
    /// A project's folder of notes.
    BasicMemory,
    /// Claude Code's memory folder, ~/.claude/projects/NAME/memory.
    Claude,
}

/// All that a product's store holds.
#[derive(Default)]
pub(super) struct ProductStore {
    pub reading: Reading,
    /// Each with its key.
    pub entities_and_plans: Vec<(String, ImportItem)>,
    pub entity_links: Vec<EntityLink>,
    /// Between entities' keys.
    pub relationships: Vec<Relate>,
}

/// The keys of an entity and of a note about it.
pub(super) struct EntityLink {
    pub entity: String,
    pub note: String,
}

fn read_folder(product: note_files::Product, folder: &Path) -> Result<Reading> {
    let mut notes = Vec::new();
    let mut skipped = Vec::new();
    let is_shown = |entry: &walkdir::DirEntry| {
        entry.depth() == 0 || !entry.file_name().to_string_lossy().starts_with('.')
    };
    for entry in WalkDir::new(folder).sort_by_file_name().into_iter().filter_entry(is_shown) {
        let entry = entry?;
        let path = files::slashed(if entry.depth() == 0 {
            entry.file_name().as_ref()
        } else {
            entry.path().strip_prefix(folder)?
        });
        if entry.file_type().is_dir() {
            continue;
        }
        if !entry.file_type().is_file()
            || entry.path().extension().is_none_or(|ending| !ending.eq_ignore_ascii_case("md"))
        {
            skipped.push(format!("{path}: it is not a Markdown file"));
            continue;
        }
        match guard::read(entry.path()) {
            Ok(text) => notes.push(NoteFile {
                path,
                text,
                modified_at: entry.metadata()?.modified().ok().map(Into::into),
            }),
            Err(error) => skipped.push(format!("{path}: {error:#}")),
        }
    }
    let reasons = String::from_iter(skipped.iter().take(10).map(|reason| format!("\n{reason}")));
    ensure!(
        !notes.is_empty(),
        "{} holds no Markdown note that can be read{reasons}",
        folder.display()
    );
    let mut reading = note_files::read(product, &notes);
    reading.skipped.extend(skipped);

    Ok(reading)
}

/// The file is sent in batches, so it may be far larger than a request.
fn read_mem0(path: &Path) -> Result<Reading> {
    let text = std::fs::read_to_string(guard::real_path(path)?)?;
    Ok(mem0::read(&text, chrono::Utc::now())?)
}

pub(super) fn read(product: Product, path: &Path) -> Result<ProductStore> {
    ensure!(path.exists(), "{} does not exist", path.display());
    let reading = match product {
        Product::Forgetful if path.is_dir() => return forgetful::read(&path.join("forgetful.db")),
        Product::Forgetful => return forgetful::read(path),
        Product::Mem0 => read_mem0(path).with_context(|| path.display().to_string())?,
        Product::BasicMemory => read_folder(note_files::Product::BasicMemory, path)?,
        Product::Claude => read_folder(note_files::Product::Claude, path)?,
    };
    Ok(ProductStore { reading, ..ProductStore::default() })
}
