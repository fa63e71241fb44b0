//! `teamlore notes`.

use anyhow::{Context, Result};
use clap::Args;
use serde_json::json;
use teamlore_core::{
    code::notes::{self, WriteNotes},
    projects::ProjectRef,
};

use crate::checkout::guard;
use crate::{checkout::Checkout, output, session::Session};

#[derive(Args)]
pub struct Notes {
    /// [default: the one that is checked out]
    #[arg(long)]
    branch: Option<String>,
    /// Also take the drafts stored on this branch, such as before you branched off or renamed it.
    #[arg(long, value_name = "BRANCH")]
    from: Vec<String>,
    /// A slug or git remote [default: this checkout's].
    #[arg(long, short)]
    project: Option<ProjectRef>,
    /// Print the file instead of writing it.
    #[arg(long)]
    dry_run: bool,
}

impl Notes {
    pub async fn run(self, session: &Session) -> Result<()> {
        let checkout = Checkout::required()?;
        let branch = self
            .branch
            .or(checkout.head().branch)
            .context("no branch is checked out; name one with --branch")?;
        let path = notes::path_for(&branch);
        let file = guard::inside(&checkout.root, &path)?;
        let old = if file.exists() { guard::read(&file)? } else { String::new() };

        let input = WriteNotes {
            project: self.project,
            branch: Some(branch.clone()),
            from: self.from,
            text: old.clone(),
        };
        let written = session.client.call(&input).await.context(path.clone())?;
        if written.text != old && !self.dry_run {
            guard::write(&file, &written.text)?;
        }

        let parsed = notes::parse(&written.text)?;
        let mut warnings = Vec::new();
        for notes::Parsed { lines, entry, .. } in &parsed {
            let problems = match entry {
                Ok(entry) => checkout
                    .check_new_anchors(&entry.memory.anchors)
                    .unwrap_or_else(|error| vec![format!("{error}.")]),
                Err(problem) => vec![problem.clone()],
            };
            warnings.extend(
                problems.iter().map(|problem| format!("{path}:{}: {problem}", lines.start + 1)),
            );
        }
        if !parsed.is_empty() && checkout.ignores(&path) {
            warnings.push(format!("Git ignores {path}, so it would not reach the pull request."));
        }
        if session.json {
            let mut reply = json!(written);
            reply["warnings"] = json!(warnings);
            return output::print_json(&reply);
        }
        warnings
            .iter()
            .for_each(|warning| eprintln!("warning: {}", output::escape_controls(warning)));
        let entries = output::count(parsed.len(), "entry", "entries");
        let after_merge =
            written.waiting_for.map_or("Merging it confirms its entries.".into(), |needed| {
                format!("Once merged, its entries wait for {needed}.")
            });
        output::print(&match written.text {
            text if self.dry_run => text,
            text if text.is_empty() => format!(
                "No draft or proposed change was stored on {branch}, so there are no notes."
            ),
            text if text == old => format!("{path} is up to date, with {entries}."),
            _ => format!(
                "Wrote {path}, with {entries}: added {}, updated {}, removed {}.\nCommit it with your change. {after_merge}",
                written.added, written.updated, written.removed
            ),
        })
    }
}
