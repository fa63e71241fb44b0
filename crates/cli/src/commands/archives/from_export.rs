//! `teamlore import FILE`: reads what is live in an export into the items of a bulk import.

use std::{collections::HashMap, path::Path};

use anyhow::Result;
use chrono::Utc;
use teamlore_core::{
    graph::{CreateEntity, Relate},
    id::ProjectId,
    memories::{Remember, Visibility, is_live},
    projects::ProjectRef,
    sources::bulk_import::{ImportItem, ImportMemories, SourceProject},
    tasks::{CreatePlan, PlanStatus, PlannedTask, TaskState},
};
use teamlore_export::{Record, records};

use super::{report::Report, sender::Sender};
use crate::session::Session;

/// The small tables that are needed whole. Reading them first also finds damage before anything is sent.
#[derive(Default)]
struct SmallTables {
    projects: Vec<records::Project>,
    remotes: Vec<records::ProjectRemote>,
    open_tasks: Vec<records::Task>,
}

struct ExportImport<'a> {
    sender: Sender<'a>,
    /// The private memories in an operator's file are other people's, and are not read.
    is_operators: bool,
    projects: HashMap<ProjectId, SourceProject>,
    open_tasks: Vec<records::Task>,
}

pub async fn import(session: &Session, path: &Path, dry_run: bool) -> Result<()> {
    let tables = read_small_tables(path)?;
    let mut file = super::open(path)?;
    let source = format!("{}-export", file.header.org);
    let request = ImportMemories { source: source.clone(), dry_run, ..ImportMemories::default() };
    let mut report = Report::new(&request);
    report.imported.insert("memories", 0);
    let mut import = ExportImport {
        sender: Sender::new(&session.client, request, report),
        is_operators: file.header.by_operator,
        projects: HashMap::new(),
        open_tasks: tables.open_tasks,
    };
    for project in tables.projects {
        import.add_project(project, &tables.remotes).await?;
    }

    let mut table = None;
    while let Some(batch) = file.next_batch()? {
        for record in batch {
            // A table refers only to those before it.
            if table.replace(record.table()) != Some(record.table()) {
                import.sender.flush().await?;
            }
            import.add(record).await?;
        }
    }
    let advice = "History, votes, failures, others' private memories, and what is retired or done stay behind.";
    import.sender.finish().await?.print(session, &source, vec![advice.into()])
}

fn read_small_tables(path: &Path) -> Result<SmallTables> {
    let mut tables = SmallTables::default();
    let mut file = super::open(path)?;
    while let Some(batch) = file.next_batch()? {
        for record in batch {
            match record {
                Record::Project(row) => tables.projects.push(*row),
                Record::ProjectRemote(row) => tables.remotes.push(*row),
                Record::Task(row)
                    if !matches!(row.state, TaskState::Done | TaskState::Cancelled) =>
                {
                    tables.open_tasks.push(*row);
                }
                _ => {}
            }
        }
    }
    Ok(tables)
}

