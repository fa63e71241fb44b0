//! The checkout that an event is about, and what the team knows there.

use std::{
    path::{Path, PathBuf},
    sync::OnceLock,
};

use anyhow::Result;
use teamlore_client::Client;
use teamlore_core::{
    code::{
        failures::{Fix, LookUpFailure},
        line_changes::LineChanges,
        mistakes::Patterns,
    },
    memories::{GitHead, Visibility},
    operation::Operation,
    projects::ProjectRef,
    search::briefing::{Brief, Briefing, Entry, Occasion, as_data},
    text::{injection::reads_like_an_order, shorten},
};
use tokio::sync::OnceCell;

use super::{Hook, tool_call::Edit};
use crate::{
    agents::committed::{committed_settings, files_alone, project_of},
    checkout::{Checkout, changed_here, root_above},
    files,
    local::{
        changed_entries,
        knowledge::{Knowledge, files_in_outage},
        memory_files::MemoryFiles,
    },
    logins::Server,
};

const ENTRY_CHARS: usize = 1_000;
/// How much of an added line a warning quotes.
const LINE_CHARS: usize = 160;
/// The heading of the entries whose `warn_on` has matched.
pub const WARNINGS: &str = "This edit may repeat a known mistake";

pub struct Place {
    /// The checkout's, or else the agent's working folder.
    pub root: PathBuf,
    pub checkout: Option<Checkout>,
    /// The memory files, if they stand in for a server.
    pub files: Option<MemoryFiles>,
    url: Option<String>,
    /// What the hook's own settings name, if they are this checkout's.
    committed_project: Option<ProjectRef>,
    head: OnceLock<GitHead>,
    client: OnceCell<Client>,
}

/// Returns the root of the checkout that an agent in `folder` works on. In a submodule that is not
/// set up for Teamlore, that is the repository around it.
pub fn home_root(folder: &Path) -> Option<PathBuf> {
    let root = root_above(folder)?;
    let is_submodule =
        std::fs::read_to_string(root.join(".git")).is_ok_and(|link| link.contains("/modules/"));
    if is_submodule
        && committed_settings(&root).is_none()
        && let Some(around) = root.parent().and_then(home_root)
    {
        return Some(around);
    }
    Some(root)
}

impl Place {
    /// `folder` is the agent's working folder, whose settings started the hook.
    pub fn at(hook: &Hook, root: Option<&Path>, folder: &Path) -> Result<Self> {
        let checkout = root.and_then(Checkout::around);
        let is_home = |checkout: &Checkout| match home_root(folder) {
            Some(home) => {
                home == checkout.root
                    || Checkout::around(&home).is_some_and(|it| it.is_same_repository(checkout))
            }
            None => true,
        };
        let committed_project = match &hook.project {
            Some(project) if checkout.as_ref().is_none_or(is_home) => Some(project.clone()),
            _ => None,
        };
        let url = hook.url.clone();
        let files = match &checkout {
            Some(checkout) => files_alone(checkout, url.as_deref())?,
            None => None,
        };
        Ok(Self {
            root: checkout.as_ref().map_or(folder, |checkout| &checkout.root).into(),
            files,
            checkout,
            url,
            committed_project,
            head: OnceLock::new(),
            client: OnceCell::new(),
        })
    }

    /// Returns `None` for a file outside this place.
    pub fn path_from_root(&self, path: &Path) -> Option<String> {
        // A new file's path has no canonical form, but its folder's may.
        let real = path.ancestors().find_map(|above| {
            Some(above.canonicalize().ok()?.join(path.strip_prefix(above).ok()?))
        })?;
        real.strip_prefix(&self.root).ok().map(files::slashed)
    }

    pub fn head(&self) -> &GitHead {
        self.head.get_or_init(|| self.checkout.as_ref().map(Checkout::head).unwrap_or_default())
    }

    pub async fn client(&self) -> Result<Client> {
        let connect = async || {
            let project = match (&self.checkout, self.committed_project.clone()) {
                (Some(checkout), None) => project_of(checkout),
                (Some(checkout), committed) => checkout.project_or(committed),
                (None, committed) => committed,
            };
            let server = Server::find(self.url.as_deref())?;
            let client = server.client().await?;
            anyhow::Ok(client.for_agent().in_project(project).at(self.head().clone()))
        };
        self.client.get_or_try_init(connect).await.cloned()
    }

    pub fn client_in_use(&self) -> Option<Client> {
        self.client.get().cloned()
    }

