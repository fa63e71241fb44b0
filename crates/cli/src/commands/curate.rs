//! `teamlore merge`, `similar`, `feedback`, `proposals` and `curate`.

use anyhow::Result;
use clap::{Args, Subcommand};
use teamlore_core::{
    id::{MemoryId, ProposalId},
    memories::{
        Neighbour,
        changes::Proposal,
        feedback::{self, Noted},
        links,
        merges::{self, Consolidate},
    },
    page::Page,
    review::{
        curator::{self, Curated},
        proposals::{GetProposal, ListProposals, ReviewProposal, Ruling, WithdrawProposal},
    },
};

use super::{Paging, change::MemoryArgs};
use crate::{
    arguments, output,
    session::{Session, text_or_stdin},
};

#[derive(Args)]
pub struct Merge {
    /// The memories to merge.
    #[arg(required_unless_present_any = ["undo", "source"], conflicts_with_all = ["undo", "source"])]
    ids: Vec<MemoryId>,
    /// Add them to this memory, instead of making a new one.
    #[arg(long, value_name = "ID", requires = "ids")]
    into: Option<MemoryId>,
    /// The merged text, or - to read standard input [default: theirs, one after another].
    #[arg(long, requires = "ids", allow_hyphen_values = true)]
    content: Option<String>,
    /// The merged memory's title.
    #[arg(long, conflicts_with = "undo")]
    title: Option<String>,
    /// Merge all that came from this URL or commit.
    #[arg(long, value_name = "REF", conflicts_with = "undo")]
    source: Option<String>,
    /// With --source, only in this project.
    #[arg(long, short, requires = "source")]
    project: Option<String>,
    /// Undo the merge that made this memory.
    #[arg(long, value_name = "ID")]
    undo: Option<MemoryId>,
    /// Why, for their history and the reviewer.
    #[arg(long, short = 'm')]
    reason: Option<String>,
}

impl Merge {
    pub async fn run(self, session: &Session) -> Result<()> {
        if let Some(id) = self.undo {
            return MemoryArgs::new(id, self.reason).unmerge(session).await;
        }
        let render = |changed| output::changed(&changed, "Merged into");
        if let Some(source_ref) = self.source {
            let input = Consolidate {
                source_ref,
                project: arguments::optional("project", self.project)?,
                title: self.title,
                reason: self.reason,
            };
            return session.show(&input, render).await;
        }
        let mut versions = Vec::new();
        for id in &self.ids {
            versions.push(session.memory(id).await?.version);
        }
        let into_version = match &self.into {
            Some(id) => Some(session.memory(id).await?.version),
            None => None,
        };
        let input = merges::Merge {
            into_version,
            versions: Some(versions),
            content: self.content.map(text_or_stdin).transpose()?,
            ids: self.ids,
            into: self.into,
            title: self.title,
            reason: self.reason,
        };
        session.show(&input, render).await
    }
}

#[derive(Args)]
pub struct Similar {
    id: MemoryId,
    /// content or time [default: content].
    #[arg(long)]
    by: Option<String>,
    /// By content, how close they must be, from 0 to 1 [default: 0.5].
    #[arg(long)]
    min_score: Option<f32>,
    /// How many to show [default: 10].
    #[arg(long, short = 'n')]
    limit: Option<u32>,
}

impl Similar {
    pub async fn run(self, session: &Session) -> Result<()> {
        let render = |page: Page<Neighbour>| {
            if page.items.is_empty() {
                "None.".into()
            } else {
                page.items.iter().map(output::neighbour).collect()
            }
        };
        let input = links::Similar {
            id: self.id,
            by: arguments::optional("by", self.by)?,
            min_score: self.min_score,
            limit: self.limit,
        };
        session.show(&input, render).await
    }
}

#[derive(Args)]
pub struct Feedback {
    id: MemoryId,
    /// useful, not-useful or wrong.
    vote: String,
    /// Why; the reviewer of a wrong memory reads it.
    #[arg(long, short = 'm')]
    note: Option<String>,
}

