//! Puts an export's records in place of an org's own rows.

use serde_json::Value;
use sqlx::AssertSqlSafe;
use teamlore_core::{
    Error, Result, activity::events::EventKind, id::MemoryId, search::recall::Passage,
};
use teamlore_export::{Header, Record, Table};
use tracing::instrument;

use super::{
    erase::{ACCESS, KNOWLEDGE, SETTINGS},
    private,
};
use crate::{Job, WriteTx, db::events::NewEvent};

pub struct OrgImport {
    pub tx: WriteTx,
    format: u32,
    /// Whether the org held anything before.
    replaces: bool,
    /// Whether the first batch of members has been added.
    has_seen_members: bool,
    /// What the org had that the file cannot hold; see [`private`].
    set_aside: Vec<Record>,
    /// Who may see each project today. An older file must not let anyone back in.
    project_access: Vec<ProjectAccess>,
}

struct ProjectAccess {
    id: String,
    restricted: bool,
    members: Vec<String>,
}

pub(super) enum OnDuplicate {
    Refuse,
    KeepStored,
}

/// `records` must all be of one table. A column that they have no field for gets its default.
pub(super) async fn insert(
    tx: &mut WriteTx,
    records: &[Record],
    on_duplicate: OnDuplicate,
) -> Result<()> {
    let Some(table) = records.first().map(Record::table) else { return Ok(()) };
    let name = table.name();
    let columns = table.fields().join(", ");
    // An export holds no positions, so these two tables copy their memory's new one.
    let (position_column, position_value) = match table {
        Table::MemoryVersion => (
            ", position",
            ", (SELECT position FROM memories m WHERE m.org_id = $1 AND m.id = new.id)",
        ),
        Table::EntityMemory => (
            ", memory_position",
            ", (SELECT position FROM memories m WHERE m.org_id = $1 AND m.id = new.memory_id)",
        ),
        _ => ("", ""),
    };
    let on_conflict = match on_duplicate {
        OnDuplicate::Refuse => "",
        OnDuplicate::KeepStored => "ON CONFLICT DO NOTHING",
    };
    let statement = format!(
        "INSERT INTO {name} (org_id, {columns}{position_column})
        SELECT $1, {columns}{position_value}
        FROM json_populate_recordset(NULL::{name}, $2::json) WITH ORDINALITY new
        ORDER BY ordinality {on_conflict} RETURNING org_id"
    );
    let mut rows = Vec::with_capacity(records.len());
    for record in records {
        // A record serializes as `{"table": …, "row": …}`.
        rows.push(serde_json::to_value(record)?["row"].take());
    }
    let rows = Value::Array(rows).to_string();
    let outcome =
        sqlx::query(AssertSqlSafe(statement)).bind(tx.org).bind(rows).execute(tx.db()).await;
    // SQLSTATE classes 22 and 23 are bad values and broken constraints.
    let is_about_the_rows = |code: &str| code.starts_with("22") || code.starts_with("23");
    match outcome {
        Err(sqlx::Error::Database(refusal))
            if refusal.code().is_some_and(|code| is_about_the_rows(&code)) =>
        {
            Err(Error::invalid(format!("A row of `{name}` is damaged: {}.", refusal.message())))
        }
        Err(other) => Err(other.into()),
        Ok(_) => Ok(()),
    }
}

/// One of the texts that a memory has had.
pub struct TextToIndex {
    pub memory: MemoryId,
    /// The version that its passages go by.
    pub indexed_version: i32,
    /// A version that holds it.
    pub version: i32,
}

impl OrgImport {
    #[instrument(level = "debug", skip_all)]
    pub async fn begin(mut tx: WriteTx, header: &Header) -> Result<Self> {
        let replaces = !tx.members().admins().await?.is_empty();
        let set_aside =
            if header.by_operator { Vec::new() } else { private::set_aside(&mut tx).await? };
        // A project that was merged into another has that one's access.
        let project_access = sqlx::query_as!(
            ProjectAccess,
            r#"SELECT id AS "id!", restricted AS "restricted!", members AS "members!" FROM projects
            WHERE org_id = $1
            UNION ALL SELECT subject, restricted, members
            FROM events e JOIN projects p ON p.org_id = $1 AND p.id = e.project_id
            WHERE e.org_id = $1 AND e.kind = 'project.merged'"#,
            tx.org.0
        );
        let project_access = project_access.fetch_all(tx.db()).await?;
        tx.erasures().delete_from(&[KNOWLEDGE, SETTINGS].concat()).await?;
        tx.reuse_plans(true).await?;
        Ok(Self {
            tx,
            format: header.format,
            replaces,
            has_seen_members: false,
            set_aside,
            project_access,
        })
    }

