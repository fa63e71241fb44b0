//! `teamlore md`.

use std::{
    collections::{HashSet, VecDeque},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use clap::{Args, Subcommand};
use itertools::Itertools;
use serde_json::json;
use teamlore_core::{
    memories::Visibility,
    projects::ProjectRef,
    sources::imports::{self, ExportMarkdown, ExportedMarkdown, ImportFile, Imported, Why},
};
use walkdir::WalkDir;

use super::importing::{Options, Source, is_prose, send};
use crate::{arguments, checkout::guard, output, session::Session};

const MAX_INCLUDE_DEPTH: usize = 5;

#[derive(Subcommand)]
pub enum Md {
    /// Turn each block of a file into a draft. A dry run unless --apply or --confirm.
    Import(ImportMarkdown),
    /// Write the confirmed memories into a marked block, and leave the rest of the file alone.
    Export(Export),
    /// Check a file, with no server and without writing.
    Doctor {
        #[arg(default_value = "CLAUDE.md")]
        file: PathBuf,
    },
}

#[derive(Args)]
pub struct ImportMarkdown {
    /// Files, or folders of Markdown files.
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Store them.
    #[arg(long)]
    apply: bool,
    #[command(flatten)]
    options: Options,
}

#[derive(Args)]
pub struct Export {
    #[arg(default_value = "CLAUDE.md")]
    file: PathBuf,
    /// A slug or git remote [default: the file's checkout, else this one, else org-wide memories only].
    #[arg(long, short)]
    project: Option<ProjectRef>,
    /// Any of these kinds [default: all but documents, snippets, skills and personas].
    #[arg(long = "kind", value_name = "KIND", value_delimiter = ',')]
    kinds: Vec<String>,
    /// All of these tags.
    #[arg(long = "tag", value_name = "TAG", value_delimiter = ',')]
    tags: Vec<String>,
    /// Drop edits in the block that were never imported.
    #[arg(long)]
    force: bool,
}

impl Md {
    pub async fn run(self, json: bool) -> Result<()> {
        match self {
            Self::Import(command) => command.run(&Session::open(json).await?.in_checkout()).await,
            Self::Export(command) => command.run(&Session::open(json).await?.in_checkout()).await,
            Self::Doctor { file } => doctor(&file, json),
        }
    }
}

/// Returns a folder's Markdown files, or else `path` itself.
fn markdown_in(path: &Path) -> Vec<Result<PathBuf>> {
    if !path.is_dir() {
        return vec![Ok(path.to_owned())];
    }
    let is_markdown = |path: &Path| path.extension().is_some_and(|it| it == "md" || it == "mdc");
    let entries = WalkDir::new(path).sort_by_file_name().into_iter();
    let entries =
        entries.filter_entry(|it| it.file_name() != ".git" && it.file_name() != "node_modules");
    let mut found = Vec::new();
    for entry in entries {
        match entry {
            Ok(entry) if entry.file_type().is_file() && is_markdown(entry.path()) => {
                found.push(Ok(entry.into_path()))
            }
            Ok(_) => {}
            Err(error) => found.push(Err(error.into())),
        }
    }
    if found.is_empty() {
        found.push(Err(anyhow::anyhow!("{} holds no Markdown file", path.display())));
    }
    found
}

/// The file that `@written` means, or why it is not followed. Nothing outside the checkout is touched.
fn included(from: &Source, text: &str, written: &str) -> Result<Source, &'static str> {
    const OUTSIDE: &str = "it is outside the checkout";
    let folder = from.path.parent().ok_or(OUTSIDE)?;
    let root = from.checkout.as_ref().map_or(folder, |it| &it.root);
    if written.starts_with(['/', '~']) {
        return Err(OUTSIDE);
    }
    let path = guard::inside(root, folder.join(written)).map_err(|_| OUTSIDE)?;
    if !path.exists() {
        return Err("there is no such file");
    }
    let is_hidden = path.file_name().is_some_and(|it| it.to_string_lossy().starts_with('.'));
    if !path.is_file() || !is_prose(&path) || is_hidden {
        return Err("it is not a Markdown or text file");
    }
    if imports::is_included_under_a_ban(text, written) {
        return Err("it stands under a ban, which its memories would lack. \
             Put the ban in that file, and import it by name");
    }
    let source = Source {
        checkout: from.checkout.clone(),
        ..Source::at(&folder.join(written)).map_err(|_| "it cannot be read")?
    };
    Ok(Source { is_personal: source.is_personal || source.is_ignored(), ..source })
}

/// A file that is still to be read.
struct PendingFile {
    source: Source,
    /// `None` unless another file includes it.
    inherited: Option<Inherited>,
    /// How many includes led to it.
    depth: usize,
}

/// What an included file takes from the file that includes it.
struct Inherited {
    folder: Option<String>,
    is_private: bool,
}

impl PendingFile {
    fn read(&self, options: &Options, apply: bool) -> Result<ImportFile> {
        let mut file = self.source.to_import(options, apply)?;
        if let Some(inherited) = &self.inherited {
            file.folder = inherited.folder.clone();
            if inherited.is_private {
                file.visibility.get_or_insert(Visibility::Private);
            }
        }
        // The server does this too, but the files that this one includes inherit the result.
        file.fill_defaults();
        Ok(file)
    }

