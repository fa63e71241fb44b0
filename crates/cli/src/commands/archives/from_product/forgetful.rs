//! Reads Forgetful's SQLite database.

use std::{collections::HashMap, path::Path};

use anyhow::{Context, Result};
use rusqlite::{Connection, OpenFlags, types::ValueRef};
use serde_json::{Map, Value};
use teamlore_core::{
    graph::{CreateEntity, Relate},
    memories::{Kind, Remember, links::LinkKind},
    projects::ProjectRef,
    sources::{
        bulk_import::{ImportItem, SourceProject},
        other_products::{Note, NoteLink, labels, slug_for},
    },
    tasks::{CreatePlan, PlannedTask},
    time::instant,
};

use super::stores::{EntityLink, ProductStore};

type Row = Map<String, Value>;

/// Columns that say where a row came from, or that no field of a memory takes.
const KEPT: [&str; 14] = [
    "keywords",
    "source_repo",
    "source_files",
    "source_url",
    "confidence",
    "encoding_agent",
    "agent_id",
    "agent_model",
    "updated_at",
    "language",
    "document_type",
    "filename",
    "license",
    "allowed_tools",
];
const JSON_COLUMNS: [&str; 6] =
    ["tags", "keywords", "aka", "source_files", "allowed_tools", "relationship_metadata"];

/// A table that an older version lacks has no rows.
fn rows(database: &Connection, table: &str) -> Result<Vec<Row>> {
    if !database.table_exists(None, table)? {
        return Ok(Vec::new());
    }
    let mut select = database.prepare(&format!("SELECT * FROM {table} ORDER BY rowid"))?;
    let names = Vec::from_iter(select.column_names().map(String::from));
    let read = |row: &rusqlite::Row| {
        let mut fields = Row::new();
        for name in &names {
            let value = match row.get_ref(name.as_str())? {
                ValueRef::Integer(number) => number.into(),
                ValueRef::Real(number) => number.into(),
                ValueRef::Text(text) if JSON_COLUMNS.contains(&name.as_str()) => {
                    serde_json::from_slice(text).unwrap_or_default()
                }
                ValueRef::Text(text) => String::from_utf8_lossy(text).into(),
                ValueRef::Null | ValueRef::Blob(_) => Value::Null,
            };
            fields.insert(name.clone(), value);
        }
        Ok(fields)
    };
    Ok(select.query_map([], read)?.collect::<Result<_, _>>()?)
}

fn value<'a>(row: &'a Row, column: &str) -> &'a Value {
    row.get(column).unwrap_or(&Value::Null)
}

fn text(row: &Row, column: &str) -> Option<String> {
    value(row, column).as_str().filter(|text| !text.trim().is_empty()).map(String::from)
}

struct Database {
    connection: Connection,
    /// The names of the users who have stored anything, by id.
    owners: HashMap<String, String>,
    projects: Vec<Row>,
}

impl Database {
    fn rows(&self, table: &str) -> Result<Vec<Row>> {
        rows(&self.connection, table)
    }

    fn owner(&self, row: &Row) -> Option<String> {
        self.owners.get(&text(row, "user_id")?).cloned()
    }

    /// Returns the projects that a row names, or that `associations` give it in `column`.
    fn projects_of(&self, row: &Row, associations: &[Row], column: &str) -> Vec<&Row> {
        let own = associations.iter().filter(|link| value(link, column) == value(row, "id"));
        let ids = Vec::from_iter(own.chain([row]).map(|it| value(it, "project_id")));
        self.projects.iter().filter(|project| ids.contains(&value(project, "id"))).collect()
    }

    /// Returns an item that says whose the row is and where, and holds nothing yet.
    fn item_for(&self, row: &Row, projects: &[&Row]) -> Result<ImportItem> {
        Ok(ImportItem {
            owner: self.owner(row),
            marked_private: has_personal(projects),
            projects: source_projects(projects)?,
            ..ImportItem::default()
        })
    }

