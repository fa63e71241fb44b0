//! `teamlore remember`.

use anyhow::{Result, ensure};
use clap::Args;
use serde_json::{Value, json};
use teamlore_client::Client;
use teamlore_core::{
    id::MemoryId,
    memories::{self, FileWish, Neighbour, Remembered, Visibility},
};

use super::offline;
use crate::{
    agents::committed::files_alone,
    arguments,
    checkout::{Checkout, anchors},
    local::{OfflineStore, memory_files::MemoryFiles},
    output,
    session::text_or_stdin,
};

#[derive(Args)]
pub struct Remember {
    /// The fact, in Markdown, or - to read standard input.
    #[arg(allow_hyphen_values = true)]
    content: String,
    /// Usually decision, convention or gotcha [default: fact].
    #[arg(long, short)]
    kind: Option<String>,
    /// A short heading.
    #[arg(long)]
    title: Option<String>,
    /// What you were doing.
    #[arg(long)]
    context: Option<String>,
    /// Repeat it, or separate tags with commas.
    #[arg(long = "tag", value_name = "TAG", value_delimiter = ',')]
    tags: Vec<String>,
    /// From 1 to 10 [default: 5].
    #[arg(long)]
    importance: Option<i16>,
    /// A slug or git remote, or '*' for the whole org [default: this checkout's, else the whole org].
    #[arg(long, short)]
    project: Option<String>,
    /// Where it came from: a URL or commit.
    #[arg(long = "source", value_name = "REF")]
    source_ref: Option<String>,
    /// A label for the conversation it came from.
    #[arg(long)]
    session: Option<String>,
    /// What it is about: PATH#NAME for a function, type or setting, PATH:10-12 to quote lines, or a file, folder or glob.
    #[arg(long = "anchor", value_name = "PATH")]
    anchors: Vec<String>,
    /// What a teammate would ask or see when they need it; up to three times.
    #[arg(long, value_name = "LINE")]
    when: Vec<String>,
    /// A regular expression for an added line that repeats the mistake.
    #[arg(long, value_name = "REGEX", allow_hyphen_values = true)]
    warn_on: Option<String>,
    /// The git branch that it was learned on [default: the one that is checked out].
    #[arg(long)]
    branch: Option<String>,
    /// Show it to nobody else.
    #[arg(long)]
    private: bool,
    /// Keep it out of the repository's .teamlore/memory/.
    #[arg(long)]
    no_file: bool,
    /// A date or time after which it is no longer recalled.
    #[arg(long = "expires", value_name = "WHEN")]
    expires_at: Option<String>,
    /// A preset of kind and tags: adr, bug, workaround, perf, security or api.
    #[arg(long)]
    template: Option<String>,
    /// A memory that this one replaces, once it is confirmed.
    #[arg(long, value_name = "ID")]
    supersedes: Vec<String>,
    /// The document or other memory that it was drawn from.
    #[arg(long = "from", value_name = "ID")]
    derived_from: Option<String>,
    /// Store it although the same text was rejected.
    #[arg(long)]
    override_rejection: bool,
}

impl Remember {
    pub async fn run(self, json: bool) -> Result<()> {
        // A list's first bullet may lead with a dash, so a misspelt option would be taken for the text.
        let is_option = self.content.len() > 1
            && self.content.starts_with('-')
            && !self.content.contains(char::is_whitespace);
        ensure!(!is_option, "`{}` is not an option; see --help", self.content);
        // Without git there is no project, and what is meant for a restricted one would go to the whole org.
        let checkout =
            if self.project.is_none() { Checkout::here_or_why_not()? } else { Checkout::here() };
        let typed_paths = Vec::from_iter(self.anchors.iter().map(String::as_str));
        let checkout = checkout.map(|here| here.worktree_for(&typed_paths, self.branch.as_deref()));
        let files = checkout.as_ref().and_then(MemoryFiles::of);
        let mut input = self.into_input(checkout.as_ref(), files.is_some())?;

        let mut warnings = Vec::new();
        let mut files_without_server = None;
        if let Some(checkout) = &checkout {
            warnings = checkout.check_new_anchors(&input.anchors)?;
            files_without_server = files_alone(checkout, None)?;
            if let Some(pattern) = &input.warn_on
                && let Some(warning) = checkout.try_pattern(pattern, &input.anchors)
            {
                warnings.push(warning);
            }
            input.on_default_branch =
                files_without_server.is_none() && checkout.default_branch_has(&input.anchors);
        }
        let mut reply = match &files_without_server {
            Some(files) => files.remember(json!(input))?,
            None => send_or_queue(&input, files.as_ref()).await?,
        };
        report_warnings(warnings, &mut reply);
        if json {
            return output::print_json(&reply);
        }
        let file_note = reply["file_note"].as_str().unwrap_or_default().to_owned();
        if files_without_server.is_some() {
            return output::print(&file_note);
        }
        reply["file"] = Value::Null;
        let stored = match reply["notice"].as_str() {
            Some(queued) => format!("{queued}\n"),
            None => render(serde_json::from_value(reply)?),
        };
        output::print(&(stored + &file_note))
    }