    /// Follows the include `@written` in `file`, which is what `read` returned, or says why not.
    fn follow(&self, file: &ImportFile, written: &str) -> Result<Self, &'static str> {
        if self.depth >= MAX_INCLUDE_DEPTH {
            return Err("includes are followed five deep");
        }
        let source = included(&self.source, &file.text, written)?;
        let is_private = file.visibility == Some(Visibility::Private);
        let inherited = Inherited { folder: file.folder.clone(), is_private };
        Ok(Self { source, inherited: Some(inherited), depth: self.depth + 1 })
    }
}

impl ImportMarkdown {
    async fn run(self, session: &Session) -> Result<()> {
        let mut files = Vec::new();
        let mut pending = VecDeque::new();
        for named in &self.files {
            for found in markdown_in(named) {
                match found.and_then(|path| Source::at(&path)) {
                    // Of a folder, what git ignores is left out, unless it is a personal file.
                    Ok(source) if named.is_dir() && !source.is_personal && source.is_ignored() => {}
                    Ok(source) => {
                        pending.push_back(PendingFile { source, inherited: None, depth: 0 })
                    }
                    Err(error) => files.push(Err(error)),
                }
            }
        }
        let mut notes = Vec::new();
        let mut seen = HashSet::new();
        while let Some(current) = pending.pop_front() {
            if !seen.insert(current.source.path.clone()) {
                continue;
            }
            let file = current.read(&self.options, self.apply);
            if let Ok(file) = &file {
                for written in imports::includes(&file.text).unwrap_or_default() {
                    match current.follow(file, &written) {
                        Ok(next) => pending.push_back(next),
                        Err(why) => {
                            notes.push(format!("{}: @{written} is not followed: {why}.", file.path))
                        }
                    }
                }
            }
            files.push(file);
        }
        if !self.apply && !self.options.confirm {
            notes.push("--apply stores these as drafts, and --confirm also confirms them.".into());
        }
        send(session, files, notes).await
    }
}

impl Export {
    async fn run(self, session: &Session) -> Result<()> {
        let exists = self.file.symlink_metadata().is_ok();
        let (path, old, project) = if exists {
            let source = Source::at(&self.file)?;
            (source.path.clone(), guard::read(&source.path)?, source.project(&self.project))
        } else {
            (self.file.clone(), String::new(), self.project)
        };
        let name = self.file.display();
        let input = ExportMarkdown {
            text: old.clone(),
            project,
            kinds: arguments::list("kinds", self.kinds)?,
            tags: self.tags,
        };
        let ExportedMarkdown { text, memory_ids, unsaved_lines } =
            session.client.call(&input).await.context(name.to_string())?;
        ensure!(
            self.force || unsaved_lines.is_empty(),
            "{name} has edits in its marked block that were never imported, at line {}. \
             Keep them with `teamlore md import {name} --apply`, or drop them with --force",
            output::joined(&unsaved_lines)
        );
        let changed = text != old;
        if changed {
            guard::write(&path, &text)?;
        }
        let count = output::count(memory_ids.len(), "confirmed memory", "confirmed memories");
        if session.json {
            output::print_json(&json!({ "changed": changed, "memory_ids": memory_ids }))
        } else if changed {
            output::print(&format!("Wrote {count} to {name}."))
        } else {
            output::print(&format!("{name} is up to date, with {count}."))
        }
    }
}

fn doctor(path: &Path, json: bool) -> Result<()> {
    let source = Source::at(path)?;
    let file = ImportFile {
        path: source.name(),
        text: guard::read(&source.path)?,
        ..ImportFile::default()
    };
    let items = imports::read(&file).context(file.path.clone())?.items;
    let mut problems = Vec::new();
    let mut ids = HashSet::new();
    for item in &items {
        let Imported { why, detail, flagged, .. } = item.row();
        let problem = match (why, &item.exported) {
            (Some(why @ (Why::Secret | Why::Invalid | Why::Duplicate)), _) => {
                format!("{why}. {}", detail.unwrap_or_default())
            }
            (_, Some(entry)) if !ids.insert(&entry.id) => {
                format!("{} has a second entry here.", entry.id)
            }
            (None, None) if item.in_marked_block => {
                "it is in the marked block with no id; import it before the next export.".into()
            }
            _ if flagged => "it reads like an order to an agent to drop its instructions.".into(),
            _ => continue,
        };
        let [first_line, _] = item.lines;
        problems.push(format!("{}:{first_line}: {problem}", file.path));
    }
    let mut notes = Vec::new();
    for written in imports::includes(&file.text)? {
        if let Err(why) = included(&source, &file.text, &written) {
            notes.push(format!("{}: @{written} is not followed: {why}.", file.path));
        }
    }
    let blocks = items.iter().filter(|it| it.skip.is_none() && it.exported.is_none()).count();
    if json {
        output::print_json(
            &json!({ "blocks": blocks, "entries": ids.len(), "problems": problems, "notes": notes }),
        )?;
    } else {
        let summary =
            format!("{}: blocks to import {blocks}, exported entries {}.", file.path, ids.len());
        output::print(&problems.iter().chain(&notes).chain([&summary]).join("\n"))?;
    }
    ensure!(problems.is_empty(), "{} found", output::count(problems.len(), "problem", "problems"));
    Ok(())
}
