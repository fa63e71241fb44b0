//! What an import tells the person who ran it.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};
use serde::Serialize;
use teamlore_core::{
    Code,
    memories::{Remember, Visibility},
    projects::Slug,
    sources::bulk_import::{ImportItem, ImportMemories, ImportResult, Part},
};

use crate::{output, session::Session};

#[derive(Default, Serialize)]
pub struct Report {
    /// How many of each kind are new, and how many memories were `already here`.
    pub imported: BTreeMap<&'static str, usize>,
    pub skipped: Vec<String>,
    refused: Vec<String>,
    /// The users whose memories stayed private for want of `--share`.
    pub private_users: BTreeSet<String>,
    dry_run: bool,
    /// For a dry run: who would see each new memory, and its start.
    #[serde(skip)]
    preview: Vec<String>,
    #[serde(skip)]
    new_projects: BTreeSet<String>,
}

impl Report {
    pub fn new(request: &ImportMemories) -> Self {
        Self { dry_run: request.dry_run, ..Self::default() }
    }

    fn count(&mut self, noun: &'static str) {
        *self.imported.entry(noun).or_default() += 1;
    }

    /// A dry run names a project again with each batch.
    pub fn note_new_projects(&mut self, slugs: Vec<Slug>) {
        for slug in slugs {
            if self.new_projects.insert(slug.to_string()) {
                self.count("projects");
            }
        }
    }

    pub fn note(
        &mut self,
        request: &ImportMemories,
        key: &str,
        item: &ImportItem,
        result: &ImportResult,
    ) -> Result<()> {
        let part = item.part()?;
        let name = match part {
            Part::Entity(entity) => &entity.name,
            Part::Plan(plan) => &plan.title,
            Part::Project(project) => project.slug.as_str(),
            _ => key,
        };
        let joins_two = matches!(part, Part::Link(_) | Part::EntityLink(_) | Part::Relationship(_));
        match result {
            // A dry run has not stored its ends.
            ImportResult::Failed { error }
                if self.dry_run && joins_two && error.code == Code::NotFound =>
            {
                self.count_new(&part);
            }
            ImportResult::Failed { error } if item.project.is_some() => {
                self.refused.push(format!("{name}, with all that is in it: {}", error.detail));
            }
            ImportResult::Failed { error } => {
                self.refused.push(format!("{name}: {}", error.detail))
            }
            ImportResult::Skipped { skipped } => self.skipped.push(format!("{name}: {skipped}")),
            ImportResult::Stored { id, existed, visibility, live } => {
                let Part::Memory(memory) = part else {
                    if !existed {
                        self.count_new(&part);
                    }
                    return Ok(());
                };
                self.note_memory(key, memory, *existed, *visibility);
                let is_private = *visibility == Visibility::Private;
                if is_private && !request.shares_owner_of(item) {
                    self.private_users.extend(item.owner.clone());
                } else if is_private && *live && request.shares(item) {
                    self.skipped.push(format!(
                        "{key}: you have changed it here, so it stays private until `teamlore share {id}`"
                    ));
                }
            }
        }
        Ok(())
    }

    fn count_new(&mut self, part: &Part) {
        match part {
            Part::Entity(_) => self.count("entities"),
            Part::Plan(_) => self.count("plans"),
            Part::Link(_) | Part::EntityLink(_) => self.count("links"),
            Part::Relationship(_) => self.count("relationships"),
            // `note_memory` and `note_new_projects` count these.
            Part::Memory(_) | Part::Project(_) => {}
        }
    }

    fn note_memory(&mut self, key: &str, memory: &Remember, existed: bool, visibility: Visibility) {
        if existed {
            return self.count("already here");
        }
        self.count(match visibility {
            Visibility::Private => "private memories",
            Visibility::Team => "memories",
        });
        if self.dry_run {
            let start = output::one_line(&memory.content, 70);
            self.preview.push(format!("{visibility:<8} {key}  {start}"));
        }
    }

    /// Prints it with the reader's own `advice`, and fails if anything was refused.
    pub fn print(&self, session: &Session, source: &str, advice: Vec<String>) -> Result<()> {
        if session.json {
            output::print_json(self)?;
        } else {
            let mut lines = self.preview.clone();
            lines.extend(self.imported.iter().map(|(noun, count)| format!("{noun}: {count}")));
            lines.extend(self.skipped.iter().map(|line| format!("Skipped {line}.")));
            lines.extend(self.refused.iter().map(|line| format!("Refused {line}")));
            if self.imported.contains_key("already here") {
                lines.push("What was already here stays as it is, and in its project.".into());
            }
            lines.extend(advice);
            if self.dry_run {
                lines.push("This was a dry run, so nothing was stored.".into());
            } else if self.imported.get("memories").is_some_and(|&count| count > 0) {
                lines.push(format!(
                    "The team's are drafts, in one group: teamlore review --group {source}"
                ));
            }
            output::print(&lines.join("\n"))?;
        }
        ensure!(
            self.refused.is_empty(),
            "{} refused; the rest is imported, and importing again adds nothing twice",
            self.refused.len()
        );
        Ok(())
    }
}
