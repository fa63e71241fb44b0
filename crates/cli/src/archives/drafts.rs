//! A member's import. It uses the everyday operations, so it can forge no author and no approval.

use std::{
    collections::{BTreeMap, HashMap},
    path::Path,
    time::Duration,
};

use anyhow::{Result, ensure};
use chrono::{DateTime, Utc};
use serde_json::{Value, json};
use teamlore_client::Client;
use teamlore_core::{
    Code,
    graph::{CreateEntity, GetEntity, Relate},
    links::CreateLink,
    memories::RememberBatch,
    operation::Operation,
    projects::{CreateProject, ListProjects, Project},
    tasks::{CreatePlan, GetPlan},
};

use super::Reader;
use crate::{output, session::Session};

const MEMORY_FIELDS: [&str; 13] = [
    "content",
    "title",
    "kind",
    "visibility",
    "context",
    "tags",
    "importance",
    "source_ref",
    "session",
    "anchors",
    "attributes",
    "pinned",
    "expires_at",
];
/// Small tables that are needed whole.
const GATHERED: [&str; 4] = ["projects", "project_remotes", "plans", "tasks"];

struct Import<'a> {
    client: &'a Client,
    /// An operator's file holds other people's private memories.
    takes_private: bool,
    /// From the file's ids to this org's.
    ids: HashMap<Value, Value>,
    gathered: HashMap<String, Vec<Value>>,
    imported: BTreeMap<&'static str, usize>,
    refused: Vec<String>,
}

fn pick(row: &Value, fields: &[&str]) -> Value {
    fields.iter().map(|&name| (name, row[name].clone())).collect()
}

fn is_live(memory: &Value) -> bool {
    let has_expired = serde_json::from_value::<DateTime<Utc>>(memory["expires_at"].clone())
        .is_ok_and(|end| end <= Utc::now());
    memory["retired"].is_null() && memory["status"] != "rejected" && !has_expired
}

