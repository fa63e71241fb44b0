//! The local copy of the live memories that a credential can see.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use teamlore_client::Client;
use teamlore_core::{
    Code,
    activity::events::ListEvents,
    id::MemoryId,
    limits,
    memories::{BrowseMemory, Memory, Preview, ProjectScope},
    operation::Parser,
    projects::{ListProjects, Project, ProjectRef, ProjectStatus},
    search::{
        local::{Indexed, LocalSearch},
        offline::{Checksum, GetChecksum, Revision},
        recall::Recall,
    },
};

use super::OfflineStore;
use crate::{logins::Server, output};

const VERSION: u32 = 1;
/// A copy that has not been pulled for so long is likely of a key that has been replaced.
const MAX_SNAPSHOT_AGE: Duration = Duration::from_secs(30 * 86_400);

/// How often events are followed before the whole copy is fetched again.
const CATCH_UP_ATTEMPTS: usize = 2;

#[derive(Clone, Serialize, Deserialize)]
struct Snapshot {
    version: u32,
    pulled_at: DateTime<Utc>,
    /// The sequence number of the last event that this copy includes.
    cursor: i64,
    projects: Vec<Project>,
    memories: BTreeMap<MemoryId, Memory>,
}

#[derive(Default, Serialize)]
pub struct Changes {
    added: Vec<Preview>,
    changed: Vec<Preview>,
    /// Retired, or no longer visible.
    removed: Vec<MemoryId>,
}

impl Changes {
    fn between(old: &BTreeMap<MemoryId, Memory>, new: &BTreeMap<MemoryId, Memory>) -> Self {
        let differs = |a: &Memory, b: &Memory| {
            a.version != b.version
                || a.updated_at != b.updated_at
                || a.state.project_id != b.state.project_id
        };
        let mut changes = Self::default();
        for memory in new.values() {
            match old.get(&memory.id) {
                None => changes.added.push(Preview::from(memory)),
                Some(earlier) if differs(earlier, memory) => {
                    changes.changed.push(Preview::from(memory))
                }
                Some(_) => {}
            }
        }
        changes.removed = old.keys().filter(|id| !new.contains_key(id)).cloned().collect();
        changes
    }

    pub fn describe(&self, dry_run: bool) -> String {
        let counts = format!(
            "{} added, {} changed, {} removed.\n",
            self.added.len(),
            self.changed.len(),
            self.removed.len()
        );
        if !dry_run {
            return format!("Pulled: {counts}");
        }
        let mut text = format!("To pull: {counts}");
        for (mark, memories) in [('+', &self.added), ('~', &self.changed)] {
            for memory in memories {
                text +=
                    &format!("{mark} {}  {}\n", memory.id, output::one_line(&memory.content, 90));
            }
        }
        text.extend(self.removed.iter().map(|id| format!("- {id}\n")));
        text
    }
}

impl Snapshot {
    async fn fetch(&mut self, client: &Client, ids: Option<&[MemoryId]>) -> Result<()> {
        let input = BrowseMemory { ids: ids.map(<[_]>::to_vec), ..BrowseMemory::default() };
        let memories = client.all(&input).await?;
        self.memories.extend(memories.into_iter().map(|it| (it.id.clone(), it)));
        Ok(())
    }

    async fn follow_events(&mut self, client: &Client) -> Result<()> {
        let input = ListEvents { cursor: Some(self.cursor.to_string()), ..ListEvents::default() };
        let events = client.all(&input).await?;
        let touched: BTreeSet<MemoryId> =
            events.iter().filter_map(|event| event.subject.parse().ok()).collect();
        self.cursor = events.last().map_or(self.cursor, |event| event.seq);
        self.memories
            .retain(|id, memory| !touched.contains(id) && memory.state.is_live_at(Utc::now()));
        for ids in Vec::from_iter(touched).chunks(limits::LIST_ITEMS) {
            self.fetch(client, Some(ids)).await?;
        }
        Ok(())
    }

    /// No event tells of access that was lost or gained, so a checksum shows whether the events were enough.
    async fn updated(earlier: Option<Self>, client: &Client) -> Result<Self> {
        let pulled_at = Utc::now();
        let projects = client.all(&ListProjects::default()).await?;
        let last = client
            .call(&ListEvents { newest_first: true, limit: Some(1), ..ListEvents::default() })
            .await?
            .items;
        let last_seq = last.first().map_or(0, |event| event.seq);
        // A cursor past the last event means that the server was restored, so the copy is fetched
        // again.
        if let Some(mut copy) = earlier.filter(|copy| copy.cursor <= last_seq) {
            for _ in 0..CATCH_UP_ATTEMPTS {
                copy.follow_events(client).await?;
                let on_server = client.call(&GetChecksum {}).await?;
                if on_server == Checksum::of(copy.memories.values().map(Revision::of)) {
                    return Ok(Self { pulled_at, projects, ..copy });
                }
            }
        }
        let mut copy = Self {
            version: VERSION,
            pulled_at,
            cursor: last_seq,
            projects,
            memories: BTreeMap::new(),
        };
        copy.fetch(client, None).await?;
        Ok(copy)
    }

