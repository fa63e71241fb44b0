//! `teamlore skill`.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use clap::{Args, Subcommand};
use serde_json::json;
use teamlore_core::{
    limits,
    projects::ProjectRef,
    sources::{
        imports::{Format, ImportFile},
        markdown::plain,
        skills::{
            ExportSkills, MAIN_FILE, SkillFile, {self},
        },
    },
    text::sha256,
};
use walkdir::{DirEntry, WalkDir};

use super::importing::{Options, Source, send};
use crate::checkout::guard;
use crate::{checkout::Checkout, files, output, session::Session};

/// The hash of each file that an export wrote, by which the next tells its own files from the user's.
const MANIFEST: &str = ".teamlore-skills.json";

#[derive(Subcommand)]
pub enum Skill {
    /// Store skills as drafts; for a confirmed one, propose the change.
    Import(ImportSkills),
    /// Write the confirmed skills where agents look for them.
    Export(Export),
}

#[derive(Args)]
pub struct ImportSkills {
    /// A SKILL.md, a skill's folder, or a folder of skills.
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Only show what would happen.
    #[arg(long, conflicts_with = "confirm")]
    dry_run: bool,
    #[command(flatten)]
    options: Options,
}

#[derive(Args)]
pub struct Export {
    /// [default: .claude/skills in this checkout, and .agents/skills if it is set up for Codex or Gemini]
    folder: Option<PathBuf>,
    /// A slug or git remote [default: this checkout's, else org-wide skills only].
    #[arg(long, short)]
    project: Option<ProjectRef>,
    /// Overwrite files that were changed here.
    #[arg(long)]
    force: bool,
}

impl Skill {
    pub async fn run(self, session: &Session) -> Result<()> {
        match self {
            Self::Import(command) => command.run(session).await,
            Self::Export(command) => command.run(session).await,
        }
    }
}

fn is_hidden(entry: &DirEntry) -> bool {
    let name = entry.file_name().to_string_lossy();
    entry.depth() > 0
        && (name.starts_with('.') || ["node_modules", "__pycache__"].contains(&name.as_ref()))
}

fn main_file(folder: &Path) -> Option<PathBuf> {
    [MAIN_FILE, "skill.md"].iter().map(|name| folder.join(name)).find(|path| path.is_file())
}

/// Each skill's main file, and whether its folder is known to be its own.
fn skills_at(path: &Path) -> Result<Vec<(PathBuf, bool)>> {
    if !path.is_dir() {
        return Ok(vec![(path.to_owned(), false)]);
    }
    let mut found = Vec::new();
    let mut entries = WalkDir::new(path).max_depth(4).sort_by_file_name().into_iter();
    while let Some(entry) = entries.next().transpose()? {
        let main = main_file(entry.path()).filter(|_| !is_hidden(&entry));
        if entry.file_type().is_dir() && (main.is_some() || is_hidden(&entry)) {
            entries.skip_current_dir();
        }
        found.extend(main.map(|main| (main, true)));
    }
    ensure!(!found.is_empty(), "{} holds no {MAIN_FILE}", path.display());
    Ok(found)
}

fn files_beside(main: &Path, notes: &mut Vec<String>) -> Result<Vec<SkillFile>> {
    let folder = main.parent().context("a file has a folder")?;
    let mut found = Vec::new();
    let mut entries = WalkDir::new(folder).sort_by_file_name().into_iter();
    while let Some(entry) = entries.next().transpose()? {
        let text = match entry.file_type() {
            kind if is_hidden(&entry) => {
                if kind.is_dir() {
                    entries.skip_current_dir();
                }
                Err("it is hidden or generated".to_owned())
            }
            kind if kind.is_dir() || entry.path() == main => continue,
            kind if kind.is_symlink() => Err("it is a symbolic link".to_owned()),
            _ => guard::read(entry.path()).map_err(|error| error.root_cause().to_string()),
        };
        let path = files::slashed(entry.path().strip_prefix(folder)?);
        match text {
            Ok(text) => found.push(SkillFile {
                path,
                text: plain(&text),
                executable: files::is_executable(entry.path()),
            }),
            Err(why) => notes.push(format!("{} is left out: {why}.", entry.path().display())),
        }
        ensure!(
            found.len() <= limits::LIST_ITEMS,
            "{} has more than {} files",
            folder.display(),
            limits::LIST_ITEMS
        );
    }
    Ok(found)
}

