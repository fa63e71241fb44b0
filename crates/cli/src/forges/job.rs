//! The CI job that this runs in: what started it, and where its findings go.

use std::io::Write;

use anyhow::{Context, Result, bail, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use clap::ValueEnum;
use serde_json::Value;

use super::{
    commits::FORGE_TIMEOUT, findings::Format, github::GitHub, gitlab::GitLab, host::Forge,
};
use crate::{checkout::Checkout, output, settings::setting};

const MARKER: &str = "<!-- teamlore check -->";
/// These leave some room under GitHub's 65,536 characters for a comment, and its 1 MiB for a summary.
const COMMENT_BYTES: usize = 64_000;
const SUMMARY_BYTES: usize = 1_000_000;

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum System {
    Github,
    Gitlab,
}

#[derive(Clone, Copy, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Level {
    Notice,
    Warning,
    Error,
}

pub enum Trigger {
    /// A pull request, or on GitLab a branch that may have one.
    Change {
        number: Option<u32>,
    },
    DefaultBranch,
    Other,
}

/// Whether the job has what it needs to sign in to the server.
pub enum SignIn {
    Possible,
    /// The forge gives it no token that the server would trust, for this reason.
    Withheld(&'static str),
    /// The workflow must be changed.
    Missing,
}

pub struct Job {
    system: System,
    /// What GitHub says of the event that started it.
    event: Value,
}

fn required(name: &str) -> Result<String> {
    setting(name).with_context(|| format!("{name} is not set; run this in a pipeline"))
}

/// Cuts a report to about `bytes`. It drops whole lines, from the end.
fn shortened(report: &str, bytes: usize) -> String {
    if report.len() <= bytes {
        return report.into();
    }
    let end = report[..report.floor_char_boundary(bytes)].rfind('\n').map_or(0, |at| at + 1);
    let dropped = report[end..].lines().filter(|line| !line.trim().is_empty()).count();
    format!("{}\n{dropped} more lines did not fit. The job has them all.\n", &report[..end])
}

impl Job {
    pub fn of(system: System) -> Result<Self> {
        let event = match system {
            System::Github => {
                serde_json::from_slice(&std::fs::read(required("GITHUB_EVENT_PATH")?)?)?
            }
            System::Gitlab => Value::Null,
        };
        Ok(Self { system, event })
    }

    pub fn format(&self) -> Format {
        match self.system {
            System::Github => Format::Github,
            System::Gitlab => Format::Text,
        }
    }

    pub fn trigger(&self) -> Result<Trigger> {
        match self.system {
            System::Github => self.github_trigger(),
            System::Gitlab => Self::gitlab_trigger(),
        }
    }

    fn github_trigger(&self) -> Result<Trigger> {
        let default_branch =
            self.event["repository"]["default_branch"].as_str().unwrap_or_default();
        Ok(match required("GITHUB_EVENT_NAME")?.as_str() {
            "pull_request" => {
                let number = serde_json::from_value(self.event["pull_request"]["number"].clone())?;
                Trigger::Change { number }
            }
            "push" if required("GITHUB_REF")? == format!("refs/heads/{default_branch}") => {
                Trigger::DefaultBranch
            }
            _ => Trigger::Other,
        })
    }

    fn gitlab_trigger() -> Result<Trigger> {
        if let Some(number) = setting("CI_MERGE_REQUEST_IID") {
            return Ok(Trigger::Change { number: Some(number.parse()?) });
        }
        let Some(branch) = setting("CI_COMMIT_BRANCH") else { return Ok(Trigger::Other) };
        if branch == required("CI_DEFAULT_BRANCH")? {
            return Ok(Trigger::DefaultBranch);
        }
        // Each is like `group/project!12`.
        let open = setting("CI_OPEN_MERGE_REQUESTS").unwrap_or_default();
        let own = format!("{}!", setting("CI_PROJECT_PATH").unwrap_or_default());
        let number = open.split(',').find_map(|request| request.strip_prefix(&own)?.parse().ok());
        Ok(Trigger::Change { number })
    }

    pub fn sign_in(&self) -> SignIn {
        if self.system == System::Gitlab {
            let is_from_fork = setting("CI_MERGE_REQUEST_SOURCE_PROJECT_ID")
                != setting("CI_MERGE_REQUEST_PROJECT_ID");
            return if is_from_fork {
                SignIn::Withheld("the ID token of a fork's merge request names the fork")
            } else {
                SignIn::Possible
            };
        }
        let pull_request = &self.event["pull_request"];
        let is_from_fork = pull_request["head"]["repo"]["id"] != pull_request["base"]["repo"]["id"];
        if setting("TEAMLORE_TOKEN").or(setting("ACTIONS_ID_TOKEN_REQUEST_URL")).is_some() {
            SignIn::Possible
        } else if is_from_fork || setting("GITHUB_ACTOR").as_deref() == Some("dependabot[bot]") {
            SignIn::Withheld("GitHub gives no ID token to a fork's or Dependabot's pull request")
        } else {
            SignIn::Missing
        }
    }