    fn into_input(
        self,
        checkout: Option<&Checkout>,
        has_memory_files: bool,
    ) -> Result<memories::Remember> {
        let head = checkout.map(Checkout::head).unwrap_or_default();
        let is_on_this_branch = self.branch.is_none() || self.branch == head.branch;
        let file = if self.no_file {
            Some(FileWish::Never)
        } else if has_memory_files {
            Some(FileWish::Now)
        } else {
            None
        };
        Ok(memories::Remember {
            file,
            commit: if is_on_this_branch { head.commit } else { None },
            branch: self.branch.or(head.branch),
            content: text_or_stdin(self.content)?,
            kind: arguments::optional("kind", self.kind)?,
            project: arguments::optional("project", self.project)?,
            title: self.title,
            when: self.when,
            warn_on: self.warn_on,
            context: self.context,
            tags: self.tags,
            importance: self.importance,
            source_ref: self.source_ref,
            session: self.session,
            template: self.template,
            override_rejection: self.override_rejection,
            anchors: self
                .anchors
                .iter()
                .map(|anchor| anchors::typed(checkout, anchor))
                .collect::<Result<_>>()?,
            visibility: self.private.then_some(Visibility::Private),
            expires_at: arguments::date_time("expires_at", self.expires_at)?,
            supersedes: arguments::list("supersedes", self.supersedes)?,
            derived_from: arguments::optional("derived_from", self.derived_from)?,
            ..memories::Remember::default()
        })
    }
}

/// Stores the memory on the server, or queues it in an outage. Writes its file if the reply has one.
async fn send_or_queue(input: &memories::Remember, files: Option<&MemoryFiles>) -> Result<Value> {
    let online = async |client: &Client| Ok(client.call_raw(input).await?);
    let mut reply = offline::call(online, input, OfflineStore::enqueue).await?;
    if let Some(files) = files {
        files.write_from_reply(&json!(input), &mut reply)?;
    }
    Ok(reply)
}

/// Prints the checkout's warnings and then the reply's, and puts them all in the reply.
fn report_warnings(mut warnings: Vec<String>, reply: &mut Value) {
    let in_reply: Vec<String> =
        serde_json::from_value(reply["warnings"].clone()).unwrap_or_default();
    warnings.extend(in_reply);
    for warning in &warnings {
        output::warn(warning);
    }
    if !warnings.is_empty() {
        reply["warnings"] = warnings.into();
    }
}

fn render(mut stored: Remembered) -> String {
    let verb = if stored.existed { "Already stored as" } else { "Stored" };
    let project = output::project_label(stored.project.as_ref());
    let mut text =
        format!("{verb} {} ({}, {}, {project}).\n", stored.id, stored.status, stored.visibility);
    if stored.existed {
        text += "Its fields are as they were; `teamlore edit` changes them.\n";
    }
    if let Some(why) = stored.retired {
        text += &format!("It is already {why}, so recall leaves it out.\n");
    }
    if stored.flagged {
        text += &format!("{}\n", output::FLAGGED);
    }
    if stored.embedding_pending {
        text += "Keywords find it now; search by meaning will once it is embedded.\n";
    }
    if !stored.proposals.is_empty() {
        text += &format!(
            "What it supersedes waits for review, as {}.\n",
            output::joined(&stored.proposals)
        );
    }
    // Each neighbour is shown only under the first heading that has it.
    let is_in = |list: &[Neighbour], id: &MemoryId| list.iter().any(|listed| listed.id == *id);
    stored
        .similar
        .retain(|it| !is_in(&stored.conflicts, &it.id) && !is_in(&stored.candidates, &it.id));
    stored.candidates.retain(|it| !is_in(&stored.conflicts, &it.id));
    text += &output::neighbours("Conflicts", &stored.conflicts);
    text += &output::neighbours("It may replace or repeat", &stored.candidates);
    text += &output::neighbours("Similar", &stored.similar);
    if stored.next_step.is_some() {
        text += &format!(
            "Say which with `teamlore reconcile {} replaces ID`, or `repeats ID`. \
             If both hold, do nothing.\n",
            stored.id
        );
    }
    text
}