impl ExportImport<'_> {
    async fn add_project(
        &mut self,
        row: records::Project,
        remotes: &[records::ProjectRemote],
    ) -> Result<()> {
        let remotes = remotes.iter().filter(|remote| remote.project_id == row.id);
        let project = SourceProject {
            slug: row.slug,
            description: row.description,
            remotes: remotes.map(|row| row.remote.parse()).collect::<Result<_, _>>()?,
            repository: None,
            restricted: row.restricted,
        };
        self.projects.insert(row.id.clone(), project.clone());
        let item = ImportItem { project: Some(project), ..ImportItem::default() };
        self.sender.add(row.id.as_str(), item).await
    }

    async fn add(&mut self, record: Record) -> Result<()> {
        match record {
            Record::Memory(row) => self.add_memory(*row).await,
            // The server finds again the links that no member made.
            Record::Link(row) if row.author_id.is_some() && !row.settled => {
                self.sender.link(row.from_id.as_str(), row.kind, row.to_id.as_str(), row.note).await
            }
            Record::Entity(row) => self.add_entity(*row).await,
            Record::EntityMemory(row) => {
                // The server finds again the mentions that no member has spoken on.
                let Some(linked) = row.linked else { return Ok(()) };
                self.sender
                    .link_entity(row.entity_id.as_str(), row.memory_id.as_str(), linked)
                    .await
            }
            Record::Relationship(row) => {
                let by_keys = Relate {
                    from: row.from_id.to_string(),
                    kind: row.kind,
                    to: row.to_id.to_string(),
                    strength: Some(row.strength),
                    metadata: Some(row.metadata),
                };
                self.sender.relate(by_keys).await
            }
            Record::Plan(row) if matches!(row.status, PlanStatus::Active | PlanStatus::Draft) => {
                self.add_plan(*row).await
            }
            _ => Ok(()),
        }
    }

    /// Adds an item with its projects. If one of them was refused, that has been said once for all its items.
    async fn add_in(&mut self, ids: &[ProjectId], key: &str, mut item: ImportItem) -> Result<()> {
        for id in ids {
            match self.projects.get(id) {
                Some(project) if self.sender.has_arrived(id.as_str()) => {
                    item.projects.push(project.clone());
                }
                _ => return Ok(()),
            }
        }
        self.sender.add(key, item).await
    }

    async fn add_memory(&mut self, row: records::Memory) -> Result<()> {
        let is_anothers = self.is_operators && row.visibility == Visibility::Private;
        if is_anothers || !is_live(row.status, row.retired, row.expires_at, Utc::now()) {
            return Ok(());
        }
        let memory = Remember {
            project: Some(ProjectRef::WholeOrg),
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
            ..Remember::default()
        };
        let item = ImportItem {
            memory: Some(memory),
            created_at: Some(row.created_at),
            ..ImportItem::default()
        };
        self.add_in(row.project_id.as_slice(), row.id.as_str(), item).await
    }

    async fn add_entity(&mut self, row: records::Entity) -> Result<()> {
        let records::Entity { id, name, kind, aliases, notes, tags, project_ids, .. } = row;
        let projects = vec![ProjectRef::WholeOrg];
        let entity = CreateEntity { name, kind, aliases, notes, tags, projects };
        let item = ImportItem { entity: Some(entity), ..ImportItem::default() };
        self.add_in(&project_ids, id.as_str(), item).await
    }

    async fn add_plan(&mut self, row: records::Plan) -> Result<()> {
        let open = Vec::from_iter(self.open_tasks.iter().filter(|task| task.plan_id == row.id));
        let plan = CreatePlan {
            tasks: open.iter().map(|task| self.planned(task, &open)).collect::<Result<_>>()?,
            project: Some(ProjectRef::WholeOrg),
            // By this, the org that it came from knows its own plan.
            external_ref: row.external_ref.or(Some(row.id.to_string())),
            title: row.title,
            goal: row.goal,
            context: row.context,
            status: Some(row.status),
        };
        let item = ImportItem { plan: Some(plan), ..ImportItem::default() };
        self.add_in(row.project_id.as_slice(), row.id.as_str(), item).await
    }

    fn planned(&self, task: &records::Task, open: &[&records::Task]) -> Result<PlannedTask> {
        let needed = open.iter().filter(|other| task.depends_on.contains(&other.id));
        let memories = task.memory_ids.iter().filter_map(|id| self.sender.id_of(id.as_str()));
        Ok(PlannedTask {
            title: task.title.clone(),
            key: Some(task.id.to_string()),
            description: task.description.clone(),
            priority: Some(task.priority),
            criteria: task.criteria.iter().map(|criterion| criterion.text.clone()).collect(),
            depends_on: needed.map(|other| other.id.to_string()).collect(),
            memories: memories.map(str::parse).collect::<Result<_, _>>()?,
        })
    }
}
