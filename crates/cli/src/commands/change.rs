//! The commands that change one memory, or propose to.

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use teamlore_core::{
    id::MemoryId,
    memories::{
        self, Forgetting, OptionalField, Revise, changes::Changed, history, merges::Unmerge,
    },
    operation::Operation,
};

use crate::{
    arguments, output,
    session::{Session, text_or_stdin},
};

#[derive(Args)]
pub struct MemoryArgs {
    id: MemoryId,
    /// The version you read [default: the current one].
    #[arg(long)]
    version: Option<i32>,
    /// Why, for its history and its reviewer.
    #[arg(long, short = 'm')]
    reason: Option<String>,
}

impl MemoryArgs {
    pub fn new(id: MemoryId, reason: Option<String>) -> Self {
        Self { id, version: None, reason }
    }

    async fn version(&self, session: &Session) -> Result<i32> {
        session.version_or_current(&self.id, self.version).await
    }

    pub async fn restore(self, session: &Session) -> Result<()> {
        let version = self.version(session).await?;
        let input = memories::Restore {
            id: self.id,
            version,
            reason: self.reason,
            override_rejection: false,
        };
        show_change(session, &input, "Restored").await
    }

    pub async fn unmerge(self, session: &Session) -> Result<()> {
        let version = self.version(session).await?;
        let input = Unmerge { id: self.id, version, reason: self.reason };
        show_change(session, &input, "Unmerged").await
    }
}

/// Prints `verb` if the change was made, and the proposal if it needs review first.
pub async fn show_change<O: Operation<Output = Changed>>(
    session: &Session,
    input: &O,
    verb: &str,
) -> Result<()> {
    session.show(input, |changed| output::changed(&changed, verb)).await
}

/// Returns an edit that changes nothing, as a base for struct update syntax.
pub fn empty_edit(id: MemoryId, version: i32) -> Revise {
    Revise {
        id,
        version,
        content: None,
        kind: None,
        title: None,
        context: None,
        tags: None,
        importance: None,
        project: None,
        source_ref: None,
        session: None,
        anchors: None,
        attributes: None,
        pinned: None,
        expires_at: None,
        clear: Vec::new(),
        when: None,
        warn_on: None,
        reason: None,
        evidence: None,
        confirm: false,
    }
}

#[derive(Args)]
pub struct Edit {
    #[command(flatten)]
    target: MemoryArgs,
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
    /// Replaces the lines that say when it is needed.
    #[arg(long, value_name = "LINE")]
    when: Option<Vec<String>>,
    /// Empty to remove it.
    #[arg(long, value_name = "REGEX", allow_hyphen_values = true)]
    warn_on: Option<String>,
    /// Pin it, or with --pin=false unpin it.
    #[arg(long = "pin", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pinned: Option<bool>,
    /// A date or time, or never.
    #[arg(long = "expires", value_name = "WHEN")]
    expires_at: Option<String>,
    /// Also approve the new version, as a reviewer.
    #[arg(long)]
    confirm: bool,
}

impl Edit {
    pub async fn run(self, session: &Session) -> Result<()> {
        if !self.names_a_change() {
            return self.run_in_editor(session).await;
        }
        let content = self.content.map(text_or_stdin).transpose()?;
        let version = self.target.version(session).await?;
        let (expires_at, clear) = match self.expires_at.as_deref() {
            Some("never") => (None, vec![OptionalField::ExpiresAt]),
            _ => (arguments::date_time("expires_at", self.expires_at)?, Vec::new()),
        };
        let input = Revise {
            content,
            kind: arguments::optional("kind", self.kind)?,
            project: arguments::optional("project", self.project)?,
            title: self.title,
            context: self.context,
            tags: self.tags,
            importance: self.importance,
            when: self.when,
            warn_on: self.warn_on,
            pinned: self.pinned,
            confirm: self.confirm,
            expires_at,
            clear,
            reason: self.target.reason,
            ..empty_edit(self.target.id, version)
        };
        show_change(session, &input, "Edited").await
    }

    fn names_a_change(&self) -> bool {
        let texts = [
            &self.content,
            &self.kind,
            &self.title,
            &self.context,
            &self.project,
            &self.expires_at,
            &self.warn_on,
        ];
        texts.iter().any(|text| text.is_some())
            || self.tags.is_some()
            || self.importance.is_some()
            || self.pinned.is_some()
            || self.when.is_some()
    }

    async fn run_in_editor(self, session: &Session) -> Result<()> {
        let MemoryArgs { id, version, reason } = self.target;
        let memory = session.memory(&id).await?;
        let draft = crate::editor::edit(&memory.state.content)?;
        ensure!(draft.text != memory.state.content, "the text is unchanged");
        let input = Revise {
            content: Some(draft.text.clone()),
            reason,
            confirm: self.confirm,
            ..empty_edit(id, version.unwrap_or(memory.version))
        };
        draft.keep_file_on_error(show_change(session, &input, "Edited").await)
    }
}