/// Whether a skill is an unchanged export. Importing one would undo later changes, or turn an
/// org-wide skill into a project's.
fn is_as_exported(main: &Path, skill: &ImportFile) -> bool {
    let recorded = || {
        let folder = main.parent()?;
        let prefix = format!("{}/", folder.file_name()?.to_str()?);
        let manifest: BTreeMap<String, String> =
            serde_json::from_str(&guard::read(&folder.parent()?.join(MANIFEST)).ok()?).ok()?;
        Some(
            manifest
                .into_iter()
                .filter_map(|(name, hash)| Some((name.strip_prefix(&prefix)?.to_owned(), hash)))
                .collect(),
        )
    };
    let beside = skill.files.iter().flatten().map(|it| (it.path.clone(), hash(&it.text)));
    recorded() == Some(BTreeMap::from_iter(beside.chain([(MAIN_FILE.into(), hash(&skill.text))])))
}

impl ImportSkills {
    async fn run(self, session: &Session) -> Result<()> {
        let mut notes = Vec::new();
        let mut read = |(main, owns_folder): (PathBuf, bool)| {
            let source = Source::at(&main)?;
            let file = ImportFile {
                format: Some(Format::Skill),
                ..source.to_import(&self.options, !self.dry_run)?
            };
            let (name, _) = skills::read(&plain(&file.text), &[])
                .with_context(|| main.display().to_string())?;
            // A SKILL.md in a downloads folder must not take its neighbours along.
            let folder = source
                .path
                .parent()
                .and_then(Path::file_name)
                .and_then(|it| skills::folder_name(it.to_str()?));
            let is_own = (owns_folder && !main.is_symlink()) || folder == Some(name);
            let file = ImportFile {
                files: is_own.then(|| files_beside(&source.path, &mut notes)).transpose()?,
                ..file
            };
            if is_as_exported(&source.path, &file) {
                notes.push(format!("{} is as it was exported, so it is left out.", main.display()));
                return Ok(None);
            }
            Ok(Some(file))
        };
        let mut files = Vec::new();
        for path in &self.paths {
            match skills_at(path) {
                Ok(found) => {
                    files.extend(found.into_iter().map(&mut read).filter_map(Result::transpose))
                }
                Err(error) => files.push(Err(error)),
            }
        }
        send(session, files, notes).await
    }
}

fn hash(text: &str) -> String {
    hex::encode(sha256(plain(text)))
}

struct Exporter {
    folder: PathBuf,
    force: bool,
    manifest: BTreeMap<String, String>,
}

impl Exporter {
    fn is_ours(&self, name: &str, path: &Path) -> bool {
        guard::read(path).is_ok_and(|text| self.manifest.get(name) == Some(&hash(&text)))
    }

    /// Checks every file before it writes any.
    fn write(&mut self, skill: &skills::Skill) -> Result<()> {
        let mut planned = Vec::new();
        for file in &skill.files {
            let name = format!("{}/{}", skill.name, file.path);
            let path = guard::inside(&self.folder, &name)?;
            let is_current = guard::read(&path).is_ok_and(|text| hash(&text) == hash(&file.text));
            ensure!(
                is_current || self.force || !path.exists() || self.is_ours(&name, &path),
                "{} was changed here; import it, or overwrite it with --force",
                path.display()
            );
            planned.push((name, path, file, is_current));
        }
        for (name, path, file, is_current) in planned {
            // A copy that was here before any export stays the user's, and is never removed.
            if !is_current {
                guard::write(&path, &file.text)?;
            }
            if !is_current || self.manifest.contains_key(&name) {
                self.manifest.insert(name, hash(&file.text));
            }
            files::set_executable(&path, file.executable)?;
        }
        Ok(())
    }