    /// `records` must all be of one table.
    #[instrument(level = "debug", skip_all)]
    pub async fn add(&mut self, records: &[Record]) -> Result<()> {
        let Some(Record::Member(first)) = records.first() else {
            return insert(&mut self.tx, records, OnDuplicate::Refuse).await;
        };
        // An org that gets its own export back keeps its members, keys and sign-ins as they are now.
        if !self.has_seen_members {
            self.has_seen_members = true;
            let is_own: bool = sqlx::query_scalar!(
                r#"SELECT EXISTS (SELECT FROM members WHERE org_id = $1 AND id = $2) AS "any!""#,
                self.tx.org.0,
                first.id as _
            )
            .fetch_one(self.tx.db())
            .await?;
            if !is_own {
                self.set_aside.clear();
                self.project_access.clear();
                self.tx.erasures().delete_from(ACCESS).await?;
            }
        }
        insert(&mut self.tx, records, OnDuplicate::KeepStored).await
    }

    /// Ends the adding of records. Returns each text that search has to know.
    #[instrument(level = "debug", skip_all)]
    pub async fn texts_to_index(&mut self) -> Result<Vec<TextToIndex>> {
        private::put_back(&mut self.tx, std::mem::take(&mut self.set_aside)).await?;
        let texts = sqlx::query!(
            r#"SELECT id AS "id: MemoryId", indexed_version, max(version) AS "version!"
            FROM memory_versions WHERE org_id = $1 AND content <> '' GROUP BY position, 1, 2
            ORDER BY position, 2"#,
            self.tx.org.0
        );
        Ok(texts
            .map(|row| TextToIndex {
                memory: row.id,
                indexed_version: row.indexed_version,
                version: row.version,
            })
            .fetch_all(self.tx.db())
            .await?)
    }

    #[instrument(level = "debug", skip_all)]
    pub async fn index(
        &mut self,
        memory: &MemoryId,
        version: i32,
        passages: &[Passage],
    ) -> Result<()> {
        self.tx.passages().insert(memory, Some(version), passages).await?;
        self.tx.passages().sync(memory).await
    }

    /// The event log goes on from where the exported one ended.
    #[instrument(level = "debug", skip_all)]
    pub async fn finish(self) -> Result<WriteTx> {
        let mut tx = self.tx;
        // These functions fill in what the older formats did not record.
        if self.format == 1 {
            sqlx::query!("SELECT FROM credit_proposers($1)", tx.org.0).execute(tx.db()).await?;
        }
        if self.format <= 2 {
            sqlx::query!("SELECT FROM complete_format_2($1)", tx.org.0).execute(tx.db()).await?;
            sqlx::query!("SELECT FROM complete_files_of_format_2($1)", tx.org.0)
                .execute(tx.db())
                .await?;
        }
        for ProjectAccess { id, restricted, members } in &self.project_access {
            let keep = sqlx::query!(
                "UPDATE projects SET restricted = $3, members = $4 WHERE org_id = $1 AND id = $2",
                tx.org.0,
                id,
                restricted,
                members
            );
            keep.execute(tx.db()).await?;
        }
        // Saving the policy lists its domains in `org_domains`, which an export does not hold.
        let policy = tx.this_org().policy().await?;
        tx.this_org().save_policy(&policy).await?;
        tx.events.clear();
        if self.replaces {
            tx.events.push(NewEvent::new(EventKind::OrgRestored, &"org"));
        }
        sqlx::query!(
            "INSERT INTO event_counters (org_id, last_seq)
            SELECT $1, coalesce(max(seq), 0) FROM events WHERE org_id = $1
            ON CONFLICT (org_id) DO UPDATE
            SET last_seq = greatest(event_counters.last_seq, excluded.last_seq)",
            tx.org.0
        )
        .execute(tx.db())
        .await?;
        let now = tx.now();
        tx.schedule(Job::Tidy, now);
        tx.schedule(Job::RecheckConflicts, now);
        Ok(tx)
    }
}
