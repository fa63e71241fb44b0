//! The exact nearest neighbours, by the same model and one pgvector scan, to judge the index by.

use anyhow::{Context, Result};
use pgvector::HalfVector;
use teamlore_models::{Embedder, LocalEmbedder, Prefixes, Priority, Published};

use crate::server::{Org, Server};

pub struct Baseline(LocalEmbedder);

impl Baseline {
    pub async fn load(server: &Server) -> Result<Self> {
        let model = Published::ENGLISH.fetch(&server.folders.cache).await?;
        Ok(Self(LocalEmbedder::load(&model, Prefixes::default())?))
    }

    /// The ten closest memories, with their similarities on the standard scale.
    pub async fn search(
        &self,
        server: &Server,
        org: &Org,
        query: &str,
    ) -> Result<Vec<(String, f64)>> {
        let vector =
            self.0.embed(vec![query.into()], Priority::Query).await?.pop().context("no vector")?;
        let closest = sqlx::query_as(
            "SELECT memory_id, -(embedding <#> $2) FROM passages WHERE org_id = $1 ORDER BY embedding <#> $2 LIMIT 10",
        );
        let closest: Vec<(String, f64)> = closest
            .persistent(false)
            .bind(org.id)
            .bind(HalfVector::from_f32_slice(&vector))
            .fetch_all(&server.database)
            .await?;
        let scale = teamlore_models::calibration(&self.0).await?.queries;
        Ok(closest
            .into_iter()
            .map(|(id, cosine)| (id, scale.apply(cosine as f32).into()))
            .collect())
    }
}
