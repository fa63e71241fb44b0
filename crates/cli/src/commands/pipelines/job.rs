//! `teamlore pipeline`, which is all that the GitHub Action and the GitLab template run.

use anyhow::{Context, Result, bail};
use clap::{ArgAction, Args};

use super::{Outage, check::require_no_findings};
use crate::{
    checkout::{Checkout, tree::Tree},
    forges::{
        check::{Checker, check_files},
        findings::{Format, Outcome},
        job::{Job, Level, SignIn, System, Trigger},
    },
    local::memory_files::MemoryFiles,
    output,
    session::Session,
    settings::setting,
};

#[derive(Args)]
pub struct Pipeline {
    /// The CI system that runs this.
    system: System,
    /// Fail a pull request that repeats a known mistake, or breaks a memory and does not settle it.
    #[arg(long, action = ArgAction::Set, default_value_t = false, value_name = "BOOL")]
    strict: bool,
    /// Keep the findings in one comment on the pull request.
    #[arg(long, action = ArgAction::Set, default_value_t = true, value_name = "BOOL")]
    comment: bool,
}

/// What the job checks against.
enum Source {
    Server,
    Files(MemoryFiles),
    /// Nothing, for this reason.
    Nothing(&'static str),
}

fn source(job: &Job, checkout: &Checkout) -> Result<Source> {
    let has_url = setting("TEAMLORE_URL").is_some();
    Ok(match (job.sign_in(), MemoryFiles::of(checkout)) {
        (_, Some(files)) if !has_url => Source::Files(files),
        (SignIn::Withheld(_), Some(files)) => Source::Files(files),
        (SignIn::Withheld(reason), None) => Source::Nothing(reason),
        (SignIn::Missing, _) => {
            bail!("This job cannot sign in. Add 'id-token: write' to its permissions.")
        }
        (SignIn::Possible, _) if has_url => Source::Server,
        (SignIn::Possible, _) => bail!("Set the input url to the Teamlore server's address."),
    })
}

/// Checks the change since `fork`, or with none reports the default branch. Returns `None` if nothing was checked.
async fn check(
    job: &Job,
    source: Source,
    checkout: &Checkout,
    fork: Option<&str>,
) -> Result<Option<Outcome>> {
    match source {
        Source::Nothing(reason) => {
            job.say(Level::Notice, &format!("Nothing was checked, because {reason}."))?;
            Ok(None)
        }
        Source::Files(files) => {
            let tree = Tree::read(checkout, fork.map(String::from))?;
            Ok(Some(check_files(&files, &tree, fork)?))
        }
        Source::Server => {
            let on_server = async |session: Session| {
                let checker = Checker { client: &session.client, checkout, project: None };
                if fork.is_some() { checker.check(fork).await } else { checker.report().await }
            };
            let json = false;
            let outcome = Outage::default().survive(json, on_server).await?;
            if outcome.is_none() {
                job.say(Level::Warning, "The server did not answer, so nothing was checked.")?;
            }
            Ok(outcome)
        }
    }
}

impl Pipeline {
    pub async fn run(self) -> Result<()> {
        let job = Job::of(self.system)?;
        let outcome = match job.trigger()? {
            Trigger::Change { number } => self.check_change(&job, number).await,
            Trigger::DefaultBranch => report(&job).await,
            Trigger::Other => output::print(
                "This is neither a pull request nor a push to the default branch, \
                 so there is nothing to check.",
            ),
        };
        if let Err(error) = &outcome
            && self.system == System::Github
        {
            job.say(Level::Error, &format!("{error:#}"))?;
        }
        outcome
    }

    async fn check_change(&self, job: &Job, number: Option<u32>) -> Result<()> {
        let checkout = checkout()?;
        let source = source(job, &checkout)?;
        let base = job
            .base(&checkout)
            .context("The base branch could not be fetched; check out the whole history")?;
        let fork = checkout.fork_point(&base)?;
        let Some(outcome) = check(job, source, &checkout, Some(&fork)).await? else {
            return Ok(());
        };
        output::print(&outcome.render(job.format(), &checkout)?)?;
        let markdown = outcome.render(Format::Markdown, &checkout)?;
        let markdown = output::escape_controls(markdown.trim_end()) + "\n";
        job.summarise(&markdown)?;
        // On GitHub, a job that gets no ID token may not comment either.
        let may_comment =
            self.system == System::Gitlab || !matches!(job.sign_in(), SignIn::Withheld(_));
        if self.comment
            && may_comment
            && let Some(number) = number
        {
            let has_findings = markdown.lines().any(|line| line.starts_with("### "));
            job.keep_comment(number, &markdown, has_findings).await?;
        }
        if self.strict {
            require_no_findings(&outcome)?;
        }
        Ok(())
    }
}

fn checkout() -> Result<Checkout> {
    Checkout::here_or_why_not()?
        .context("There is no git checkout here. Run actions/checkout first.")
}

async fn report(job: &Job) -> Result<()> {
    let checkout = checkout()?;
    Checkout::require_no_other_branch_by_ci()?;
    let source = source(job, &checkout)?;
    if job.fetch_history(&checkout).is_err() {
        job.say(
            Level::Warning,
            "The history could not be fetched, so renamed files may be missed.",
        )?;
    }
    let Some(outcome) = check(job, source, &checkout, None).await? else { return Ok(()) };
    let text = outcome.render(Format::Text, &checkout)?;
    output::print(&text)?;
    // Indented, the text is not read as Markdown.
    job.summarise(&format!("\n{}", output::indented(&output::escape_controls(&text))))
}