    fn project_scope(&self, named: Option<ProjectRef>) -> Result<ProjectScope> {
        let Some(named) = named.filter(|name| *name != ProjectRef::WholeOrg) else {
            return Ok(ProjectScope::Active);
        };
        let project_called = |name: &ProjectRef| {
            self.projects.iter().find(|project| match name {
                ProjectRef::Remote(remote) => project.remotes.contains(remote),
                ProjectRef::Slug(slug) => project.slug == *slug,
                ProjectRef::WholeOrg | ProjectRef::FirstKnown(_) => false,
            })
        };
        match (named.candidates().iter().find_map(project_called), named.fallback()) {
            (Some(project), _) => Ok(ProjectScope::ProjectAndOrgWide(project.id.clone())),
            (None, ProjectRef::Slug(slug)) => bail!("the local copy has no project `{slug}`"),
            (None, _) => Ok(ProjectScope::OrgWide),
        }
    }
}

impl OfflineStore {
    fn snapshot_file(&self) -> String {
        format!("snapshot-{}.json", self.credential)
    }

    /// Deletes the copies of any credential that are at least this old.
    pub fn forget_snapshots(&self, age: Duration) -> Result<()> {
        for entry in fs::read_dir(&self.folder).into_iter().flatten() {
            let entry = entry?;
            if entry.file_name().to_string_lossy().starts_with("snapshot-")
                && entry.metadata()?.modified()?.elapsed().unwrap_or_default() >= age
            {
                fs::remove_file(entry.path())?;
            }
        }
        Ok(())
    }

    pub async fn pull(&self, server: &Server) -> Result<Changes> {
        let fetched = self.fetch(server).await;
        let is_refused = |error: &anyhow::Error| {
            error.downcast_ref().and_then(teamlore_client::Error::code)
                == Some(Code::Unauthenticated)
        };
        if fetched.as_ref().is_err_and(is_refused) {
            fs::remove_file(self.folder.join(self.snapshot_file())).ok();
        }
        let (updated, changes) = fetched?;
        self.write(&self.snapshot_file(), &updated)?;
        self.forget_snapshots(MAX_SNAPSHOT_AGE)?;
        Ok(changes)
    }

    /// Returns what `pull` would change, and writes nothing.
    pub async fn preview_pull(&self, server: &Server) -> Result<Changes> {
        let (_updated, changes) = self.fetch(server).await?;
        Ok(changes)
    }

    async fn fetch(&self, server: &Server) -> Result<(Snapshot, Changes)> {
        // An unreadable snapshot is not an error, since it can be fetched again.
        let earlier = self.read::<Snapshot>(&self.snapshot_file()).ok().flatten();
        let earlier = earlier.filter(|it| it.version == VERSION);
        let updated = Snapshot::updated(earlier.clone(), &server.client().await?).await?;
        let before = earlier.map(|it| it.memories).unwrap_or_default();
        let changes = Changes::between(&before, &updated.memories);
        Ok((updated, changes))
    }

    pub fn has_copy(&self) -> bool {
        self.folder.join(self.snapshot_file()).exists()
    }

    pub fn recall(&self, input: Value, project: Option<ProjectRef>) -> Result<Value> {
        let copy: Snapshot = self
            .read(&self.snapshot_file())?
            .context("there is no local copy to recall from; `teamlore pull` makes one")?;
        ensure!(
            copy.version == VERSION,
            "the local copy is from another version of Teamlore; `teamlore pull` replaces it"
        );
        let input = Parser::<Recall>::default().parse(input)?;
        let project_scope = copy.project_scope(input.project.clone().or(project))?;
        let is_hidden = |project: &&Project| {
            project.status == ProjectStatus::Archived && project_scope == ProjectScope::Active
        };
        let hidden =
            Vec::from_iter(copy.projects.iter().filter(is_hidden).map(|project| &project.id));
        let memories = copy.memories.values().filter(|memory| {
            memory.state.project_id.as_ref().is_none_or(|id| !hidden.contains(&id))
        });
        let filter = input.filter(project_scope.clone(), Utc::now());
        let memories = Vec::from_iter(memories.filter(|memory| filter.matches(memory, Utc::now())));
        let indexed = Vec::from_iter(memories.iter().map(|memory| Indexed::of(&memory.state)));
        let load = |place: usize| Some(memories[place].clone());
        let search =
            LocalSearch { indexed: indexed.iter().collect(), load: &load, now: Utc::now() };
        let mut reply = json!(search.recall(&input, project_scope)?);
        reply["offline"] = true.into();
        reply["notice"] = format!(
            "The server cannot be reached, so this is by keyword, from the copy pulled {}.",
            output::minute(copy.pulled_at)
        )
        .into();
        Ok(reply)
    }
}