    /// Fetches from `origin`. The second try is for a checkout with `persist-credentials: false`.
    fn fetch(&self, checkout: &Checkout, arguments: &[&str]) -> Result<()> {
        let arguments =
            [&["fetch", "--quiet", "--no-tags", "--no-recurse-submodules"], arguments].concat();
        if checkout.git_with_setting(&arguments, None) {
            return Ok(());
        }
        let (System::Github, Some(token)) = (self.system, GitHub::token()) else {
            bail!("git cannot fetch from origin");
        };
        let setting = format!("http.{}/.extraheader", required("GITHUB_SERVER_URL")?);
        let header = format!(
            "Authorization: Basic {}",
            BASE64_STANDARD.encode(format!("x-access-token:{token}"))
        );
        ensure!(
            checkout.git_with_setting(&arguments, Some((&setting, &header))),
            "git cannot fetch from origin"
        );
        Ok(())
    }

    fn head(checkout: &Checkout) -> Result<String> {
        let head = checkout.git(&["rev-parse", "HEAD"]).context("this checkout has no commit")?;
        Ok(head.trim().into())
    }

    pub fn fetch_history(&self, checkout: &Checkout) -> Result<()> {
        if checkout.is_shallow() {
            self.fetch(checkout, &["--unshallow", "origin", &Self::head(checkout)?])?;
        }
        Ok(())
    }

    /// Returns what the change is compared with, after fetching what the checkout lacks.
    pub fn base(&self, checkout: &Checkout) -> Result<String> {
        let head = Self::head(checkout)?;
        let branch = match self.system {
            System::Github => {
                // GitHub's trial merge has the base branch as its first parent.
                if setting("GITHUB_SHA").as_ref() == Some(&head)
                    && self.event["pull_request"]["head"]["sha"] != head
                {
                    if !checkout.has_commit("HEAD^1") {
                        self.fetch(checkout, &["--depth=2", "origin", &head])?;
                    }
                    return Ok("HEAD^1".into());
                }
                required("GITHUB_BASE_REF")?
            }
            System::Gitlab => {
                // The first is set only for merged results, where HEAD also holds the target's newer commits.
                if let Some(base) = setting("CI_MERGE_REQUEST_TARGET_BRANCH_SHA")
                    .or(setting("CI_MERGE_REQUEST_DIFF_BASE_SHA"))
                {
                    return Ok(base);
                }
                required("CI_DEFAULT_BRANCH")?
            }
        };
        let base = format!("refs/remotes/origin/{branch}");
        let refspec = format!("+refs/heads/{branch}:{base}");
        if checkout.is_shallow() {
            self.fetch(checkout, &["--unshallow", "origin", &head, &refspec])?;
        } else if self.system == System::Gitlab || !checkout.has_commit(&base) {
            // GitLab's runners reuse a clone, whose branches may be old.
            self.fetch(checkout, &["origin", &refspec])?;
        }
        Ok(base)
    }

    pub fn say(&self, level: Level, message: &str) -> Result<()> {
        let message = output::one_line(message, 1_000);
        if self.system == System::Gitlab {
            return output::print(&format!("{level}: {message}"));
        }
        output::print(&format!("::{level} title=Teamlore::{}", message.replace('%', "%25")))?;
        // GitHub drops the annotation if the check has already made ten.
        self.summarise(&format!("\n> {message}\n"))
    }

    /// Adds Markdown to the job's summary, which only GitHub has.
    pub fn summarise(&self, markdown: &str) -> Result<()> {
        if self.system == System::Github
            && let Some(path) = setting("GITHUB_STEP_SUMMARY")
        {
            let mut summary = std::fs::File::options().append(true).create(true).open(path)?;
            summary.write_all(shortened(markdown, SUMMARY_BYTES).as_bytes())?;
        }
        Ok(())
    }

    fn forge(&self) -> Result<Forge> {
        Ok(match self.system {
            System::Github => {
                let api = required("GITHUB_API_URL")?;
                Forge::GitHub(GitHub::new(&api, &required("GITHUB_REPOSITORY")?)?)
            }
            System::Gitlab => {
                let project = required("CI_MERGE_REQUEST_PROJECT_ID")
                    .or_else(|_| required("CI_PROJECT_ID"))?;
                Forge::GitLab(GitLab::new(&required("CI_API_V4_URL")?, &project)?)
            }
        })
    }

    /// Keeps one comment on the pull request. It makes none while there are no findings.
    pub async fn keep_comment(&self, number: u32, report: &str, has_findings: bool) -> Result<()> {
        let mut forge = self.forge()?;
        if self.system == System::Gitlab && !forge.api().has_token() {
            return self.say(
                Level::Notice,
                "To get this as a note on the merge request, set TEAMLORE_GITLAB_TOKEN.",
            );
        }
        let writing = async {
            let id = forge.own_comment(number, MARKER).await?;
            if id.is_some() || has_findings {
                let body = format!("{MARKER}\n{}", shortened(report, COMMENT_BYTES));
                forge.write_comment(number, id, &body).await?;
            }
            anyhow::Ok(())
        };
        let written = tokio::time::timeout(FORGE_TIMEOUT, writing)
            .await
            .context("the forge took too long")
            .flatten();
        let Err(error) = written else { return Ok(()) };
        let advice = match self.system {
            System::Github => "It needs 'pull-requests: write' in the job's permissions.",
            System::Gitlab => "TEAMLORE_GITLAB_TOKEN needs the api scope.",
        };
        self.say(Level::Warning, &format!("The comment could not be written. {advice} ({error:#})"))
    }
}