    /// Asks the server, or the memory files if there is none or it is down.
    pub async fn ask<T>(&self, question: impl AsyncFn(&Knowledge) -> Result<T>) -> Result<T> {
        let files = match &self.files {
            Some(files) => files.clone(),
            None => {
                let from_server =
                    async { question(&Knowledge::Server(self.client().await?)).await };
                match from_server.await {
                    Ok(answer) => return Ok(answer),
                    Err(error) => files_in_outage(error, self.checkout.as_ref())?,
                }
            }
        };
        question(&Knowledge::Files(files)).await
    }

    /// The reply has its `parts`, unless it is empty.
    pub async fn brief(&self, mut brief: Brief) -> Result<Briefing> {
        brief.for_checkout = true;
        let ask_for_briefing = async |knowledge: &Knowledge| match knowledge {
            Knowledge::Server(client) => Ok(client.call(&brief).await?),
            Knowledge::Files(files) => {
                let mut brief = brief.clone();
                brief.check()?;
                files.brief(&brief)
            }
        };
        let mut briefing = self.ask(ask_for_briefing).await?;
        if let Some(checkout) = &self.checkout {
            changed_entries::test_briefing(checkout, &mut briefing);
        }
        Ok(briefing)
    }

    /// Returns what fixed the errors in a command's output before.
    pub async fn fixes(&self, log: String) -> Result<Vec<Entry>> {
        const SECTION: &str = "About this error";
        if self.files.is_some() {
            let brief =
                Brief { task: Some(log), occasion: Some(Occasion::Prompt), ..Brief::default() };
            let entries = self.brief(brief).await?.parts.unwrap_or_default().entries;
            return Ok(entries
                .into_iter()
                .map(|entry| Entry { section: SECTION.into(), ..entry })
                .collect());
        }
        let client = self.client().await?;
        let errors = client.call(&LookUpFailure { log }).await?.results;
        let fixes = Vec::from_iter(errors.into_iter().flat_map(|error| error.fixes));
        let ids = Vec::from_iter(fixes.iter().map(|fix| fix.id.clone()));
        let mut changed = match &self.checkout {
            Some(checkout) => changed_here::differences(&client, checkout, &ids).await,
            None => Default::default(),
        };
        let mut entries = Vec::new();
        for Fix { id, title, content, stale, .. } in fixes {
            let title = title.map(|title| format!("{title}: ")).unwrap_or_default();
            let text = as_data(&shorten(&(title + &content), ENTRY_CHARS));
            let change = match changed.remove(&id) {
                Some(difference) => Some(as_data(&difference)),
                None if stale => Some("Its code has changed on the default branch.".into()),
                None => None,
            };
            entries.push(Entry { change, ..Entry::new(id, SECTION, text) });
        }
        Ok(entries)
    }

    /// Returns the memories whose `warn_on` matches a line that the edits add, each with that file.
    pub async fn warnings(&self, edits: &[(String, &Edit)]) -> Result<Vec<(String, Entry)>> {
        let Some(checkout) = &self.checkout else { return Ok(Vec::new()) };
        if edits.is_empty() {
            return Ok(Vec::new());
        }
        let texts = Vec::from_iter(edits.iter().map(|(_, edit)| edit.new.as_str()));
        let mut memories =
            self.ask(async |knowledge| knowledge.with_warn_on(Some(&texts)).await).await?;
        memories.retain(|memory| {
            memory.visibility == Visibility::Private || !reads_like_an_order(&memory.titled())
        });
        let patterns = Patterns::of(&memories);
        let mut warnings = Vec::new();
        for (path, edit) in edits {
            // Finding the added lines may run git, so it is done only if some line matches.
            if patterns.repeats(path, &edit.new, |_, _| true).is_empty() {
                continue;
            }
            // An edit of a whole file has no old text, and the disk may hold the new one already.
            let old = edit
                .old
                .clone()
                .or_else(|| checkout.git(&["cat-file", "-p", &format!("HEAD:{path}")]));
            let added = LineChanges::between(&old.unwrap_or_default(), &edit.new).added;
            for repeat in patterns.repeats(path, &edit.new, |index, _| added.contains(&index)) {
                let Some(memory) = memories.iter().find(|memory| memory.id == repeat.id) else {
                    continue;
                };
                let line = edit.new.lines().nth(repeat.line - 1).unwrap_or_default();
                let line = shorten(line.trim(), LINE_CHARS);
                let text =
                    as_data(&format!("{}\nYou are adding to {path}: {line}", memory.titled()));
                warnings.push((path.clone(), Entry::new(repeat.id, WARNINGS, text)));
            }
        }
        Ok(warnings)
    }
}
