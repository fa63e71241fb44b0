//! The entries of a marked block, which name their memories.

use teamlore_core::{
    Code, Result,
    memories::{State, Status, WholeMemory},
    sources::{
        imports::{Imported, Item, Outcome, Why},
        markdown::marked::{MarkedMemory, entry_text},
    },
};
use teamlore_store::OrgTx;

use super::applying::{FileImport, about, skipped};

/// How an entry compares with its memory.
pub(super) enum Standing {
    /// It was exported from another server, or from a project that the caller cannot see.
    Unknown,
    Untouched(WholeMemory),
    Edited(WholeMemory, Box<State>),
    /// Edited in the file, while the memory changed too.
    Stale(WholeMemory),
}

pub(super) async fn standing(tx: &mut OrgTx, entry: &MarkedMemory) -> Result<Standing> {
    let unless_missing = |result: Result<WholeMemory>| match result {
        Err(error) if error.code == Code::NotFound => Ok(None),
        other => other.map(Some),
    };
    let Some(memory) = unless_missing(tx.memories().get(&entry.id).await)? else {
        return Ok(Standing::Unknown);
    };
    let now = entry_text(&memory.state);
    if now == entry.text {
        return Ok(Standing::Untouched(memory));
    }
    let exported = unless_missing(tx.history().version(&entry.id, entry.version).await)?;
    Ok(match exported.map(|version| entry_text(&version.state)) {
        Some(then) if then == entry.text => Standing::Untouched(memory),
        // A purge has erased that version.
        None if !memory.state.is_live() => Standing::Untouched(memory),
        Some(then) if then == now && memory.state.is_live() => {
            let (title, content) = entry.parts(Some(&memory.state));
            let after = State { title, content, ..memory.state.clone() };
            Standing::Edited(memory, Box::new(after))
        }
        _ => Standing::Stale(memory),
    })
}

impl FileImport<'_, '_> {
    pub(super) async fn entry(&mut self, item: &Item, entry: &MarkedMemory) -> Result<Imported> {
        let row = item.row();
        match standing(&mut self.changes.tx, entry).await? {
            Standing::Untouched(memory) => {
                Ok(about(&memory, Outcome::Unchanged, Imported { why: None, detail: None, ..row }))
            }
            _ if item.skip.is_some() => Ok(row),
            Standing::Unknown => self.add(item).await,
            Standing::Edited(memory, after) => {
                // The file does not show a draft's other fields.
                if memory.state.status != Status::Confirmed {
                    self.confirm = false;
                }
                let row = about(&memory, Outcome::Edited, row);
                let (row, _) = self.revise(memory, *after, row).await?;
                Ok(row)
            }
            Standing::Stale(memory) => {
                let detail = format!(
                    "{} has changed since the export. Make this edit with `teamlore edit`.",
                    memory.id
                );
                Ok(skipped(about(&memory, Outcome::Skipped, row), Why::Stale, detail))
            }
        }
    }
}
