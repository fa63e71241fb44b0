//! `teamlore recall`.

use anyhow::Result;
use clap::Args;
use serde_json::Value;
use teamlore_client::Client;
use teamlore_core::{
    operation::Parser,
    search::recall::{self, Commit, Hit, Recalled},
};

use super::{Filters, offline};
use crate::{
    agents::committed::{files_alone_here, project_of},
    arguments,
    checkout::{Checkout, changed_here},
    local::{OfflineStore, memory_files::MemoryFiles},
    output,
    session::text_or_stdin,
};

#[derive(Args)]
pub struct Recall {
    /// A question, error message or identifier, or - to read standard input.
    #[arg(required = true)]
    query: Vec<String>,
    #[command(flatten)]
    filters: Filters,
    /// Search the memories as they were at this date or time.
    #[arg(long, value_name = "WHEN")]
    as_of: Option<String>,
    /// Only memories anchored to this file or folder.
    #[arg(long = "path", value_name = "PATH")]
    paths: Vec<String>,
    /// Your git branch [default: the one that is checked out].
    #[arg(long)]
    branch: Option<String>,
    /// Add the memories that the results link to.
    #[arg(long)]
    links: bool,
    /// hybrid, semantic, keyword, graph or temporal [default: hybrid].
    #[arg(long)]
    method: Option<String>,
    /// fast, or thorough: a second model reads the best results [default: fast].
    #[arg(long)]
    depth: Option<String>,
    /// Show up to this many, weak matches too [default: up to 5 strong ones].
    #[arg(long, short = 'n')]
    limit: Option<u32>,
    /// Fit the whole reply into this many tokens [default: 8000].
    #[arg(long)]
    max_tokens: Option<u32>,
    /// A label for the conversation that asks.
    #[arg(long, value_name = "SESSION")]
    in_session: Option<String>,
    /// Show the parts of each score.
    #[arg(long)]
    explain: bool,
}

impl Recall {
    pub async fn run(self, json: bool) -> Result<()> {
        let reply = search(&self.into_input()?).await?;
        if json { output::print_json(&reply) } else { print_text(reply) }
    }

    fn into_input(mut self) -> Result<recall::Recall> {
        if let Some(checkout) = Checkout::here() {
            for path in &mut self.paths {
                *path = checkout.path_from_root(path);
            }
        }
        let filters = self.filters;
        Ok(recall::Recall {
            query: text_or_stdin(self.query.join(" "))?,
            project: arguments::optional("project", filters.project)?,
            status: arguments::optional("status", filters.status)?,
            category: arguments::optional("category", filters.category)?,
            author: arguments::optional("author", filters.author)?,
            tier: arguments::optional("tier", filters.tier)?,
            since: arguments::optional("since", filters.since)?,
            until: arguments::optional("until", filters.until)?,
            kinds: arguments::list("kinds", filters.kinds)?,
            tags: filters.tags,
            session: filters.session,
            min_importance: filters.min_importance,
            attributes: arguments::json_object("attributes", filters.attributes)?,
            as_of: arguments::optional("as_of", self.as_of)?,
            method: arguments::optional("method", self.method)?,
            depth: arguments::optional("depth", self.depth)?,
            paths: self.paths,
            branch: self.branch,
            in_session: self.in_session,
            links: self.links,
            only_strong: self.limit.is_none(),
            limit: self.limit,
            max_tokens: self.max_tokens,
            explain: self.explain,
        })
    }
}

/// Asks the server. With none, the checkout's memory files answer. In an outage the offline copy
/// does, or those files if there is no copy.
async fn search(input: &recall::Recall) -> Result<Value> {
    let from_files =
        |files: MemoryFiles| files.recall(&Parser::default().parse(serde_json::json!(input))?);
    if let Some(files) = files_alone_here()? {
        return from_files(files);
    }
    let online = async |client: &Client| search_server(client, input).await;
    let in_outage = |store: &OfflineStore, input, project| {
        let files = Checkout::here().as_ref().and_then(MemoryFiles::of);
        match files {
            Some(files) if !store.has_copy() => from_files(files),
            _ => store.recall(input, project),
        }
    };
    offline::call(online, input, in_outage).await
}

/// Also marks the hits whose code has changed in this checkout.
async fn search_server(client: &Client, input: &recall::Recall) -> Result<Value> {
    let mut reply = client.call_raw(input).await?;
    if input.as_of.is_none()
        && let Some(checkout) = Checkout::here()
    {
        // With no remote, the checkout is taken to be the project that is searched.
        let project = project_of(&checkout).or(input.project.clone());
        let client = client.clone().in_project(project);
        changed_here::mark_recalled(&client, &checkout, &mut reply).await;
    }
    Ok(reply)
}

