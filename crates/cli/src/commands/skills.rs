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
        skills::{self, ExportSkills, MAIN_FILE, SkillFile},
    },
    text::sha256,
};
use walkdir::{DirEntry, WalkDir};

use super::importing::{Options, Source, send};
use crate::{
    checkout::{Checkout, guard},
    files, output,
    session::Session,
};

/// The hash of each file that an export wrote, by which the next tells its own files from the user's.
const MANIFEST: &str = ".teamlore-skills.json";
/// How deep `import` looks into a folder for skills.
const MAX_SEARCH_DEPTH: usize = 4;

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

struct FoundSkill {
    main: PathBuf,
    /// Whether the folder of its main file is known to be the skill's own.
    owns_folder: bool,
}

fn skills_at(path: &Path) -> Result<Vec<FoundSkill>> {
    if !path.is_dir() {
        return Ok(vec![FoundSkill { main: path.to_owned(), owns_folder: false }]);
    }
    let mut found = Vec::new();
    let mut entries =
        WalkDir::new(path).max_depth(MAX_SEARCH_DEPTH).sort_by_file_name().into_iter();
    while let Some(entry) = entries.next().transpose()? {
        if !is_hidden(&entry) {
            let Some(main) = main_file(entry.path()) else { continue };
            found.push(FoundSkill { main, owns_folder: true });
        }
        // Neither a hidden folder nor a skill's is searched for more skills.
        if entry.file_type().is_dir() {
            entries.skip_current_dir();
        }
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
    let mut hashes = BTreeMap::new();
    for file in skill.files.iter().flatten() {
        hashes.insert(file.path.clone(), hash(&file.text));
    }
    hashes.insert(MAIN_FILE.into(), hash(&skill.text));
    exported_hashes(main) == Some(hashes)
}

/// Returns the manifest's hashes of one skill's files, by their paths in the skill's folder.
fn exported_hashes(main: &Path) -> Option<BTreeMap<String, String>> {
    let folder = main.parent()?;
    let prefix = format!("{}/", folder.file_name()?.to_str()?);
    let text = guard::read(&folder.parent()?.join(MANIFEST)).ok()?;
    let manifest: BTreeMap<String, String> = serde_json::from_str(&text).ok()?;
    let of_this_skill = manifest
        .into_iter()
        .filter_map(|(name, hash)| Some((name.strip_prefix(&prefix)?.to_owned(), hash)));
    Some(of_this_skill.collect())
}

impl ImportSkills {
    async fn run(self, session: &Session) -> Result<()> {
        let mut notes = Vec::new();
        let mut files = Vec::new();
        for path in &self.paths {
            match skills_at(path) {
                Ok(found) => {
                    for skill in found {
                        if let Some(file) = self.read(skill, &mut notes).transpose() {
                            files.push(file);
                        }
                    }
                }
                Err(error) => files.push(Err(error)),
            }
        }
        send(session, files, notes).await
    }

    /// Returns `None` for a skill that is as it was exported.
    fn read(&self, skill: FoundSkill, notes: &mut Vec<String>) -> Result<Option<ImportFile>> {
        let FoundSkill { main, owns_folder } = skill;
        let source = Source::at(&main)?;
        let mut file = source.to_import(&self.options, !self.dry_run)?;
        file.format = Some(Format::Skill);
        let (name, _) =
            skills::read(&plain(&file.text), &[]).with_context(|| main.display().to_string())?;
        // A SKILL.md in a downloads folder must not take its neighbours along.
        let folder_name = source
            .path
            .parent()
            .and_then(Path::file_name)
            .and_then(|name| skills::folder_name(name.to_str()?));
        if (owns_folder && !main.is_symlink()) || folder_name == Some(name) {
            file.files = Some(files_beside(&source.path, notes)?);
        }
        if is_as_exported(&source.path, &file) {
            notes.push(format!("{} is as it was exported, so it is left out.", main.display()));
            return Ok(None);
        }
        Ok(Some(file))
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
    /// Whether an earlier export wrote the file, and nobody has changed it since.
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
            if !is_current {
                guard::write(&path, &file.text)?;
            }
            // A copy that was here before any export stays the user's, and is never removed.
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
        let unwanted: Vec<String> =
            self.manifest.keys().filter(|name| !wanted.contains(name)).cloned().collect();
        for name in unwanted {
            if let Ok(path) = guard::inside(&self.folder, &name)
                && self.is_ours(&name, &path)
            {
                fs::remove_file(&path)?;
                // The folders that this leaves empty go too. `remove_dir` fails on any other.
                for folder in path.ancestors().skip(1) {
                    if folder == self.folder || fs::remove_dir(folder).is_err() {
                        break;
                    }
                }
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
        let mut folders = vec![guard::inside(&root, ".claude/skills")?];
        if has_other_agents {
            folders.push(guard::inside(&root, ".agents/skills")?);
        }
        Ok(folders)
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
        // Of two with one name, the map keeps the later: the project's, and then the newer.
        all.sort_by_key(|skill| !skill.org_wide);
        let by_name: BTreeMap<&String, &skills::Skill> =
            all.iter().map(|it| (&it.name, it)).collect();

        for (index, folder) in self.folders()?.into_iter().enumerate() {
            let exported = self.export(&by_name, folder)?;
            if !session.json {
                output::print(&exported.render())?;
            } else if index == 0 {
                // JSON is one object, so it tells of the first folder.
                let Exported { folder, written, removed } = &exported;
                output::print_json(
                    &json!({ "folder": folder, "skills": written, "removed": removed }),
                )?;
            }
            let failed = by_name.len() - exported.written.len();
            ensure!(failed == 0, "{failed} of {} skills are not exported", by_name.len());
        }
        Ok(())
    }

    /// A skill that cannot be written is reported, and does not stop the others.
    fn export(
        &self,
        by_name: &BTreeMap<&String, &skills::Skill>,
        folder: PathBuf,
    ) -> Result<Exported> {
        let manifest_path = guard::inside(&folder, MANIFEST)?;
        let manifest = if manifest_path.exists() {
            serde_json::from_str(&guard::read(&manifest_path)?)
                .with_context(|| format!("cannot read {}", manifest_path.display()))?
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
                Ok(()) => written.push(skill.name.clone()),
                Err(error) => {
                    output::print_error(&error.context(format!("{name} is not exported")))
                }
            }
        }
        if manifest_path.exists() || !exporter.manifest.is_empty() {
            let text = serde_json::to_string_pretty(&exporter.manifest)? + "\n";
            guard::write(&manifest_path, &text)?;
        }
        Ok(Exported { folder: exporter.folder, written, removed })
    }
}

/// What an export did to one folder.
struct Exported {
    folder: PathBuf,
    /// The names of skills.
    written: Vec<String>,
    /// The paths of files.
    removed: Vec<String>,
}

impl Exported {
    fn render(&self) -> String {
        let count = output::count(self.written.len(), "confirmed skill", "confirmed skills");
        let mut text = format!("{} holds {count}.\n", self.folder.display());
        text += &output::field("Skills", Some(output::joined(&self.written)));
        text += &output::field("Removed", Some(output::joined(&self.removed)));
        text
    }
}
