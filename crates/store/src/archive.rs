//! Reading, writing and erasing all the rows of one org.

use futures::TryStreamExt;
use serde_json::Value;
use sqlx::AssertSqlSafe;
use teamlore_core::{Error, Result, id::MemoryId, recall::Passage};

use crate::{Job, Tx, events::NewEvent};

/// For tables that no policy ties to their memories.
const WITH_MEMORY: &str =
    "EXISTS (SELECT FROM memories m WHERE m.org_id = t.org_id AND m.id = t.memory_id)";
const FOR_OPERATOR: &str = "viewer_sees('everything')";

/// Each with its order and which rows go. A table comes after those that it refers to.
const EXPORTED: [(&str, &str, &str); 26] = [
    ("policies", "org_id", "true"),
    ("members", "position", "true"),
    ("projects", "position", "true"),
    ("project_remotes", "remote", "true"),
    ("memories", "position", "true"),
    ("memory_versions", "position, version", "true"),
    ("proposals", "position", "true"),
    ("votes", "position", "true"),
    ("feedback", "memory_id, member_id", "true"),
    ("links", "position", "true"),
    ("memories_to_link", "memory_id", WITH_MEMORY),
    ("memory_usage", "memory_id", WITH_MEMORY),
    ("origins", "memory_id", "true"),
    ("seen_anchors", "memory_id, key", "true"),
    ("checked_commits", "project_id", "true"),
    ("entities", "position", "true"),
    ("entity_names", "entity_id, key", "true"),
    ("relationships", "from_id, kind, to_id", "true"),
    ("entity_memories", "entity_id, memory_id", WITH_MEMORY),
    ("plans", "position", "true"),
    ("tasks", "position", "true"),
    ("task_notes", "position", "true"),
    ("failures", "position", "true"),
    ("failure_days", "failure_id, day", "true"),
    ("recalls", "position", FOR_OPERATOR),
    ("events", "seq", "kind NOT LIKE 'key.%'"),
];

/// What an org knows, in an order in which it can be deleted. Other tables follow by cascade.
const KNOWLEDGE: [&str; 12] = [
    "postings",
    "proposals",
    "memories",
    "entities",
    "task_notes",
    "tasks",
    "plans",
    "failures",
    "checked_commits",
    "recalls",
    "events",
    "idempotency_records",
];
const SETTINGS: [&str; 4] = ["project_remotes", "projects", "policies", "org_domains"];
const ACCESS: [&str; 6] =
    ["trusts", "credential_orgs", "memberships", "credentials", "digests", "members"];

impl Tx {
    /// All but those that only mean something in this database.
    async fn portable_columns(&mut self, table: &str) -> Result<Vec<String>> {
        let columns = sqlx::query_scalar(
            "SELECT quote_ident(attname) FROM pg_attribute
            WHERE attrelid = $1::regclass AND attnum > 0 AND NOT attisdropped AND attname NOT IN ('org_id', 'position') ORDER BY attnum",
        );
        Ok(columns.bind(table).fetch_all(self.db()).await?)
    }

    /// Hands `take` every row that the viewer can see, with its table's name.
    pub async fn export<F: Future<Output = Result<()>>>(
        &mut self,
        mut take: impl FnMut(&'static str, Value) -> F,
    ) -> Result<()> {
        for (table, order, condition) in EXPORTED {
            let mut columns = self.portable_columns(table).await?.join(", ");
            if table == "tasks" {
                let visible = "ARRAY(SELECT linked FROM unnest(memory_ids) linked WHERE EXISTS (SELECT FROM memories m WHERE m.id = linked)) AS memory_ids";
                columns = columns.replace("memory_ids", visible);
            }
            let select = format!(
                "SELECT (SELECT to_json(it) FROM (SELECT {columns}) it) FROM {table} t WHERE org_id = $1 AND {condition} ORDER BY {order}"
            );
            let mut rows =
                sqlx::query_scalar(AssertSqlSafe(select)).bind(self.org).fetch(self.db());
            while let Some(row) = rows.try_next().await? {
                take(table, row).await?;
            }
        }
        Ok(())
    }

    async fn delete_from(&mut self, tables: &[&str]) -> Result<()> {
        for table in tables {
            sqlx::query(AssertSqlSafe(format!("DELETE FROM {table} WHERE org_id = $1")))
                .bind(self.org)
                .execute(self.db())
                .await?;
        }
        Ok(())
    }

    /// Keeps its members, credentials, projects and settings.
    pub async fn reset_org(&mut self) -> Result<()> {
        self.events.push(NewEvent::new("org.reset", &"org"));
        self.delete_from(&KNOWLEDGE).await
    }

    pub async fn delete_org(&mut self) -> Result<()> {
        self.delete_from(
            &[&KNOWLEDGE[..], &SETTINGS, &ACCESS, &["event_counters", "work_due"]].concat(),
        )
        .await?;
        sqlx::query("DELETE FROM orgs WHERE id = $1").bind(self.org).execute(self.db()).await?;
        Ok(())
    }
}

/// Puts exported rows in place of an org's own, exactly as they are.
pub struct Import {
    pub tx: Tx,
    has_met_members: bool,
}

impl Import {
    pub async fn begin(mut tx: Tx) -> Result<Self> {
        tx.delete_from(&[&KNOWLEDGE[..], &SETTINGS].concat()).await?;
        Ok(Self { tx, has_met_members: false })
    }

