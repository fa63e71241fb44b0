//! Grows an org by copying its rows in SQL, which is far quicker than embedding as many texts.

use anyhow::Result;
use sqlx::AssertSqlSafe;

use crate::server::{Org, Server};

/// Memories, and all that grows with them.
const TABLES: [&str; 10] = [
    "memories",
    "memory_versions",
    "passages",
    "links",
    "memory_usage",
    "feedback",
    "votes",
    "entity_memories",
    "recalls",
    "events",
];

/// Returns the SQL for a column's value in a copied row. In it, `number` counts a row's copies from
/// 1 to 9, and `copy` is that plus a random offset.
fn copied(table: &str, column: &str) -> String {
    match (table, column) {
        ("memories" | "memory_versions", "id")
        | (_, "memory_id" | "other_memory_id" | "from_id" | "to_id" | "superseded_by") => {
            format!("'mem_' || left(md5({column} || copy), 12)")
        }
        (_, "content_hash") => "sha256(content_hash || int8send(copy))".into(),
        (_, "session") => "session || '-' || copy".into(),
        (_, "pinned") => "false".into(),
        (_, "subject") => "subject || copy".into(),
        (_, "seq") => {
            "seq + number * (SELECT last_seq FROM event_counters WHERE org_id = $1)".into()
        }
        _ => column.into(),
    }
}

/// Makes the org ten times as large.
pub async fn multiply(server: &Server, org: &Org) -> Result<()> {
    let mut tx = server.database.begin().await?;
    // The copies are consistent, and checking their foreign keys would take most of the time.
    sqlx::raw_sql("SET LOCAL session_replication_role = replica").execute(&mut *tx).await?;
    // The offset gives these copies other ids than those of an earlier call.
    let offset = i64::from(rand::random::<u32>()) * 10;
    for table in TABLES {
        let columns: Vec<String> = sqlx::query_scalar(
            "SELECT attname::text FROM pg_attribute WHERE attrelid = $1::regclass AND attnum > 0 AND NOT attisdropped
            AND pg_get_serial_sequence($1, attname) IS NULL",
        )
        .bind(table)
        .fetch_all(&mut *tx)
        .await?;
        let values = Vec::from_iter(columns.iter().map(|column| copied(table, column)));
        let only = match table {
            "passages" | "votes" | "events" => "AND memory_id IS NOT NULL",
            // Conflicts and objections are few however large an org is, since reviewers settle them.
            "links" => "AND kind <> 'contradicts'",
            "feedback" => "AND vote <> 'wrong'",
            _ => "",
        };
        let copy = format!(
            "INSERT INTO {table} ({}) SELECT {} FROM (SELECT number, $2 + number AS copy FROM generate_series(1, 9) number) copies,
            LATERAL (SELECT * FROM {table} WHERE org_id = $1 {only} AND number > 0 OFFSET 0) original",
            columns.join(", "),
            values.join(", ")
        );
        sqlx::query(AssertSqlSafe(copy)).bind(org.id).bind(offset).execute(&mut *tx).await?;
    }
    let counters = "UPDATE event_counters SET last_seq = 10 * last_seq, index_version = index_version + 1 WHERE org_id = $1";
    sqlx::query(counters).bind(org.id).execute(&mut *tx).await?;
    tx.commit().await?;
    server.settle().await
}