#[derive(Args)]
pub struct Deprecate {
    #[command(flatten)]
    target: MemoryArgs,
    /// What shows it, such as a commit or a log line.
    #[arg(long)]
    evidence: Option<String>,
}

impl Deprecate {
    pub async fn run(self, session: &Session) -> Result<()> {
        let version = self.target.version(session).await?;
        let MemoryArgs { id, reason, .. } = self.target;
        let input = memories::Deprecate { id, version, reason, evidence: self.evidence };
        show_change(session, &input, "Deprecated").await
    }
}

#[derive(Args)]
pub struct Supersede {
    #[command(flatten)]
    target: MemoryArgs,
    /// The memory that replaces it.
    #[arg(long, value_name = "ID")]
    by: MemoryId,
    /// What shows it, such as a commit or a log line.
    #[arg(long)]
    evidence: Option<String>,
}

impl Supersede {
    pub async fn run(self, session: &Session) -> Result<()> {
        let version = self.target.version(session).await?;
        let MemoryArgs { id, reason, .. } = self.target;
        let input =
            memories::Supersede { id, version, reason, by: self.by, evidence: self.evidence };
        show_change(session, &input, "Superseded").await
    }
}

#[derive(Args)]
pub struct Reconcile {
    /// The new memory.
    id: MemoryId,
    /// replaces, repeats or both_hold.
    verdict: String,
    /// The older one.
    other: MemoryId,
}

impl Reconcile {
    pub async fn run(self, session: &Session) -> Result<()> {
        let verdict =
            arguments::optional("verdict", Some(self.verdict))?.context("give a verdict")?;
        let input = memories::reconcile::Reconcile {
            id: self.id,
            other: self.other,
            verdict,
            version: None,
            other_version: None,
        };
        session.show(&input, |reply| reply.outcome).await
    }
}

#[derive(Args)]
pub struct Revert {
    #[command(flatten)]
    target: MemoryArgs,
    /// The version to go back to.
    #[arg(long = "to", value_name = "VERSION")]
    to_version: i32,
}

impl Revert {
    pub async fn run(self, session: &Session) -> Result<()> {
        let version = self.target.version(session).await?;
        let MemoryArgs { id, reason, .. } = self.target;
        let input = history::Revert { id, version, reason, to_version: self.to_version };
        show_change(session, &input, "Reverted").await
    }
}

#[derive(Args)]
pub struct Purge {
    #[command(flatten)]
    target: MemoryArgs,
    /// Go ahead; it cannot be undone.
    #[arg(long)]
    yes: bool,
    /// Also erase its copies, such as a merge that it went into or the memories that it was merged from.
    #[arg(long)]
    with_copies: bool,
}

fn describe_copies(purged: &history::Purged) -> String {
    let copies = purged
        .copies
        .iter()
        .map(|copy| format!("  {}  {}\n", copy.id, output::one_line(&copy.content, 70)));
    let entities = purged
        .entities
        .iter()
        .map(|entity| format!("  {}  {}\n", entity.id, output::one_line(&entity.name, 70)));
    let listed: String = copies.chain(entities).collect();
    if listed.is_empty() {
        return String::new();
    }
    format!("\nIts text may live on in these, which --with-copies erases too:\n{listed}")
}

impl Purge {
    pub async fn run(self, session: &Session) -> Result<()> {
        let MemoryArgs { id, version, reason } = self.target;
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
            let erased = output::joined(&preview.erased);
            let notice = format!("It would erase {erased}.{}", describe_copies(&preview));
            eprintln!("{}", output::escape_controls(&notice));
            bail!("this erases “{start}” and all its history for good; add --yes to go ahead");
        }
        let render = |purged: history::Purged| {
            format!("Purged {}.{}", output::joined(&purged.erased), describe_copies(&purged))
        };
        session.show(&input, render).await
    }
}

#[derive(Args)]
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
            memories::Forget {
                id: Some(id),
                version: Some(version),
                reason: self.reason,
                ..memories::Forget::default()
            }
        } else {
            memories::Forget {
                id: None,
                query: Some(self.query),
                version: self.version,
                min_score: self.min_score,
                reason: self.reason,
                project: arguments::optional("project", self.project)?,
            }
        };
        let render = |outcome| match outcome {
            Forgetting::Changed(Changed::Done(memory)) => {
                format!("Forgot {0}. To undo that: teamlore restore {0}", memory.id)
            }
            Forgetting::Changed(proposed) => output::changed(&proposed, "Forgot"),
            Forgetting::Preview { closest: Some(closest), .. } => format!(
                "The closest memory:\n{}To forget it: teamlore forget {} --version {}",
                output::neighbour(&closest),
                closest.id,
                closest.version
            ),
            Forgetting::Preview { next_step, .. } => next_step,
        };
        session.show(&input, render).await
    }
}
