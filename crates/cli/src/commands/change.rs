//! The commands that change one memory, or propose to.

use anyhow::{Result, bail, ensure};
use clap::Args;
use serde::Serialize;
use serde_json::json;
use teamlore_core::{
    id::MemoryId,
    memories::{
        Forgetting, Revise,
        changes::Changed,
        history, {self},
    },
    operation::Operation,
};

use crate::{
    output,
    session::{Session, text_or_stdin},
};

#[derive(Args, Serialize)]
pub struct Target {
    id: MemoryId,
    /// The version you read [default: the current one].
    #[arg(long)]
    version: Option<i32>,
    /// Why, for its history and its reviewer.
    #[arg(long, short = 'm')]
    reason: Option<String>,
}

impl Target {
    pub fn new(id: MemoryId, reason: Option<String>) -> Self {
        Self { id, version: None, reason }
    }

    /// Calls `O` on this memory, with the `more` that the command takes.
    pub async fn change<O>(&self, session: &Session, more: impl Serialize, done: &str) -> Result<()>
    where
        O: Operation<Output = Changed>,
    {
        let mut input = json!(self);
        input["version"] = session.version_or_current(&self.id, self.version).await?.into();
        for (name, value) in json!(more).as_object().into_iter().flatten() {
            input[name] = value.clone();
        }
        session.show::<O>(input, |changed| output::changed(&changed, done)).await
    }
}

#[derive(Args, Serialize)]
pub struct Edit {
    #[command(flatten)]
    #[serde(skip)]
    target: Target,
    /// The new text, or - to read standard input. With no change given, your editor opens.
    content: Option<String>,
    /// Such as fact, decision or gotcha.
    #[arg(long, short)]
    kind: Option<String>,
    /// Empty to remove it.
    #[arg(long)]
    title: Option<String>,
    /// Empty to remove it.
    #[arg(long)]
    context: Option<String>,
    /// Replaces all its tags.
    #[arg(long = "tag", value_name = "TAG", value_delimiter = ',')]
    tags: Option<Vec<String>>,
    /// From 1 to 10.
    #[arg(long)]
    importance: Option<i16>,
    /// Move it to this project, or with '*' to the whole org.
    #[arg(long, short)]
    project: Option<String>,
    /// Pin it, or with --pin=false unpin it.
    #[arg(long = "pin", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pinned: Option<bool>,
    /// A date or time, or never.
    #[arg(long = "expires", value_name = "WHEN")]
    expires_at: Option<String>,
    /// Also approve the new version, as a reviewer.
    #[arg(long)]
    #[serde(skip)]
    confirm: bool,
}

impl Edit {
    pub async fn run(mut self, session: &Session) -> Result<()> {
        self.content = self.content.map(text_or_stdin).transpose()?;
        let mut input = json!(self);
        if input.as_object().is_some_and(|fields| fields.values().all(|value| value.is_null())) {
            let memory = session.memory(&self.target.id).await?;
            let draft = crate::editor::edit(&memory.state.content)?;
            ensure!(draft.text != memory.state.content, "the text is unchanged");
            self.target.version.get_or_insert(memory.version);
            let input = json!({ "content": draft.text, "confirm": self.confirm });
            return draft.keep_unless(self.target.change::<Revise>(session, input, "Edited").await);
        }
        if self.expires_at.as_deref() == Some("never") {
            (input["expires_at"], input["clear"]) = (json!(null), json!(["expires_at"]));
        }
        input["confirm"] = self.confirm.into();
        self.target.change::<Revise>(session, input, "Edited").await
    }
}

#[derive(Args, Serialize)]
pub struct Deprecate {
    #[command(flatten)]
    #[serde(skip)]
    target: Target,
    /// What shows it, such as a commit or a log line.
    #[arg(long)]
    evidence: Option<String>,
}

impl Deprecate {
    pub async fn run(self, session: &Session) -> Result<()> {
        self.target.change::<memories::Deprecate>(session, &self, "Deprecated").await
    }
}

#[derive(Args, Serialize)]
pub struct Supersede {
    #[command(flatten)]
    #[serde(skip)]
    target: Target,
    /// The memory that replaces it.
    #[arg(long, value_name = "ID")]
    by: MemoryId,
    /// What shows it, such as a commit or a log line.
    #[arg(long)]
    evidence: Option<String>,
}