impl Feedback {
    pub async fn run(self, session: &Session) -> Result<()> {
        let render = |noted: Noted| {
            let review = noted
                .proposal
                .map(|id| format!(" A reviewer will see it as {id}."))
                .unwrap_or_default();
            format!("Noted. Its confidence is {:.2}.{review}", noted.confidence)
        };
        let input = feedback::Feedback {
            id: self.id,
            vote: arguments::required("vote", self.vote)?,
            note: self.note,
        };
        session.show(&input, render).await
    }
}

#[derive(Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Proposals {
    #[command(subcommand)]
    action: Option<ProposalAction>,
    /// open, approved, rejected, withdrawn or out-of-date [default: open].
    #[arg(long)]
    status: Option<String>,
    /// Only those about this memory.
    #[arg(long, value_name = "ID")]
    memory: Option<MemoryId>,
    /// A slug or git remote [default: all].
    #[arg(long, short)]
    project: Option<String>,
    #[command(flatten)]
    paging: Paging,
}

#[derive(Subcommand)]
enum ProposalAction {
    /// Show one, with its diff and votes.
    Show { id: ProposalId },
    /// Approve one. The last approval needed applies it.
    Approve(Vote),
    /// Reject one; it is not raised again.
    Reject(Vote),
    /// Withdraw one of yours.
    Withdraw { id: ProposalId },
}

#[derive(Args)]
struct Vote {
    id: ProposalId,
    /// Kept with your vote.
    #[arg(long, short = 'm')]
    note: Option<String>,
}

impl Proposals {
    pub async fn run(self, session: &Session) -> Result<()> {
        match self.action {
            None => {
                let input = ListProposals {
                    status: arguments::optional("status", self.status)?,
                    memory: self.memory,
                    project: arguments::optional("project", self.project)?,
                    cursor: self.paging.cursor,
                    limit: self.paging.limit,
                };
                session.show(&input, proposals_table).await
            }
            Some(ProposalAction::Show { id }) => {
                session.show(&GetProposal { id }, |proposal| output::proposal(&proposal)).await
            }
            Some(ProposalAction::Withdraw { id }) => {
                session.show(&WithdrawProposal { id }, render_outcome).await
            }
            Some(ProposalAction::Approve(vote)) => vote.send(session, Ruling::Approved).await,
            Some(ProposalAction::Reject(vote)) => vote.send(session, Ruling::Rejected).await,
        }
    }
}

impl Vote {
    async fn send(self, session: &Session, status: Ruling) -> Result<()> {
        let input = ReviewProposal { id: self.id, status, version: None, note: self.note };
        session.show(&input, render_outcome).await
    }
}

fn render_outcome(proposal: Proposal) -> String {
    output::decided(&proposal.id, &proposal.status, proposal.waiting_for.as_deref())
}

fn proposals_table(page: Page<Proposal>) -> String {
    let row = |proposal: Proposal| {
        [
            proposal.id.to_string(),
            proposal.action.to_string(),
            output::proposer(&proposal).into(),
            output::day(proposal.created_at),
            output::one_line(&proposal.targets[0].content, 60),
        ]
    };
    output::page_table(page, ["ID", "ACTION", "BY", "DATE", "MEMORY"], row)
}

#[derive(Args)]
pub struct Curate {
    /// A slug or git remote [default: all].
    #[arg(long, short)]
    project: Option<String>,
    /// Raise the proposals, instead of only showing them.
    #[arg(long)]
    execute: bool,
}

impl Curate {
    pub async fn run(self, session: &Session) -> Result<()> {
        let input = curator::Curate {
            project: arguments::optional("project", self.project)?,
            execute: self.execute,
        };
        session.show(&input, |curated| render_curated(curated, self.execute)).await
    }
}

fn render_curated(curated: Curated, were_raised: bool) -> String {
    if curated.results.is_empty() {
        return "Nothing new to propose.".into();
    }
    let mut text = String::new();
    for suggestion in &curated.results {
        if let Some(id) = &suggestion.id {
            text += &format!("{id}  ");
        }
        text += &format!("{}: {}\n", suggestion.action, suggestion.reason);
        text += &output::field("Evidence", Some(&suggestion.evidence));
        for target in &suggestion.targets {
            text += &format!("  {}  {}\n", target.id, output::one_line(&target.content, 100));
        }
        text += "\n";
    }
    if were_raised {
        text + "These proposals now wait for review."
    } else {
        text + "This was a preview. Add --execute to raise these proposals."
    }
}