    fn add_notes(&self, store: &mut ProductStore) -> Result<()> {
        let in_projects = self.rows("memory_project_association")?;
        for (table, noun, kind) in [
            ("memories", "memory", None),
            ("documents", "document", Some(Kind::Document)),
            ("code_artifacts", "code_artifact", Some(Kind::Snippet)),
            ("skills", "skill", Some(Kind::Playbook)),
        ] {
            for row in self.rows(table)? {
                let key = format!("{noun}/{}", value(&row, "id"));
                if value(&row, "is_obsolete") == 1 {
                    store.reading.skipped.push(format!(
                        "{key}: it is obsolete ({})",
                        text(&row, "obsolete_reason").unwrap_or("no reason given".into())
                    ));
                    continue;
                }
                let projects = self.projects_of(
                    &row,
                    if kind.is_none() { &in_projects } else { &[] },
                    "memory_id",
                );
                let names =
                    Vec::from_iter(projects.iter().filter_map(|project| text(project, "name")));
                // A memory has only one project here, so several are kept as tags.
                let several = if names.len() > 1 { &names[..] } else { &[] };
                let memory = Remember {
                    content: text(&row, "content").or(text(&row, "code")).unwrap_or_default(),
                    title: text(&row, "title").or(text(&row, "name")),
                    context: text(&row, "context").or(text(&row, "description")),
                    kind,
                    tags: [&labels(value(&row, "tags")), several].concat(),
                    importance: value(&row, "importance").as_i64().map(|it| it.clamp(1, 10) as i16),

                    source_ref: Some(format!("forgetful:{key}")),
                    attributes: KEPT
                        .iter()
                        .map(|&column| (column.into(), value(&row, column).clone()))
                        .collect(),
                    ..Remember::default()
                };
                let created_at = text(&row, "created_at").and_then(|time| instant(&time));
                store.reading.notes.push(
                    Note {
                        key,
                        memory,
                        created_at,
                        owner: self.owner(&row),
                        projects: source_projects(&projects)?,
                        is_marked_private: has_personal(&projects),
                        links: Vec::new(),
                    }
                    .fitted(),
                );
            }
        }
        Ok(())
    }

    fn add_links(&self, store: &mut ProductStore) -> Result<()> {
        let places = HashMap::<String, usize>::from_iter(
            store.reading.notes.iter().map(|note| note.key.clone()).zip(0..),
        );
        let mut ends = Vec::from_iter(self.rows("memory_links")?.iter().map(|link| {
            [value(link, "source_id"), value(link, "target_id")].map(|id| format!("memory/{id}"))
        }));
        for [from, to] in [
            ["memory", "document"],
            ["memory", "code_artifact"],
            ["memory", "skill"],
            ["skill", "document"],
            ["skill", "code_artifact"],
        ] {
            for link in self.rows(&format!("{from}_{to}_association"))? {
                ends.push(
                    [from, to]
                        .map(|noun| format!("{noun}/{}", value(&link, &format!("{noun}_id")))),
                );
            }
        }
        // A link to what is obsolete goes with it.
        for [from, to] in ends.into_iter().filter(|[_, to]| places.contains_key(to)) {
            if let Some(&place) = places.get(&from) {
                store.reading.notes[place].links.push(NoteLink {
                    kind: LinkKind::Related,
                    to,
                    note: None,
                });
            }
        }
        Ok(())
    }

    fn add_graph(&self, store: &mut ProductStore) -> Result<()> {
        let in_projects = self.rows("entity_project_association")?;
        for row in self.rows("entities")? {
            let entity = CreateEntity {
                name: text(&row, "name").unwrap_or_default(),
                kind: text(&row, "custom_type")
                    .or(text(&row, "entity_type"))
                    .unwrap_or_default()
                    .to_lowercase(),
                aliases: labels(value(&row, "aka")),
                notes: text(&row, "notes"),
                tags: labels(value(&row, "tags")),
                projects: vec![ProjectRef::WholeOrg],
            };
            let item = self.item_for(&row, &self.projects_of(&row, &in_projects, "entity_id"))?;
            let key = format!("entity/{}", value(&row, "id"));
            store.entities_and_plans.push((key, ImportItem { entity: Some(entity), ..item }));
        }
        for link in self.rows("memory_entity_association")? {
            store.entity_links.push(EntityLink {
                entity: format!("entity/{}", value(&link, "entity_id")),
                note: format!("memory/{}", value(&link, "memory_id")),
            });
        }
        store.relationships.extend(self.rows("entity_relationships")?.iter().map(|row| Relate {
            from: format!("entity/{}", value(row, "source_entity_id")),
            kind: text(row, "relationship_type").unwrap_or_default(),
            to: format!("entity/{}", value(row, "target_entity_id")),
            strength: value(row, "strength").as_f64(),
            metadata: value(row, "relationship_metadata").as_object().cloned(),
        }));
        Ok(())
    }

