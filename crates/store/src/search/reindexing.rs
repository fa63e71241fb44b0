//! Rebuilds the keyword index, for passages whose terms another version of the tokenizer made.

use teamlore_core::{Result, id::MemoryId, text::terms::Terms};
use tracing::instrument;

use crate::{Job, OrgTx, WriteTx, db::transaction::TableNames, search::passages::clamped};

pub struct OutdatedPassage {
    pub id: i64,
    /// `None` for a commit's message.
    pub memory_id: Option<MemoryId>,
    /// A version of the memory that has this text.
    pub version: Option<i32>,
    /// A commit's files.
    pub paths: Option<Vec<String>>,
    pub heading: String,
    pub body: String,
}

impl OrgTx {
    /// Asks for a background job to rebuild all of the org's postings.
    #[instrument(level = "debug", skip_all)]
    pub async fn request_reindexing(&mut self) -> Result<()> {
        sqlx::query!("UPDATE passages SET terms_version = 0 WHERE org_id = $1", self.org.0)
            .execute(self.db())
            .await?;
        self.schedule_now(Job::Reindex);
        Ok(())
    }

    #[instrument(level = "debug", skip_all)]
    pub async fn passages_to_reindex(&mut self, limit: i64) -> Result<Vec<OutdatedPassage>> {
        let outdated = sqlx::query_as!(
            OutdatedPassage,
            r#"SELECT id, memory_id AS "memory_id: _", heading, body, (
                 SELECT min(version) FROM memory_versions v
                 WHERE v.org_id = $1 AND v.id = p.memory_id AND v.indexed_version = p.version
             ) AS version, (SELECT paths FROM commits c WHERE c.org_id = $1 AND c.passage_id = p.id) AS paths
             FROM passages p WHERE org_id = $1 AND terms_version < $2 LIMIT $3"#,
            self.org.0,
            Terms::VERSION,
            limit
        );
        Ok(outdated.fetch_all(self.db()).await?)
    }
}

impl WriteTx {
    /// Replaces the postings of each passage, by its id.
    #[instrument(level = "debug", skip_all)]
    pub async fn replace_postings(
        &mut self,
        of_memories: &[(i64, &Terms)],
        of_commits: &[(i64, &Terms)],
    ) -> Result<()> {
        let passages = [of_memories, of_commits].concat();
        let ids = Vec::from_iter(passages.iter().map(|(id, _)| *id));
        let lengths = Vec::from_iter(passages.iter().map(|(_, terms)| clamped(terms.length())));
        sqlx::query!("WITH deleted AS (DELETE FROM postings WHERE org_id = $1 AND passage_id = ANY ($2))
             UPDATE passages p SET length = new.length, terms_version = $4
             FROM unnest($2::bigint[], $3::smallint[]) AS new (id, length) WHERE p.org_id = $1 AND p.id = new.id", self.org.0, ids as _, lengths as _, Terms::VERSION)
        .execute(self.db())
        .await?;
        self.insert_postings(TableNames::NOW, of_memories).await?;
        self.insert_postings(TableNames::COMMITS, of_commits).await
    }
}
