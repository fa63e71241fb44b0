//! `teamlore check`.

use anyhow::{Result, ensure};
use clap::Args;
use teamlore_core::{code::anchors::Standing, projects::ProjectRef};

use super::Outage;
use crate::{
    agents::committed::{files_alone, is_server_named, project_of},
    checkout::{Checkout, tree::Tree},
    forges::{
        check::{Checker, check_files},
        findings::{Format, Outcome},
    },
    output,
    session::Session,
};

#[derive(Args)]
pub struct Check {
    /// For a pull request: what is confirmed about the files changed since REF, what the change breaks, and what merging it confirms.
    #[arg(long, value_name = "REF")]
    base: Option<String>,
    /// For the default branch: take in memory files and imported files, follow moved code, and make broken memories stale.
    #[arg(long, conflicts_with = "base")]
    report: bool,
    /// Fail on a break that nothing mends, and on a line that repeats a known mistake.
    #[arg(long)]
    strict: bool,
    /// How to print it [default: text].
    #[arg(long)]
    format: Option<Format>,
    /// A slug or git remote [default: this checkout's].
    #[arg(long, short)]
    project: Option<ProjectRef>,
    #[command(flatten)]
    outage: Outage,
}

impl Check {
    pub async fn run(self, json: bool) -> Result<()> {
        let checkout = Checkout::required()?;
        if self.report {
            Checkout::require_no_other_branch_by_ci()?;
        }
        let fork = self.base.as_ref().map(|base| checkout.fork_point(base)).transpose()?;
        let format = if json { Format::Json } else { self.format.unwrap_or(Format::Text) };
        // A pipeline that has lost its credential must not pass for one that reports.
        let needs_server = self.outage.require_server || (self.report && is_server_named());
        if let Some(files) = files_alone(&checkout, None)?
            && !needs_server
        {
            if self.report {
                output::warn("there is no server or sign-in, so nothing was reported");
            }
            let tree = Tree::read(&checkout, fork.clone())?;
            return self.print(&check_files(&files, &tree, fork.as_deref())?, &checkout, format);
        }
        ensure!(
            self.project.is_some() || project_of(&checkout).is_some(),
            "this checkout has no remote; name its project with --project"
        );
        let check = async |session: Session| {
            let checker = Checker {
                client: &session.client,
                checkout: &checkout,
                project: self.project.clone(),
            };
            let outcome = if self.report {
                checker.report().await
            } else {
                checker.check(fork.as_deref()).await
            };
            self.print(&outcome?, &checkout, format)
        };
        self.outage.survive(format == Format::Json, check).await?;
        Ok(())
    }

    fn print(&self, outcome: &Outcome, checkout: &Checkout, format: Format) -> Result<()> {
        output::print(&outcome.render(format, checkout)?)?;
        if self.strict {
            require_no_findings(outcome)?;
        }
        Ok(())
    }
}

pub(super) fn require_no_findings(outcome: &Outcome) -> Result<()> {
    let broken = outcome.findings.iter().filter(|finding| finding.standing == Standing::Broken);
    let unmended = broken.filter(|finding| finding.is_unsettled()).count();
    ensure!(
        unmended == 0,
        "{} broken, with no proposal that mends it",
        output::count(unmended, "anchor is", "anchors are")
    );
    ensure!(
        outcome.repeats.is_empty(),
        "{} a known mistake",
        output::count(outcome.repeats.len(), "line repeats", "lines repeat")
    );
    Ok(())
}