    pub async fn add(&mut self, table: &str, rows: &[Value]) -> Result<()> {
        let tx = &mut self.tx;
        let Some((table, ..)) = EXPORTED.into_iter().find(|it| it.0 == table) else {
            return Err(Error::invalid(format!(
                "This version of Teamlore has no table `{table}`."
            )));
        };
        // An org that gets its own export back keeps its members, keys and sign-ins as they are now.
        if table == "members" && !std::mem::replace(&mut self.has_met_members, true) {
            let is_own = sqlx::query_scalar("SELECT EXISTS (SELECT FROM members WHERE id = $1)")
                .bind(rows.first().and_then(|it| it["id"].as_str()));
            let is_own: bool = is_own.fetch_one(tx.db()).await?;
            if !is_own {
                tx.delete_from(&ACCESS).await?;
            }
        }
        let known = if table == "members" { "ON CONFLICT (org_id, id) DO NOTHING" } else { "" };
        let columns = tx.portable_columns(table).await?.join(", ");
        let [position, value] = match table {
            "memory_versions" => [
                ", position",
                ", (SELECT position FROM memories m WHERE m.org_id = current_org() AND m.id = it.id)",
            ],
            _ => [""; 2],
        };
        let insert = format!(
            "INSERT INTO {table} (org_id, {columns}{position}) SELECT current_org(), {columns}{value}
            FROM json_populate_recordset(NULL::{table}, $1::json) WITH ORDINALITY it ORDER BY ordinality {known}"
        );
        match sqlx::query(AssertSqlSafe(insert))
            .bind(serde_json::to_string(rows)?)
            .execute(tx.db())
            .await
        {
            Err(sqlx::Error::Database(refusal)) => Err(Error::invalid(format!(
                "A row of `{table}` is damaged: {}.",
                refusal.message()
            ))),
            outcome => Ok(outcome.map(drop)?),
        }
    }

    /// Each text that search has to know: its memory, the version that its passages go by, and one that holds it.
    pub async fn texts(&mut self) -> Result<Vec<(MemoryId, i32, i32)>> {
        let texts = sqlx::query_as(
            "SELECT id, indexed_version, min(version) FROM memory_versions
            WHERE org_id = $1 AND content <> '' GROUP BY position, 1, 2 ORDER BY position, 2",
        );
        Ok(texts.bind(self.tx.org).fetch_all(self.tx.db()).await?)
    }

    pub async fn index(
        &mut self,
        memory: &MemoryId,
        version: i32,
        passages: &[Passage],
    ) -> Result<()> {
        self.tx.insert_passages(memory, Some(version), passages).await?;
        self.tx.sync_passages(memory).await
    }

    /// The log goes on from where the exported one ended.
    pub async fn finish(self) -> Result<Tx> {
        let mut tx = self.tx;
        let policy = tx.policy().await?;
        tx.save_policy(&policy).await?;
        tx.events.clear();
        sqlx::query(
            "INSERT INTO event_counters (last_seq) SELECT coalesce(max(seq), 0) FROM events
            ON CONFLICT (org_id) DO UPDATE SET last_seq = greatest(event_counters.last_seq, excluded.last_seq)",
        )
        .execute(tx.db())
        .await?;
        tx.request(Job::Tidy, tx.now());
        Ok(tx)
    }
}