impl Supersede {
    pub async fn run(self, session: &Session) -> Result<()> {
        self.target.change::<memories::Supersede>(session, &self, "Superseded").await
    }
}

#[derive(Args, Serialize)]
pub struct Revert {
    #[command(flatten)]
    #[serde(skip)]
    target: Target,
    /// The version to go back to.
    #[arg(long = "to", value_name = "VERSION")]
    to_version: i32,
}

impl Revert {
    pub async fn run(self, session: &Session) -> Result<()> {
        self.target.change::<history::Revert>(session, &self, "Reverted").await
    }
}

#[derive(Args, Serialize)]
pub struct Share {
    id: MemoryId,
    /// Move it to this project too, or with '*' to the whole org.
    #[arg(long, short)]
    project: Option<String>,
}

impl Share {
    pub async fn run(self, session: &Session) -> Result<()> {
        Target::new(self.id.clone(), None).change::<memories::Share>(session, &self, "Shared").await
    }
}

#[derive(Args)]
pub struct Purge {
    #[command(flatten)]
    target: Target,
    /// Go ahead; it cannot be undone.
    #[arg(long)]
    yes: bool,
    /// Also erase its copies, such as a merge that it went into or the memories that it was merged from.
    #[arg(long)]
    with_copies: bool,
}

fn left_by(purged: &history::Purged) -> String {
    let copies = purged
        .copies
        .iter()
        .map(|copy| format!("  {}  {}\n", copy.id, output::one_line(&copy.content, 70)));
    let entities = purged
        .entities
        .iter()
        .map(|entity| format!("  {}  {}\n", entity.id, output::one_line(&entity.name, 70)));
    match String::from_iter(copies.chain(entities)) {
        none if none.is_empty() => none,
        left => format!("\nIts text may live on in these, which --with-copies erases too:\n{left}"),
    }
}

impl Purge {
    pub async fn run(self, session: &Session) -> Result<()> {
        let Target { id, version, reason } = self.target;
        let version = session.version_or_current(&id, version).await?;
        let input = history::Purge {
            id,
            version,
            reason,
            with_copies: self.with_copies,
            dry_run: !self.yes,
        };
        if input.dry_run {
            let preview = session.client.call(&input).await?;
            let start = output::one_line(&preview.tombstone.state.content, 60);
            eprintln!(
                "{}",
                output::harmless(&format!(
                    "It would erase {}.{}",
                    output::joined(&preview.erased),
                    left_by(&preview)
                ))
            );
            bail!("this erases “{start}” and all its history for good; add --yes to go ahead");
        }
        let render = |purged: history::Purged| {
            format!("Purged {}.{}", output::joined(&purged.erased), left_by(&purged))
        };
        session.show::<history::Purge>(input, render).await
    }
}

#[derive(Args, Serialize)]
pub struct Forget {
    /// The memory's id. Other text only shows the closest memory.
    #[arg(value_name = "ID_OR_QUERY")]
    query: String,
    /// The version you read [default: the current one].
    #[arg(long)]
    version: Option<i32>,
    /// Why, for its history and its reviewer.
    #[arg(long, short = 'm')]
    reason: Option<String>,
    /// How close a match must be, from 0 to 1 [default: 0.3].
    #[arg(long)]
    min_score: Option<f32>,
    /// Where to look: a slug or git remote, or '*' for all [default: this checkout's, else all].
    #[arg(long, short)]
    project: Option<String>,
}

impl Forget {
    pub async fn run(self, session: &Session) -> Result<()> {
        let input = if self.query.trim().starts_with("mem_") {
            let id = self.query.parse()?;
            let version = session.version_or_current(&id, self.version).await?;
            json!({ "id": id, "version": version, "reason": self.reason })
        } else {
            json!(self)
        };
        let render = |outcome| match outcome {
            Forgetting::Changed(Changed::Done(memory)) => {
                format!("Forgot {0}. To undo that: teamlore restore {0}", memory.id)
            }
            Forgetting::Changed(proposed) => output::changed(&proposed, "Forgot"),
            Forgetting::Preview { closest: Some(it), .. } => format!(
                "The closest memory:\n{}To forget it: teamlore forget {} --version {}",
                output::neighbour(&it),
                it.id,
                it.version
            ),
            Forgetting::Preview { next_step, .. } => next_step,
        };
        session.show::<memories::Forget>(input, render).await
    }
}