    /// Removes what an earlier export wrote, no confirmed skill has any more, and nobody has changed.
    fn remove_all_but(&mut self, wanted: &[String]) -> Result<Vec<String>> {
        let mut removed = Vec::new();
        for name in
            Vec::from_iter(self.manifest.keys().filter(|name| !wanted.contains(name)).cloned())
        {
            if let Some(path) =
                guard::inside(&self.folder, &name).ok().filter(|path| self.is_ours(&name, path))
            {
                fs::remove_file(&path)?;
                let folders = path.ancestors().skip(1).take_while(|&it| it != self.folder);
                folders.map(fs::remove_dir).find(Result::is_err);
                removed.push(name.clone());
            }
            self.manifest.remove(&name);
        }
        Ok(removed)
    }
}

impl Export {
    fn folders(&self) -> Result<Vec<PathBuf>> {
        if let Some(folder) = &self.folder {
            return Ok(vec![folder.clone()]);
        }
        let root = Checkout::here().map_or_else(std::env::current_dir, |it| Ok(it.root))?;
        let has_other_agents =
            [".agents", ".codex", ".gemini"].iter().any(|sign| root.join(sign).exists());
        let inside = |name: &&str| guard::inside(&root, name);
        [".claude/skills", ".agents/skills"][..=usize::from(has_other_agents)]
            .iter()
            .map(inside)
            .collect()
    }

    async fn run(self, session: &Session) -> Result<()> {
        let mut all = Vec::new();
        let mut input = ExportSkills { project: self.project.clone(), ..ExportSkills::default() };
        loop {
            let page = session.client.call(&input).await?;
            all.extend(page.items);
            let Some(next) = page.next_cursor else { break };
            input.cursor = Some(next);
        }
        // Of two with one name, the project's wins, and then the newer.
        all.sort_by_key(|skill| !skill.org_wide);
        let by_name: BTreeMap<&String, &skills::Skill> =
            all.iter().map(|it| (&it.name, it)).collect();

        let folders = self.folders()?;
        // JSON is one object, so it tells of the first folder.
        for (number, folder) in folders.into_iter().enumerate() {
            self.export(&by_name, folder, session.json.then_some(number == 0))?;
        }
        Ok(())
    }

    /// `json` is `None` for text, and otherwise says whether to print.
    fn export(
        &self,
        by_name: &BTreeMap<&String, &skills::Skill>,
        folder: PathBuf,
        json: Option<bool>,
    ) -> Result<()> {
        let record = guard::inside(&folder, MANIFEST)?;
        let manifest = if record.exists() {
            serde_json::from_str(&guard::read(&record)?)
                .with_context(|| format!("cannot read {}", record.display()))?
        } else {
            BTreeMap::new()
        };
        let mut exporter =
            Exporter { folder: guard::real_path(&folder)?, force: self.force, manifest };
        let wanted = by_name
            .values()
            .flat_map(|skill| skill.files.iter().map(|it| format!("{}/{}", skill.name, it.path)));
        let removed = exporter.remove_all_but(&Vec::from_iter(wanted))?;
        let mut written = Vec::new();
        for (name, skill) in by_name {
            match exporter.write(skill) {
                Ok(()) => written.push(name),
                Err(error) => {
                    output::print_error(&error.context(format!("{name} is not exported")))
                }
            }
        }
        if record.exists() || !exporter.manifest.is_empty() {
            guard::write(&record, &(serde_json::to_string_pretty(&exporter.manifest)? + "\n"))?;
        }

        if json == Some(true) {
            output::print_json(
                &json!({ "folder": exporter.folder, "skills": written, "removed": removed }),
            )?;
        } else if json.is_none() {
            let count = output::count(written.len(), "confirmed skill", "confirmed skills");
            let fields =
                [("Skills", output::joined(&written)), ("Removed", output::joined(&removed))];
            let fields = fields.map(|(name, value)| output::field(name, Some(value))).concat();
            output::print(&format!("{} holds {count}.\n{fields}", exporter.folder.display()))?;
        }
        ensure!(
            written.len() == by_name.len(),
            "{} of {} skills are not exported",
            by_name.len() - written.len(),
            by_name.len()
        );
        Ok(())
    }
}