    fn add_plans(&self, store: &mut ProductStore) -> Result<()> {
        let [tasks, criteria, dependencies] =
            ["tasks", "criteria", "task_dependencies"].map(|table| self.rows(table));
        let (tasks, criteria, dependencies) = (tasks?, criteria?, dependencies?);
        let is_over = |row: &Row, column| {
            matches!(
                value(row, column).as_str(),
                Some("done" | "cancelled" | "completed" | "archived")
            )
        };
        for row in self.rows("plans")? {
            let title = text(&row, "title").unwrap_or_default();
            if is_over(&row, "status") {
                store.reading.skipped.push(format!("plan {title}: it is over"));
                continue;
            }
            let (over, open): (Vec<&Row>, Vec<&Row>) = tasks
                .iter()
                .filter(|task| value(task, "plan_id") == value(&row, "id"))
                .partition(|task| is_over(task, "state"));
            store.reading.skipped.extend(over.iter().map(|task| {
                format!("task {}: it is over", text(task, "title").unwrap_or_default())
            }));
            let planned = |task: &&Row| {
                let is_its = |row: &&Row| value(row, "task_id") == value(task, "id");
                let needed = dependencies
                    .iter()
                    .filter(is_its)
                    .map(|link| value(link, "depends_on_task_id"));
                PlannedTask {
                    title: text(task, "title").unwrap_or_default(),
                    key: Some(format!("task-{}", value(task, "id"))),
                    description: text(task, "description"),
                    priority: serde_json::from_value(value(task, "priority").clone()).ok(),
                    criteria: criteria
                        .iter()
                        .filter(is_its)
                        .filter_map(|criterion| text(criterion, "description"))
                        .collect(),
                    depends_on: needed
                        .filter(|&id| open.iter().any(|other| value(other, "id") == id))
                        .map(|id| format!("task-{id}"))
                        .collect(),
                    memories: Vec::new(),
                }
            };
            let plan = CreatePlan {
                tasks: open.iter().map(planned).collect(),
                project: Some(ProjectRef::WholeOrg),
                // With a reference, importing again finds that it exists.
                external_ref: text(&row, "external_ref")
                    .or_else(|| Some(format!("forgetful:{}", text(&row, "created_at")?))),
                title,
                goal: text(&row, "goal"),
                context: text(&row, "context"),
                status: serde_json::from_value(value(&row, "status").clone()).ok(),
            };
            let item = self.item_for(&row, &self.projects_of(&row, &[], ""))?;
            let key = format!("plan/{}", value(&row, "id"));
            store.entities_and_plans.push((key, ImportItem { plan: Some(plan), ..item }));
        }
        Ok(())
    }
}

fn source_projects(rows: &[&Row]) -> Result<Vec<SourceProject>> {
    let mut projects = Vec::new();
    for row in rows {
        let Some(name) = text(row, "name") else { continue };
        projects.push(SourceProject {
            slug: slug_for(&name)?,
            description: Some(name),
            remotes: Vec::new(),
            repository: text(row, "repo_name"),
            restricted: false,
        });
    }
    Ok(projects)
}

/// `personal` is one of Forgetful's own types of project.
fn has_personal(projects: &[&Row]) -> bool {
    projects.iter().any(|project| value(project, "project_type") == "personal")
}

pub(super) fn read(path: &Path) -> Result<ProductStore> {
    let not_forgetful =
        || format!("{} is not Forgetful's SQLite database, forgetful.db", path.display());
    let connection = Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
    anyhow::ensure!(
        connection.table_exists(None, "memory_links").with_context(not_forgetful)?,
        not_forgetful()
    );
    let mut used = Vec::new();
    for table in ["memories", "documents", "code_artifacts", "skills", "entities", "plans"] {
        used.extend(rows(&connection, table)?.iter().filter_map(|row| text(row, "user_id")));
    }
    let users = rows(&connection, "users")?;
    let named = users.iter().filter_map(|user| text(user, "id").zip(text(user, "external_id")));
    let owners = HashMap::from_iter(named.filter(|(id, _)| used.contains(id)));
    let database = Database { projects: rows(&connection, "projects")?, owners, connection };

    let mut store = ProductStore::default();
    database.add_notes(&mut store)?;
    database.add_links(&mut store)?;
    database.add_graph(&mut store)?;
    database.add_plans(&mut store)?;
    let files = database.rows("files")?;
    store.reading.skipped.extend(files.iter().map(|file| {
        format!(
            "file {}: Teamlore keeps no attachments",
            text(file, "filename").unwrap_or_default()
        )
    }));
    Ok(store)
}
