//! `teamlore admin embeddings`.

use anyhow::Result;
use clap::{Args, ValueEnum};
use indicatif::ProgressBar;
use serde_json::json;
use teamlore_api::{operator::orgs, search::reembedding};

use super::{Database, Models, Report};
use crate::output;

#[derive(Args)]
pub struct Embeddings {
    action: Action,
    #[command(flatten)]
    models: Models,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Action {
    /// Show each org's model, and how far the configured one has got.
    Status,
    /// Embed what the configured model has not, as a running server does in the background.
    Backfill,
}

impl Embeddings {
    pub(super) async fn run(self, database: &Database) -> Result<Report> {
        let app = database.app(self.models.load(&database.folders.cache).await?)?;
        let target = reembedding::target(&app).await?;
        let mut items = Vec::new();
        let mut rows = Vec::new();
        for org in orgs::orgs(&database.store).await? {
            if self.action == Action::Backfill {
                let (_, before) = reembedding::status(&app, org.id).await?;
                let bar =
                    ProgressBar::new(before.passages as u64).with_position(before.done as u64);
                reembedding::backfill(&app, org.id, |count| bar.inc(count as u64)).await?;
                bar.finish_and_clear();
            }
            let (in_use, progress) = reembedding::status(&app, org.id).await?;
            items.push(json!({
                "org": org.slug,
                "in_use": in_use,
                "passages": progress.passages,
                "done": progress.done,
            }));
            rows.push([
                org.slug.to_string(),
                in_use.unwrap_or("-".into()),
                format!("{} of {}", progress.done, progress.passages),
            ]);
        }
        let table = output::table(["ORG", "RECALL USES", "PASSAGES DONE"], rows);
        Ok(Report::new(
            json!({ "model": *target, "items": items }),
            format!("The configured model is {target}.\n{table}"),
        ))
    }
}