impl Import<'_> {
    /// Waits out the rate limit.
    async fn send<O: Operation>(&self, input: &Value) -> teamlore_client::Result<Value> {
        loop {
            match self.client.call_json::<O>(input.clone()).await {
                Err(error) if error.code() == Some(Code::RateLimited) => {
                    tokio::time::sleep(Duration::from_secs(1)).await
                }
                reply => return reply,
            }
        }
    }

    /// Makes one thing, and notes its new id or why it was refused. One that exists is left as it is.
    async fn make<O: Operation>(
        &mut self,
        noun: &'static str,
        row: &Value,
        input: Value,
    ) -> Result<()> {
        match self.send::<O>(&input).await {
            Ok(reply) => self.note(noun, row, &reply),
            Err(error) if error.is_outage() => return Err(error.into()),
            Err(error) if error.code() == Some(Code::AlreadyExists) && noun != "projects" => {}
            Err(error) => {
                self.note(noun, row, &json!({ "error": { "detail": error.to_string() } }))
            }
        }
        Ok(())
    }

    fn note(&mut self, noun: &'static str, row: &Value, reply: &Value) {
        if let Some(why) = reply["error"]["detail"].as_str() {
            return self.refused.push(format!("{}: {why}", row["id"].as_str().unwrap_or(noun)));
        }
        *self.imported.entry(noun).or_default() += usize::from(reply["existed"] != true);
        if row["id"].is_string() {
            self.ids.insert(row["id"].clone(), reply.get("slug").unwrap_or(&reply["id"]).clone());
        }
    }

    /// `None` if its project was refused, since it must not land anywhere wider.
    fn place(&self, project_id: &Value) -> Option<Value> {
        if project_id.is_null() { Some("*".into()) } else { self.ids.get(project_id).cloned() }
    }

    async fn projects(&mut self) -> Result<()> {
        let Some(projects) = self.gathered.remove("projects") else { return Ok(()) };
        let (remotes, here) = (
            self.gathered.remove("project_remotes").unwrap_or_default(),
            self.client.all::<ListProjects, Project>(json!({})).await?,
        );
        for row in &projects {
            ensure!(
                row["restricted"].is_boolean(),
                "the export is damaged: a project does not say whether it is restricted"
            );
            let remotes = Vec::from_iter(
                remotes.iter().filter(|it| it["project_id"] == row["id"]).map(|it| &it["remote"]),
            );
            let is_same = |it: &&Project| {
                row["slug"] == it.slug.as_str()
                    || it.remotes.iter().any(|remote| remotes.contains(&&json!(remote)))
            };
            match here.iter().find(is_same) {
                Some(it) if row["restricted"] == true && !it.restricted => {
                    self.refused.push(format!("{} is restricted in the file but open here, so nothing of it was imported.", it.slug));
                }
                Some(it) => drop(self.ids.insert(row["id"].clone(), json!(it.slug))),
                None => {
                    let mut input = pick(row, &["slug", "description", "restricted"]);
                    input["remotes"] = json!(remotes);
                    self.make::<CreateProject>("projects", row, input).await?;
                }
            }
        }
        Ok(())
    }

    async fn memories(&mut self, rows: &[Value]) -> Result<()> {
        let item = |row: &Value| {
            let mut item = pick(row, &MEMORY_FIELDS);
            item["project"] = self.place(row.get("project_id")?)?;
            Some(item)
        };
        let (rows, items): (Vec<&Value>, Vec<Value>) = rows
            .iter()
            .filter(|it| {
                is_live(it)
                    && (it["visibility"] == "team"
                        || self.takes_private && it["visibility"] == "private")
            })
            .filter_map(|row| Some((row, item(row)?)))
            .unzip();
        let reply = self.send::<RememberBatch>(&json!({ "items": items })).await?;
        rows.iter()
            .zip(reply["results"].as_array().into_iter().flatten())
            .for_each(|(row, result)| self.note("memories", row, result));
        Ok(())
    }

    async fn entity(&mut self, row: &Value) -> Result<()> {
        let projects = row["project_ids"]
            .as_array()
            .into_iter()
            .flatten()
            .map(|id| self.place(id))
            .collect::<Option<Vec<_>>>();
        let Some(projects) = projects else { return Ok(()) };
        let mut input = pick(row, &["name", "aliases", "notes", "tags"]);
        (input["type"], input["projects"]) = (row["kind"].clone(), projects.into());
        self.make::<CreateEntity>("entities", row, input).await?;
        if !self.ids.contains_key(&row["id"])
            && let Ok(existing) = self.send::<GetEntity>(&json!({ "entity": row["name"] })).await
        {
            self.ids.insert(row["id"].clone(), existing["id"].clone());
        }
        Ok(())
    }

    /// With the tasks that are still open.
    async fn plan(&mut self, row: &Value, tasks: &[Value]) -> Result<()> {
        let Some(project) = self
            .place(&row["project_id"])
            .filter(|_| row["status"] == "active" || row["status"] == "draft")
        else {
            return Ok(());
        };
        // The file may be this org's own.
        match self.send::<GetPlan>(&pick(row, &["id"])).await {
            Ok(_) => return Ok(()),
            Err(error) if error.is_outage() => return Err(error.into()),
            Err(_) => {}
        }
        let open = Vec::from_iter(tasks.iter().filter(|it| {
            it["plan_id"] == row["id"] && it["state"] != "done" && it["state"] != "cancelled"
        }));
        let task = |it: &&Value| {
            let each = |field: &str| it[field].as_array().into_iter().flatten();
            let mut task = pick(it, &["title", "description", "priority"]);
            task["key"] = it["id"].clone();
            task["criteria"] = each("criteria").map(|it| it["text"].clone()).collect();
            task["depends_on"] = each("depends_on")
                .filter(|id| open.iter().any(|it| it["id"] == **id))
                .cloned()
                .collect();
            task["memories"] =
                each("memory_ids").filter_map(|id| self.ids.get(id)).cloned().collect();
            task
        };
        let mut input = pick(row, &["title", "goal", "context", "status"]);
        // With a reference, importing again finds that it exists.
        input["external_ref"] =
            row[if row["external_ref"].is_null() { "id" } else { "external_ref" }].clone();
        (input["project"], input["tasks"]) = (project, open.iter().map(task).collect());
        self.make::<CreatePlan>("plans", row, input).await
    }

    async fn rows(&mut self, table: String, rows: Vec<Value>) -> Result<()> {
        if GATHERED.contains(&table.as_str()) {
            self.gathered.entry(table).or_default().extend(rows);
            return Ok(());
        }
        self.projects().await?;
        if table == "memories" {
            return self.memories(&rows).await;
        }
        for row in &rows {
            let ends = self
                .ids
                .get(&row["from_id"])
                .zip(self.ids.get(&row["to_id"]))
                .filter(|(from, to)| from != to);
            match (table.as_str(), ends) {
                ("entities", _) => self.entity(row).await?,
                ("links", Some((from, to)))
                    if row["author_id"].is_string() && row["settled"] != true =>
                {
                    self.make::<CreateLink>(
                        "links",
                        row,
                        json!({ "id": from, "to": to, "kind": row["kind"], "note": row["note"] }),
                    )
                    .await?;
                }
                ("relationships", Some((from, to))) => {
                    let input = json!({ "from": from, "to": to, "type": row["kind"], "strength": row["strength"], "metadata": row["metadata"] });
                    self.make::<Relate>("relationships", row, input).await?;
                }
                _ => {}
            }
        }
        Ok(())
    }
}

pub async fn import(session: &Session, path: &Path) -> Result<()> {
    Reader::open(path)?.check()?;
    let mut file = Reader::open(path)?;
    let mut import = Import {
        client: &session.client,
        takes_private: !file.header.by_operator,
        ids: HashMap::new(),
        gathered: HashMap::new(),
        imported: BTreeMap::new(),
        refused: Vec::new(),
    };
    while let Some((table, rows)) = file.next_rows()? {
        import.rows(table, rows).await?;
    }
    let [plans, tasks] =
        ["plans", "tasks"].map(|table| import.gathered.remove(table).unwrap_or_default());
    for plan in &plans {
        import.plan(plan, &tasks).await?;
    }
    let Import { imported, refused, .. } = import;
    if session.json {
        output::print_json(&json!({ "imported": imported, "refused": refused }))?;
    } else {
        let counts =
            String::from_iter(imported.iter().map(|(noun, count)| format!("{noun}: {count}\n")));
        output::print(&format!(
            "{counts}Memories came in as your drafts. History, votes, failures, others' private memories, and what is retired or done stayed behind.\n{}",
            refused.join("\n")
        ))?;
    }
    ensure!(
        refused.is_empty(),
        "{} refused; the rest is imported, and importing again adds nothing twice",
        refused.len()
    );
    Ok(())
}