fn print_text(mut reply: Value) -> Result<()> {
    let notice = reply["notice"].as_str().map(String::from);
    if let Some(hits) = reply["results"].as_array_mut() {
        for hit in hits.iter_mut().filter(|hit| hit["file"].is_string()) {
            // A hit from a file has no status of the server's. This one lets it parse, and is never shown.
            hit["status"] = "draft".into();
        }
    }
    let reply: Recalled = serde_json::from_value(reply)?;
    let keyword_only = reply.keyword_only && notice.is_none();
    offline::mention_queue();
    let text = render(Recalled { keyword_only, ..reply });
    output::print(&(text + &notice.unwrap_or_default()))
}

fn render(reply: Recalled) -> String {
    let mut text = String::new();
    if let Some(note) = &reply.note {
        text += &format!("{}\n\n", note.replace("`commits`", "the commits"));
    }
    text.extend(reply.results.iter().map(render_hit));
    text.extend(reply.commits.iter().map(render_commit));
    match reply.cut {
        Some(cut) => text += &format!("Cut to fit --max-tokens; {} more left out.\n", cut.results),
        None if reply.results.is_empty() && reply.commits.is_empty() => {
            text = format!("{}\nNothing found.\n", text.trim_end()).trim_start().into()
        }
        None => {}
    }
    if reply.not_reranked {
        text += "The reranker is down, so these are in the fast order.\n";
    }
    if reply.keyword_only {
        text += "Only keywords were matched: the embedder is down, or cannot read this script.\n";
    }
    text
}

fn render_commit(commit: &Commit) -> String {
    let mut text = format!(
        "{}  evidence  {}  {}\n",
        commit.label(),
        commit.project,
        output::day(commit.committed_at)
    );
    if commit.flagged {
        text += &format!("  {}\n", output::FLAGGED);
    }
    text += &output::field("Reverted by", commit.reverted_by.as_ref());
    text += &output::field("In", Some(output::joined(&commit.paths)));
    if let Some(pull_request) = &commit.pull_request {
        text += &output::field("Title", Some(&pull_request.title));
        text += &output::field("Link", Some(&pull_request.url));
        text += &output::field("Last reply", pull_request.outcome.as_ref());
    }
    text + &output::indented(&commit.message) + "\n"
}

fn hit_heading(hit: &Hit) -> String {
    if let Some(file) = &hit.file {
        return format!("{file}  {}  {} match\n", hit.kind, hit.strength);
    }
    format!(
        "{}  {}{}  {}  {}  {}  {}\n",
        hit.id,
        hit.status,
        if hit.private { ", private" } else { "" },
        hit.kind,
        output::project_label(hit.project.as_ref()),
        output::day(hit.created_at),
        if hit.via.is_some() { "linked".into() } else { format!("{} match", hit.strength) }
    )
}

fn render_hit(hit: &Hit) -> String {
    let mut text = hit_heading(hit);
    if hit.flagged {
        text += &format!("  {}\n", output::FLAGGED);
    }
    text += &output::field(
        "Linked",
        hit.via.as_ref().map(|it| format!("{} {} {}", it.from, it.kind, it.to)),
    );
    text += &output::field("Stale", hit.stale.as_ref().map(ToString::to_string));
    if hit.stale.is_none() {
        text += &output::field("Changed here", hit.changed_here.as_ref());
    }
    text += &output::field("Only on branch", hit.only_on_branch.as_ref());
    text += &output::field("Through", hit.through.as_ref());
    text += &output::field("Conflicts with", Some(output::joined(&hit.conflicts_with)));
    text += &output::field("Disputed", hit.disputed.then_some("a member says that it is wrong"));
    if let Some(title) = &hit.title {
        text += &output::indented(title);
    }
    text += &output::indented(&hit.content);
    if hit.excerpt {
        text += &format!("  An excerpt; for all of it: teamlore show {}\n", hit.id);
    }
    if let Some(parts) = &hit.explain {
        text += &format!(
            "  score {:.2} = semantic {:.2} + keyword {:.2} + identifier {:.2} + graph {:.2} \
             + time {:.2} + nudge {:.3} + rerank {:.2}; matched: {}\n",
            hit.score,
            parts.semantic,
            parts.keyword,
            parts.identifier,
            parts.graph,
            parts.time,
            parts.nudge,
            parts.rerank,
            output::joined(&parts.matched_terms)
        );
    }
    text + "\n"
}
