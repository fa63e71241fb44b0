//! `teamlore extract` and `sessions`.

use std::collections::BTreeMap;

use anyhow::Result;
use clap::Args;
use teamlore_core::{
    memories::Visibility,
    sources::conversations::{
        self, DropReason, Extracted, GetSession, ListSessions, SessionDetail, Transcript,
    },
    text::shorten,
};

use super::Paging;
use crate::{
    agents::transcripts::{read_transcript_file, slim_transcript},
    arguments, output,
    session::{Session, text_or_stdin},
};

#[derive(Args)]
pub struct Extract {
    /// JSON, JSON Lines, or text with User: and Assistant: labels; - reads standard input.
    transcript: String,
    /// Also store what the user and the assistant said, as one draft document.
    #[arg(long)]
    keep: bool,
    /// Only show what would be stored.
    #[arg(long)]
    dry_run: bool,
    /// A slug or git remote, or '*' for the whole org [default: this checkout's, else the whole org].
    #[arg(long, short)]
    project: Option<String>,
    /// A label for the conversation.
    #[arg(long)]
    session: Option<String>,
    /// Where it came from: a URL or commit.
    #[arg(long = "source", value_name = "REF")]
    source_ref: Option<String>,
    /// rules or model [default: the chat model, if the server has one].
    #[arg(long)]
    by: Option<String>,
    /// Show the drafts to nobody else.
    #[arg(long)]
    private: bool,
}

impl Extract {
    pub async fn run(self, session: &Session) -> Result<()> {
        let transcript = match self.transcript.as_str() {
            "-" => text_or_stdin("-".into())?,
            path => read_transcript_file(path.as_ref())?,
        };
        anyhow::ensure!(!transcript.trim().is_empty(), "the transcript is empty");
        let Transcript { messages, warnings } = slim_transcript(&transcript)?;
        for warning in &warnings {
            eprintln!("warning: {warning}");
        }
        let input = conversations::Extract {
            messages,
            keep: self.keep,
            warnings: Vec::new(),
            transcript: None,
            project: arguments::optional("project", self.project)?,
            by: arguments::optional("by", self.by)?,
            visibility: self.private.then_some(Visibility::Private),
            session: self.session,
            source_ref: self.source_ref,
            dry_run: self.dry_run,
        };
        let mut reply = session.client.call_raw(&input).await?;
        if !warnings.is_empty() {
            reply["warnings"] = warnings.into();
        }
        session.print_reply(reply, |reply| render(reply, self.dry_run))
    }
}

fn render(reply: Extracted, dry_run: bool) -> String {
    let mut text = String::new();
    for draft in &reply.results {
        if let Some(id) = &draft.id {
            text += &format!("{id}  ");
        }
        text += &format!("{}  message {}\n", draft.kind, draft.message);
        text += &output::indented(&draft.content);
        text += &output::field("Conflicts with", Some(output::joined(&draft.conflicts_with)));
    }
    let mut drops_by_reason = BTreeMap::<String, usize>::new();
    for dropped in &reply.dropped {
        *drops_by_reason.entry(dropped.why.to_string().replace('_', " ")).or_default() += 1;
        if !matches!(dropped.why, DropReason::Chatter | DropReason::PassingState) {
            text += &format!("dropped ({})  message {}\n", dropped.why, dropped.message);
            text += &output::indented(&dropped.content);
        }
    }
    let verb = if dry_run { "Would store" } else { "Stored" };
    let drafts = output::count(reply.results.len(), "draft", "drafts");
    text += &format!(
        "{verb} {drafts} ({}), and dropped {}.\n",
        output::project_label(reply.project.as_ref()),
        reply.dropped_in_all
    );
    let document = reply.document.map(|id| format!("{id}, a draft document"));
    let drops = drops_by_reason.iter().map(|(why, count)| format!("{why} {count}"));
    let entities = reply.entities.iter().map(|it| format!("{} ({})", it.name, it.kind));
    let relationships =
        reply.relationships.iter().map(|it| format!("{} {} {}", it.from, it.kind, it.to));
    text += &output::field("Kept whole as", document);
    text += &output::field("Dropped", Some(output::joined(drops)));
    text += &output::field("Entities", Some(output::joined(entities)));
    text += &output::field("Relationships", Some(output::joined(relationships)));
    text
}

#[derive(Args)]
pub struct Sessions {
    /// The label of the one to show.
    session: Option<String>,
    /// A slug or git remote [default: all].
    #[arg(long, short, conflicts_with = "session")]
    project: Option<String>,
    #[command(flatten)]
    paging: Paging,
}

impl Sessions {
    pub async fn run(self, session: &Session) -> Result<()> {
        if let Some(label) = self.session {
            return session.show(&GetSession { session: label }, render_session).await;
        }
        let row = |conversation: conversations::Session| {
            [
                conversation.session,
                conversation.stored.to_string(),
                conversation.recalls.to_string(),
                output::minute(conversation.last_at),
            ]
        };
        let input = ListSessions {
            project: arguments::optional("project", self.project)?,
            cursor: self.paging.cursor,
            limit: self.paging.limit,
        };
        let heading = ["SESSION", "STORED", "RECALLS", "LAST"];
        session.show(&input, |page| output::page_table(page, heading, row)).await
    }
}

fn render_session(SessionDetail { stored, recalls, .. }: SessionDetail) -> String {
    let mut text = String::new();
    for recall in recalls.iter().rev() {
        let found = output::joined(&recall.memory_ids);
        text += &output::field("Asked", Some(format!("{} → {found}", shorten(&recall.query, 100))));
    }
    for memory in stored.iter().rev() {
        let start = shorten(&memory.content, 100);
        text +=
            &output::field("Stored", Some(format!("{} ({}) {start}", memory.id, memory.status)));
    }
    text
}
