//! `teamlore share`.

use anyhow::{Result, ensure};
use clap::Args;
use serde_json::json;
use teamlore_core::{
    id::MemoryId,
    memories::{self, BrowseMemory, Memory, Visibility},
    sources::bulk_import::{AWAITED_PROJECTS, may_be_shared_with_the_rest},
};

use super::change::show_change;
use crate::{arguments, commands::archives::Product, output, session::Session};

#[derive(Args)]
pub struct Share {
    #[arg(required_unless_present = "from", value_name = "ID")]
    ids: Vec<MemoryId>,
    /// All your private memories that came from this product, but for those that it marked as private.
    #[arg(long, value_name = "PRODUCT", conflicts_with = "ids")]
    from: Option<Product>,
    /// Of those, only the ones with all of these tags.
    #[arg(long = "tag", value_name = "TAG", value_delimiter = ',', requires = "from")]
    tags: Vec<String>,
    /// Move it to this project too, or with '*' to the whole org.
    #[arg(long, short)]
    project: Option<String>,
    /// Only show what would be shared.
    #[arg(long)]
    dry_run: bool,
}

impl Share {
    async fn chosen(&self, session: &Session) -> Result<Vec<Memory>> {
        if let Some(product) = self.from {
            return self.imported_from(product, session).await;
        }
        let mut memories = Vec::new();
        for id in &self.ids {
            memories.push(session.memory(id).await?);
        }
        Ok(memories)
    }

    /// Returns the caller's private memories from `product` that may be shared.
    async fn imported_from(&self, product: Product, session: &Session) -> Result<Vec<Memory>> {
        let own = BrowseMemory {
            visibility: Some(Visibility::Private),
            tags: self.tags.clone(),
            ..BrowseMemory::default()
        };
        let mut memories = session.client.all(&own).await?;
        let product = product.to_string();
        memories.retain(|memory| may_be_shared_with_the_rest(&memory.state, &product));
        // Sharing these as they are would give the whole org what may be a restricted project's.
        let awaits_a_project = |memory: &mut Memory| {
            self.project.is_none()
                && memory.state.project.is_none()
                && memory.state.attributes.contains_key(AWAITED_PROJECTS)
        };
        let left_out = memories.extract_if(.., awaits_a_project).count();
        if left_out > 0 {
            output::warn(&format!(
                "left out {} whose project was not here; \
                 name it with --project, or import again with --share",
                output::count(left_out, "memory", "memories")
            ));
        }
        Ok(memories)
    }

    pub async fn run(self, session: &Session) -> Result<()> {
        let memories = self.chosen(session).await?;
        let project = arguments::optional("project", self.project)?;
        let input = |memory: &Memory| memories::Share {
            id: memory.id.clone(),
            version: memory.version,
            project: project.clone(),
        };
        if self.ids.len() == 1 && !self.dry_run {
            return show_change(session, &input(&memories[0]), "Shared").await;
        }
        let mut shared = Vec::new();
        let mut text = String::new();
        for memory in &memories {
            if !self.dry_run
                && let Err(error) = session.client.call_patiently(&input(memory)).await
            {
                ensure!(!error.is_outage(), error);
                output::print_error(&anyhow::Error::new(error).context(memory.id.to_string()));
                continue;
            }
            text += &format!("{}  {}\n", memory.id, output::one_line(&memory.state.content, 70));
            shared.push(&memory.id);
        }
        if session.json {
            output::print_json(&json!({ "shared": shared, "dry_run": self.dry_run }))?;
        } else {
            let verb = if self.dry_run { "Would share" } else { "Shared" };
            let count = output::count(shared.len(), "memory", "memories");
            output::print(&format!("{text}{verb} {count} with the team, as drafts."))?;
        }
        ensure!(shared.len() == memories.len(), "{} stayed private", memories.len() - shared.len());
        Ok(())
    }
}
