//! A member's import. It uses the everyday operations, so it can forge no author and no approval.

use std::{collections::HashMap, path::Path};

use anyhow::Result;
use chrono::Utc;
use serde_json::json;
use teamlore_core::{
    graph::{CreateEntity, Relate},
    id::{EntityId, MemoryId, ProjectId},
    memories::{BatchResult, Remember, RememberBatch, Visibility, is_live, links::CreateLink},
    projects::{CreateProject, ListProjects, Project, ProjectRef, Remote},
    tasks::{CreatePlan, GetPlan, PlanStatus, PlannedTask, TaskState},
};
use teamlore_export::{Record, records};

use super::sender::Sender;
use crate::{output, session::Session};

struct DraftImport<'a> {
    sender: Sender<'a>,
    /// An operator's file holds other people's private memories.
    takes_private: bool,
    /// These map the ids in the file to their counterparts in this org.
    projects: HashMap<ProjectId, ProjectRef>,
    memories: HashMap<MemoryId, MemoryId>,
    entities: HashMap<EntityId, EntityId>,
}

impl DraftImport<'_> {
    /// Returns `None` if the project was refused, since nothing of it may land anywhere wider.
    fn project_here(&self, id: Option<&ProjectId>) -> Option<ProjectRef> {
        id.map_or(Some(ProjectRef::WholeOrg), |id| self.projects.get(id).cloned())
    }

    async fn add_projects(
        &mut self,
        projects: Vec<records::Project>,
        remotes: &[records::ProjectRemote],
    ) -> Result<()> {
        let here = self.sender.client.all(&ListProjects::default()).await?;
        for project in projects {
            let remotes = remotes.iter().filter(|row| row.project_id == project.id);
            let remotes: Vec<Remote> =
                remotes.map(|row| row.remote.parse()).collect::<Result<_, _>>()?;
            let is_same = |other: &&Project| {
                other.slug == project.slug
                    || other.remotes.iter().any(|remote| remotes.contains(remote))
            };
            let slug = match here.iter().find(is_same) {
                Some(open) if project.restricted && !open.restricted => {
                    self.sender.refused.push(format!(
                        "{} is restricted in the file but open here, so nothing of it was imported.",
                        open.slug
                    ));
                    None
                }
                Some(same) => Some(same.slug.clone()),
                None => {
                    let records::Project { slug, description, restricted, .. } = project;
                    let input = CreateProject {
                        slug,
                        description,
                        remotes,
                        restricted,
                        members: Vec::new(),
                    };
                    self.sender.create("projects", &project.id, input).await?.map(|made| made.slug)
                }
            };
            if let Some(slug) = slug {
                self.projects.insert(project.id, ProjectRef::Slug(slug));
            }
        }
        Ok(())
    }

    /// Returns `None` for a memory that stays behind.
    fn draft_of(&self, row: records::Memory) -> Option<Remember> {
        if !is_live(row.status, row.retired, row.expires_at, Utc::now())
            || row.visibility == Visibility::Private && !self.takes_private
        {
            return None;
        }
        Some(Remember {
            project: Some(self.project_here(row.project_id.as_ref())?),
            content: row.content,
            title: row.title,
            kind: Some(row.kind),
            visibility: Some(row.visibility),
            context: row.context,
            tags: row.tags,
            importance: Some(row.importance),
            source_ref: row.source_ref,
            session: row.session,
            anchors: row.anchors,
            attributes: row.attributes,
            pinned: row.pinned,
            when: row.needed_when,
            warn_on: row.warn_on,
            expires_at: row.expires_at,
            branch: row.branch,
            commit: row.commit,
            on_default_branch: !row.branch_only,
            file: Some(teamlore_core::memories::FileWish::OnRequest),
            ..Remember::default()
        })
    }

    async fn add_memories(&mut self, rows: Vec<records::Memory>) -> Result<()> {
        let drafts =
            rows.into_iter().filter_map(|row| Some((row.id.clone(), json!(self.draft_of(row)?))));
        let (ids, items): (Vec<_>, Vec<_>) = drafts.unzip();
        for (id, result) in ids
            .into_iter()
            .zip(self.sender.client.call_patiently(&RememberBatch { items }).await?.results)
        {
            match result {
                BatchResult::Stored(stored) => {
                    self.sender.count("memories", !stored.existed);
                    self.memories.insert(id, stored.id);
                }
                BatchResult::Failed { error } => {
                    self.sender.refused.push(format!("{id}: {}", error.detail))
                }
            }
        }
        Ok(())
    }

    /// Only links that a member made and nobody has settled; the server finds the others again.
    async fn add_link(&mut self, row: records::Link) -> Result<()> {
        if let (Some(from), Some(to)) =
            (self.memories.get(&row.from_id), self.memories.get(&row.to_id))
            && from != to
            && row.author_id.is_some()
            && !row.settled
        {
            let input =
                CreateLink { id: from.clone(), kind: row.kind, to: to.clone(), note: row.note };
            self.sender.create("links", row.from_id, input).await?;
        }
        Ok(())
    }

    async fn add_entity(&mut self, row: records::Entity) -> Result<()> {
        let projects = row.project_ids.iter().map(|id| self.project_here(Some(id))).collect();
        let Some(projects) = projects else { return Ok(()) };
        let records::Entity { id, name, kind, aliases, notes, tags, .. } = row;
        if let Some(here) = self
            .sender
            .create_entity(CreateEntity { name, kind, aliases, notes, tags, projects })
            .await?
        {
            self.entities.insert(id, here);
        }
        Ok(())
    }

    async fn add_relationship(&mut self, row: records::Relationship) -> Result<()> {
        if let (Some(from), Some(to)) =
            (self.entities.get(&row.from_id), self.entities.get(&row.to_id))
            && from != to
        {
            let input = Relate {
                from: from.to_string(),
                kind: row.kind,
                to: to.to_string(),
                strength: Some(row.strength),
                metadata: Some(row.metadata),
            };
            self.sender.create("relationships", row.from_id, input).await?;
        }
        Ok(())
    }

    /// Adds a plan that is not over, with the tasks that are still open.
    async fn add_plan(&mut self, row: records::Plan, tasks: &[records::Task]) -> Result<()> {
        let project = self.project_here(row.project_id.as_ref());
        if project.is_none() || !matches!(row.status, PlanStatus::Active | PlanStatus::Draft) {
            return Ok(());
        }
        // The file may have been exported from this org, in which case the plan already exists.
        match self.sender.client.call_patiently(&GetPlan { id: row.id.clone() }).await {
            Ok(_) => return Ok(()),
            Err(error) if error.is_outage() => return Err(error.into()),
            Err(_) => {}
        }
        let is_open = |task: &&records::Task| {
            task.plan_id == row.id && !matches!(task.state, TaskState::Done | TaskState::Cancelled)
        };
        let open = Vec::from_iter(tasks.iter().filter(is_open));
        let planned = |task: &&records::Task| {
            let needed =
                task.depends_on.iter().filter(|id| open.iter().any(|other| other.id == **id));
            PlannedTask {
                title: task.title.clone(),
                key: Some(task.id.to_string()),
                description: task.description.clone(),
                priority: Some(task.priority),
                criteria: task.criteria.iter().map(|criterion| criterion.text.clone()).collect(),
                depends_on: needed.map(ToString::to_string).collect(),
                memories: task
                    .memory_ids
                    .iter()
                    .filter_map(|id| self.memories.get(id))
                    .cloned()
                    .collect(),
            }
        };
        let input = CreatePlan {
            tasks: open.iter().map(planned).collect(),
            project,
            // With a reference, importing again finds that it exists.
            external_ref: row.external_ref.or(Some(row.id.to_string())),
            title: row.title,
            goal: row.goal,
            context: row.context,
            status: Some(row.status),
        };
        self.sender.create("plans", row.id, input).await.map(drop)
    }

    async fn run(&mut self, path: &Path) -> Result<()> {
        // A first pass finds damage before anything is sent, and gathers the small tables that are needed whole.
        let mut projects = vec![];
        let mut remotes = vec![];
        let mut plans = vec![];
        let mut tasks = vec![];
        let mut file = super::open(path)?;
        self.takes_private = !file.header.by_operator;
        while let Some(batch) = file.next_batch()? {
            for record in batch {
                match record {
                    Record::Project(row) => projects.push(*row),
                    Record::ProjectRemote(row) => remotes.push(*row),
                    Record::Plan(row) => plans.push(*row),
                    Record::Task(row) => tasks.push(*row),
                    _ => {}
                }
            }
        }
        self.add_projects(projects, &remotes).await?;

        let mut file = super::open(path)?;
        while let Some(batch) = file.next_batch()? {
            let mut memories = Vec::new();
            for record in batch {
                match record {
                    Record::Memory(row) => memories.push(*row),
                    Record::Link(row) => self.add_link(*row).await?,
                    Record::Entity(row) => self.add_entity(*row).await?,
                    Record::Relationship(row) => self.add_relationship(*row).await?,
                    _ => {}
                }
            }
            if !memories.is_empty() {
                self.add_memories(memories).await?;
            }
        }
        for plan in plans {
            self.add_plan(plan, &tasks).await?;
        }
        Ok(())
    }
}

pub async fn import(session: &Session, path: &Path) -> Result<()> {
    let mut import = DraftImport {
        sender: Sender::new(&session.client),
        takes_private: false,
        projects: HashMap::new(),
        memories: HashMap::new(),
        entities: HashMap::new(),
    };
    import.run(path).await?;

    let Sender { imported, refused, .. } = &import.sender;
    if session.json {
        output::print_json(&json!({ "imported": imported, "refused": refused }))?;
    } else {
        let counts = import.sender.counts();
        output::print(&format!(
            "{counts}Memories came in as your drafts. History, votes, failures, others' private memories, and what is retired or done stayed behind.\n{}",
            refused.join("\n")
        ))?;
    }
    import.sender.fail_if_any_was_refused()
}
